package order

import "errors"

// A driver blocks a submission when its queue is full, where no context can end the wait, and CUDA then blocks other
// threads too. So the work in flight is counted, in queue entries, and a submission that would not fit waits in Go.
//
// Streams share the driver's queues, so the count is the device's. A stream may always have a small part of it,
// so that one stalled stream does not stop the others, unless there are very many such streams.
const (
	guaranteedFraction = 32 // a stream's part is the depth divided by this
	overdraftFactor    = 4  // and all parts together may be this many times the depth
	eventsPerDepth     = 8  // how often a stream records an event, to learn of its progress
)

var errFull = errors.New("the queue is full")

// full reports whether the stream's next submission must wait, as far as is known without polling.
func (s *Stream) full() bool {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	return s.fullLocked()
}

func (s *Stream) fullLocked() bool {
	depth, total := s.device.depth, s.device.queued
	if depth == 0 || total < depth || s.closed.Load() {
		return false
	}
	return s.enqueued-s.dequeued >= depth/guaranteedFraction || total >= overdraftFactor*depth
}

// pollRoom reports whether the stream can take a submission. Any stream's progress may make room.
func (s *Stream) pollRoom() (bool, error) {
	if !s.full() {
		return true, nil
	}
	err := s.device.Poll()
	return !s.full(), err
}

// enqueue counts a submission, and reports whether an event should be recorded behind it. Without events along the way,
// a full queue would be seen to have room only once it was empty, and the device would stand idle. The caller holds the
// device's lock.
func (s *Stream) enqueue(entries int) (dueForEvent bool) {
	d := s.device
	s.enqueued += entries
	d.queued += entries
	interval := d.depth / eventsPerDepth
	if d.queued >= d.depth {
		interval = d.depth / guaranteedFraction / 2
	}
	return d.depth > 0 && s.enqueued-s.atLastEvent >= interval
}

// dequeue notes that the stream has finished its first count entries.
func (s *Stream) dequeue(count int) {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	if count > s.dequeued {
		s.device.queued -= count - s.dequeued
		s.dequeued = count
	}
}
