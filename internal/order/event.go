package order

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
)

// A recordedEvent is a driver's event that stands for a stream's work up to a seq. Events are recorded on demand, so a
// stream that nobody waits for records none.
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

// When a stream has this many events, recording another first drops those that have passed.
const pruneEventsAt = 32

// newRecordedEvent may count the entries of one later submission too, for which the queue's depth leaves a margin.
func (s *Stream) newRecordedEvent(seq uint64) (*recordedEvent, error) {
	d := s.device
	e := &recordedEvent{seq: seq}
	e.holders.Store(1)
	d.mu.Lock()
	e.entries = s.enqueued
	s.atLastEvent = s.enqueued
	if last := len(d.idleEvents) - 1; last >= 0 {
		e.event = d.idleEvents[last]
		d.idleEvents = d.idleEvents[:last]
	}
	d.mu.Unlock()
	if e.event.native == nil {
		native, err := d.native.NewEvent()
		if err != nil {
			return nil, err
		}
		e.event = event{native, d.Own(native)}
	}
	return e, nil
}

func (d *Device) releaseEvent(e *recordedEvent) {
	if e.holders.Add(-1) > 0 {
		return
	}
	d.mu.Lock()
	d.idleEvents = append(d.idleEvents, e.event)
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

// eventFor returns the earliest event at or after a seq that is submitted and unfinished. It records one if there is
// none. The caller holds s.eventsMu.
func (s *Stream) eventFor(seq uint64) (*recordedEvent, error) {
	if i := slices.IndexFunc(s.events, func(e *recordedEvent) bool { return e.seq >= seq }); i >= 0 {
		return s.events[i], nil
	}
	e, err := s.newRecordedEvent(s.submitted.Load())
	if err != nil {
		return nil, err
	}
	if err := s.native.Record(e.event.native); err != nil {
		s.device.releaseEvent(e)
		return nil, err
	}
	return e, s.addEvent(e)
}

// addEvent lists an event that has just been recorded. The caller holds s.eventsMu.
func (s *Stream) addEvent(e *recordedEvent) error {
	var err error
	if len(s.events) >= pruneEventsAt {
		err = s.advance(e.seq)
	}
	s.events = append(s.events, e)
	return err
}

// advance drops the events that have passed, and stops as soon as seq is known to have finished. The caller holds
// s.eventsMu.
func (s *Stream) advance(seq uint64) error {
	for len(s.events) > 0 && s.finished.Load() < seq {
		e := s.events[0]
		done, err := e.event.native.Done()
		if !done || err != nil {
			return err
		}
		if err := s.device.Lost(); err != nil {
			return err // the work may have ended only because it was aborted
		}
		s.dequeue(e.entries)
		s.finished.Store(e.seq)
		s.events = slices.Delete(s.events, 0, 1)
		s.device.releaseEvent(e)
	}
	return nil
}

// poll is [Fence.Poll] for a caller that may already call the driver.
func (f Fence) poll() (bool, error) {
	s := f.stream
	if f.Done() || s.submitted.Load() < f.seq {
		return f.Done(), nil
	}
	s.eventsMu.Lock()
	defer s.eventsMu.Unlock()
	if f.Done() {
		return true, nil
	}
	if _, err := s.eventFor(f.seq); err != nil {
		return false, err
	}
	err := s.advance(f.seq)
	return f.Done(), err
}

// holdEvent returns an event that covers f, for the caller to release, or nil if f is done. It waits for f's
// submission, which is under way, but not for the device.
func (f Fence) holdEvent() (*recordedEvent, error) {
	s := f.stream
	s.awaitSubmission(f.seq)

	s.eventsMu.Lock()
	defer s.eventsMu.Unlock()
	if f.Done() {
		return nil, nil
	}
	s.hasFollowers.Store(true)
	e, err := s.eventFor(f.seq)
	if err != nil {
		return nil, err
	}
	e.holders.Add(1)
	return e, nil
}
