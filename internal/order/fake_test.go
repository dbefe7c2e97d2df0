package order_test

import (
	"maps"

	"github.com/reprise/reprise/platform/driver"
)

// A fakeDevice runs nothing. It tracks which commands the driver's calls have put after which, and a command finishes
// only when the test says so.
type fakeDevice struct {
	driver.Device
	// last is the latest command on any stream.
	last *fakeCommand
}

// A clock says, for each stream, how many of its commands come before some point.
type clock map[*fakeStream]int

type fakeStream struct {
	device   *fakeDevice
	now      clock
	commands []*fakeCommand
	finished int
}

type fakeCommand struct {
	stream *fakeStream
	number int   // its place in its stream, from 1
	clock  clock // includes the command itself
}

type fakeEvent struct{ clock clock }

func (*fakeDevice) Capabilities() driver.Capabilities { return driver.Capabilities{Async: true} }

func (d *fakeDevice) NewStream() (driver.Stream, error) {
	return &fakeStream{device: d, now: clock{}}, nil
}

func (*fakeDevice) NewEvent() (driver.Event, error) { return new(fakeEvent), nil }

func (s *fakeStream) Submit(driver.Command) error {
	s.now[s]++
	s.device.last = &fakeCommand{stream: s, number: s.now[s], clock: maps.Clone(s.now)}
	s.commands = append(s.commands, s.device.last)
	return nil
}

func (s *fakeStream) Record(e driver.Event) error {
	e.(*fakeEvent).clock = maps.Clone(s.now)
	return nil
}

func (s *fakeStream) Wait(e driver.Event) error {
	for stream, count := range e.(*fakeEvent).clock {
		s.now[stream] = max(s.now[stream], count)
	}
	return nil
}

func (*fakeStream) Close() error { return nil }

func (e *fakeEvent) Done() (bool, error) {
	for stream, count := range e.clock {
		if stream.finished < count {
			return false, nil
		}
	}
	return true, nil
}

func (*fakeEvent) Close() error { return nil }

// finish ends the command, and everything that it was put after.
func (c *fakeCommand) finish() {
	for stream, count := range c.clock {
		stream.finished = max(stream.finished, count)
	}
}

func (c *fakeCommand) finished() bool { return c.stream.finished >= c.number }

// follows reports whether c cannot start before earlier has finished.
func (c *fakeCommand) follows(earlier *fakeCommand) bool {
	return earlier.finished() || c.clock[earlier.stream] >= earlier.number
}
