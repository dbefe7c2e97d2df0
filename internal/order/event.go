package order

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
)

// A recordedEvent is an event that stands for a stream's work up to a ticket. Marks are
// made on demand, so a stream that nobody waits for records no events.
type recordedEvent struct {
	seq     uint64
	entries int // how many queue entries the stream had been given by then
	event   event
	holders atomic.Int32 // the event is reused when none is left
}

type event struct {
	native   driver.Event
	resource *Resource
}

// maxIdleEvents bounds the events that are kept for reuse.
const maxIdleEvents = 256

// Beyond this many marks, making another first drops those that have passed.
const pruneEventsAt = 32

// newRecordedEvent may count the entries of one later submission too, for which the queue's depth leaves a margin.
func (s *Stream) newRecordedEvent(seq uint64) (*recordedEvent, error) {
	d := s.device
	m := &recordedEvent{seq: seq}
	m.holders.Store(1)
	d.mu.Lock()
	m.entries = s.enqueued
	s.atLastEvent = s.enqueued
	if last := len(d.idleEvents) - 1; last >= 0 {
		m.event, d.idleEvents = d.idleEvents[last], d.idleEvents[:last]
	}
	d.mu.Unlock()
	if m.event.native == nil {
		native, err := d.native.NewEvent()
		if err != nil {
			return nil, err
		}
		m.event = event{native, d.Own(native)}
	}
	return m, nil
}

func (d *Device) releaseEvent(m *recordedEvent) {
	if m.holders.Add(-1) > 0 {
		return
	}
	d.mu.Lock()
	d.idleEvents = append(d.idleEvents, m.event)
	surplus := len(d.idleEvents) > maxIdleEvents
	d.mu.Unlock()
	if surplus {
		d.noteFailure(d.observe(d.TrimEvents(maxIdleEvents)))
	}
}

// TrimEvents closes all but keep of the idle events. It must be called within [Device.Call].
func (d *Device) TrimEvents(keep int) error {
	d.mu.Lock()
	count := max(len(d.idleEvents)-keep, 0)
	surplus := slices.Clone(d.idleEvents[:count])
	d.idleEvents = slices.Delete(d.idleEvents, 0, count)
	for _, e := range surplus {
		delete(d.resources, e.resource)
	}
	d.mu.Unlock()
	var errs []error
	for _, e := range surplus {
		errs = append(errs, e.native.Close())
	}
	return errors.Join(errs...)
}

// eventFor returns the earliest mark at or after a submitted, unfinished ticket.
// The caller holds s.marking.
func (s *Stream) eventFor(seq uint64) (*recordedEvent, error) {
	if i := slices.IndexFunc(s.events, func(m *recordedEvent) bool { return m.seq >= seq }); i >= 0 {
		return s.events[i], nil
	}
	m, err := s.newRecordedEvent(s.submitted.Load())
	if err != nil {
		return nil, err
	}
	if err := s.native.Record(m.event.native); err != nil {
		s.device.releaseEvent(m)
		return nil, err
	}
	return m, s.addEvent(m)
}

// addEvent lists a recorded mark. The caller holds s.marking.
func (s *Stream) addEvent(m *recordedEvent) error {
	var err error
	if len(s.events) >= pruneEventsAt {
		err = s.advance(m.seq)
	}
	s.events = append(s.events, m)
	return err
}

// advance drops the marks that have passed, going no further than it takes to
// learn about ticket. The caller holds s.marking.
func (s *Stream) advance(seq uint64) error {
	for len(s.events) > 0 && s.finished.Load() < seq {
		m := s.events[0]
		if done, err := m.event.native.Done(); !done || err != nil {
			return err
		}
		if err := s.device.Lost(); err != nil {
			return err // the work may have ended only because it was aborted
		}
		s.dequeue(m.entries)
		s.finished.Store(m.seq)
		s.events = slices.Delete(s.events, 0, 1)
		s.device.releaseEvent(m)
	}
	return nil
}

// poll is [Use.Poll] for a caller that may already call the driver.
func (u Fence) poll() (bool, error) {
	s := u.stream
	if u.Done() || s.submitted.Load() < u.seq {
		return u.Done(), nil
	}
	s.eventsMu.Lock()
	defer s.eventsMu.Unlock()
	if u.Done() {
		return true, nil
	}
	if _, err := s.eventFor(u.seq); err != nil {
		return false, err
	}
	err := s.advance(u.seq)
	return u.Done(), err
}

// holdEvent returns a mark that covers u for the caller to drop, or nil if u is done.
// It waits for u's submission, which is under way, but not for the device.
func (u Fence) holdEvent() (*recordedEvent, error) {
	s := u.stream
	s.awaitSubmission(u.seq)

	s.eventsMu.Lock()
	defer s.eventsMu.Unlock()
	if u.Done() {
		return nil, nil
	}
	s.hasFollowers.Store(true)
	m, err := s.eventFor(u.seq)
	if err != nil {
		return nil, err
	}
	m.holders.Add(1)
	return m, nil
}
