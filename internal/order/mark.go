package order

import (
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
)

// A mark is an event that stands for a stream's work up to a ticket. Marks are
// made on demand, so a stream that nobody waits for records no events.
type mark struct {
	ticket  uint64
	event   driver.Event
	holders atomic.Int32 // the event is reused when none is left
}

// Beyond this many marks, making another first drops those that have passed.
const crowded = 32

func (d *Device) newMark(ticket uint64) (*mark, error) {
	m := &mark{ticket: ticket}
	m.holders.Store(1)
	d.mu.Lock()
	if last := len(d.events) - 1; last >= 0 {
		m.event, d.events = d.events[last], d.events[:last]
	}
	d.mu.Unlock()
	if m.event == nil {
		var err error
		if m.event, err = d.native.NewEvent(); err != nil {
			return nil, err
		}
		d.Own(m.event)
	}
	return m, nil
}

func (d *Device) dropMark(m *mark) {
	if m.holders.Add(-1) == 0 {
		d.mu.Lock()
		d.events = append(d.events, m.event)
		d.mu.Unlock()
	}
}

// markFor returns the earliest mark at or after a submitted, unfinished ticket.
// The caller holds s.marking.
func (s *Stream) markFor(ticket uint64) (*mark, error) {
	if i := slices.IndexFunc(s.marks, func(m *mark) bool { return m.ticket >= ticket }); i >= 0 {
		return s.marks[i], nil
	}
	m, err := s.device.newMark(s.submitted.Load())
	if err != nil {
		return nil, err
	}
	if err := s.native.Record(m.event); err != nil {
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
		if done, err := m.event.Done(); !done || err != nil {
			return err
		}
		if err := s.device.Lost(); err != nil {
			return err // the work may have ended only because it was aborted
		}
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
	s.handover.L.Lock()
	for s.submitted.Load() < u.ticket {
		s.handover.Wait()
	}
	s.handover.L.Unlock()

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
