package order

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
)

// A mark is an event that stands for a stream's work up to a ticket. Marks are
// made on demand, so a stream that nobody waits for records no events.
type mark struct {
	ticket  uint64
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
const crowded = 32

// newMark may count the entries of one later submission too, for which the queue's depth leaves a margin.
func (s *Stream) newMark(ticket uint64) (*mark, error) {
	d := s.device
	m := &mark{ticket: ticket}
	m.holders.Store(1)
	d.mu.Lock()
	m.entries = s.enqueued
	s.marked = s.enqueued
	if last := len(d.events) - 1; last >= 0 {
		m.event, d.events = d.events[last], d.events[:last]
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

func (d *Device) dropMark(m *mark) {
	if m.holders.Add(-1) > 0 {
		return
	}
	d.mu.Lock()
	d.events = append(d.events, m.event)
	surplus := len(d.events) > maxIdleEvents
	d.mu.Unlock()
	if surplus {
		d.note(d.observe(d.TrimEvents(maxIdleEvents)))
	}
}

// TrimEvents closes all but keep of the idle events. It must be called within [Device.Call].
func (d *Device) TrimEvents(keep int) error {
	d.mu.Lock()
	count := max(len(d.events)-keep, 0)
	surplus := slices.Clone(d.events[:count])
	d.events = slices.Delete(d.events, 0, count)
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

// markFor returns the earliest mark at or after a submitted, unfinished ticket.
// The caller holds s.marking.
func (s *Stream) markFor(ticket uint64) (*mark, error) {
	if i := slices.IndexFunc(s.marks, func(m *mark) bool { return m.ticket >= ticket }); i >= 0 {
		return s.marks[i], nil
	}
	m, err := s.newMark(s.submitted.Load())
	if err != nil {
		return nil, err
	}
	if err := s.native.Record(m.event.native); err != nil {
		s.device.dropMark(m)
		return nil, err
	}
	return m, s.keep(m)
}

// keep lists a recorded mark. The caller holds s.marking.
func (s *Stream) keep(m *mark) error {
	var err error
	if len(s.marks) >= crowded {
		err = s.advance(m.ticket)
	}
	s.marks = append(s.marks, m)
	return err
}

// advance drops the marks that have passed, going no further than it takes to
// learn about ticket. The caller holds s.marking.
func (s *Stream) advance(ticket uint64) error {
	for len(s.marks) > 0 && s.finished.Load() < ticket {
		m := s.marks[0]
		if done, err := m.event.native.Done(); !done || err != nil {
			return err
		}
		if err := s.device.Lost(); err != nil {
			return err // the work may have ended only because it was aborted
		}
		s.dequeue(m.entries)
		s.finished.Store(m.ticket)
		s.marks = slices.Delete(s.marks, 0, 1)
		s.device.dropMark(m)
	}
	return nil
}

// poll is [Use.Poll] for a caller that may already call the driver.
func (u Use) poll() (bool, error) {
	s := u.stream
	if u.Done() || s.submitted.Load() < u.ticket {
		return u.Done(), nil
	}
	s.marking.Lock()
	defer s.marking.Unlock()
	if u.Done() {
		return true, nil
	}
	if _, err := s.markFor(u.ticket); err != nil {
		return false, err
	}
	err := s.advance(u.ticket)
	return u.Done(), err
}

// hold returns a mark that covers u for the caller to drop, or nil if u is done.
// It waits for u's submission, which is under way, but not for the device.
func (u Use) hold() (*mark, error) {
	s := u.stream
	s.awaitSubmission(u.ticket)

	s.marking.Lock()
	defer s.marking.Unlock()
	if u.Done() {
		return nil, nil
	}
	s.followed.Store(true)
	m, err := s.markFor(u.ticket)
	if err != nil {
		return nil, err
	}
	m.holders.Add(1)
	return m, nil
}
