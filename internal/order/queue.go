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
	marksPerDepth      = 8  // how often a stream records an event, to learn of its progress
)

var errFull = errors.New("the queue is full")

// full reports whether the stream's next submission must wait, as far as is known without polling.
func (s *Stream) full() bool {
	depth, total := s.device.depth, s.device.queued.Load()
	if depth == 0 || total < depth || s.closed.Load() {
		return false
	}
	own := s.enqueued.Load() - s.dequeued.Load()
	return own >= depth/guaranteedFraction || total >= overdraftFactor*depth
}

// pollRoom reports whether the stream can take a submission. Any stream's progress may make room.
func (s *Stream) pollRoom() (bool, error) {
	if !s.full() {
		return true, nil
	}
	err := s.device.Poll()
	return !s.full(), err
}

// dueForMark reports whether enough has been submitted since the last mark. Without marks along the way, a full
// queue would be seen to have room only once it was empty, and the device would stand idle.
func (s *Stream) dueForMark() bool {
	depth := s.device.depth
	interval := depth / marksPerDepth
	if s.device.queued.Load() >= depth {
		interval = depth / guaranteedFraction / 2
	}
	return depth > 0 && s.enqueued.Load()-s.marked.Load() >= interval
}

// dequeue notes that the stream has finished its first count entries. The caller holds s.marking.
func (s *Stream) dequeue(count int64) {
	if more := count - s.dequeued.Load(); more > 0 {
		s.dequeued.Store(count)
		s.device.queued.Add(-more)
	}
}
