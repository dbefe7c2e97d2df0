package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/reprise/reprise/backends/internal/host"
	"github.com/reprise/reprise/platform/driver"
)

type stream struct {
	object
	device *device
	handle uintptr

	queue []task
	// These count tasks: those given, those run, and those that the host has
	// seen to have run.
	enqueued, executed, observed uint64
	clock                        clock // the other streams' work that this one has waited for
	stalled                      bool  // for the rest of one advance
}

// A point is a stream's work up to a count of tasks. The zero point has passed.
type point struct {
	stream *stream
	tick   uint64
}

func (p point) passed() bool { return p.stream == nil || p.stream.executed >= p.tick }

// observed reports whether the host knows that the point has passed.
func (p point) observed() bool { return p.stream == nil || p.stream.observed >= p.tick }

// A clock is a vector clock, less the points that the host has observed.
type clock map[*stream]uint64

func (s *stream) follows(p point) bool {
	return p.stream == s || p.observed() || s.clock[p.stream] >= p.tick
}

func (d *device) NewStream() (created driver.Stream, err error) {
	err = d.call("Device.NewStream", func() error {
		s := &stream{object: d.newObject("stream"), device: d, handle: d.driver.handles.Add(1), clock: clock{}}
		created = s
		d.streams = append(d.streams, s)
		return nil
	})
	return created, err
}

func (s *stream) Submit(cmd driver.Command) error {
	tasks, err := s.device.tasksFor(cmd, s.handle)
	if err != nil {
		return err
	}
	return s.device.call("Stream.Submit", func() error {
		if startsEarly(cmd) {
			return s.device.violation("%s starts early outside a graph", host.Describe(cmd))
		}
		return s.enqueue(tasks)
	}, &s.object)
}

func (s *stream) enqueue(tasks []task) error {
	end := point{s, s.enqueued + uint64(len(tasks))}
	for _, t := range tasks {
		if err := s.device.track(t.cmd, end); err != nil {
			return err
		}
	}
	s.push(tasks...)
	if s.device.backlog > maxBacklog {
		s.device.advance(maxBacklog / 2)
	}
	return nil
}

func (s *stream) push(tasks ...task) {
	s.queue = append(s.queue, tasks...)
	s.enqueued += uint64(len(tasks))
	s.device.backlog += len(tasks)
}

func (s *stream) Record(e driver.Event) error {
	return s.device.call("Stream.Record", func() error {
		s.record(e.(*event))
		return nil
	}, &s.object, &e.(*event).object)
}

func (s *stream) record(e *event) {
	if e.timed {
		s.stamp(e)
	}
	maps.DeleteFunc(s.clock, func(other *stream, tick uint64) bool { return point{other, tick}.observed() })
	e.at = point{s, s.enqueued}
	e.clock = maps.Clone(s.clock)
	e.clock[s] = s.enqueued
}

func (s *stream) Wait(e driver.Event) error {
	return s.device.call("Stream.Wait", func() error {
		s.wait(e.(*event))
		return nil
	}, &s.object, &e.(*event).object)
}

func (s *stream) wait(e *event) {
	for other, tick := range e.clock {
		s.clock[other] = max(s.clock[other], tick)
	}
	s.push(task{after: e.at})
}

func (s *stream) Close() error {
	d := s.device
	return d.release("Stream.Close", &s.object, func() error {
		d.streams = slices.DeleteFunc(d.streams, func(other *stream) bool { return other == s })
		if len(s.queue) > 0 && d.lost == nil {
			return d.violation("a stream was closed with work unfinished")
		}
		return nil
	})
}

type event struct {
	object
	device *device
	at     point
	clock  clock

	timed   bool
	reached time.Time // zero until the stream has reached a timed event
}

func (d *device) NewEvent() (created driver.Event, err error) {
	err = d.call("Device.NewEvent", func() error {
		created = &event{object: d.newObject("event"), device: d}
		return nil
	})
	return created, err
}

// Done first runs some of the queued work; the seed chooses how much. Polling is what makes the device progress.
func (e *event) Done() (done bool, err error) {
	d := e.device
	err = d.call("Event.Done", func() error {
		if !e.at.passed() {
			d.advance(d.random.IntN(d.backlog + 2))
		}
		done = d.lost == nil && e.at.passed()
		if done {
			for s, tick := range e.clock {
				s.observed = max(s.observed, tick)
			}
		}
		return d.lost
	}, &e.object)
	return done, err
}

func (e *event) Close() error {
	return e.device.release("Event.Close", &e.object, func() error { return nil })
}
