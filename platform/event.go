package platform

import (
	"context"

	"github.com/reprise/reprise/internal/order"
)

// An Event is a point in a stream's work. It holds nothing that needs closing.
type Event struct {
	stream *Stream
	fence  order.Fence
}

// Record returns an event that stands for the stream's work so far.
func (s *Stream) Record(ctx context.Context) (*Event, error) {
	if err := s.checkNotRecording(ctx, "recorded an event"); err != nil {
		return nil, err
	}
	fence, err := s.core.Order.Submit(ctx, order.Job{RecordEvent: true}, nil)
	if err != nil {
		return nil, err
	}
	return &Event{s, fence}, nil
}

// After holds the stream's later work back until e has passed. It does not block
// the host. Work that shares tensors is ordered without it.
func (s *Stream) After(ctx context.Context, e *Event) error {
	if err := s.checkNotRecording(ctx, "ordered a stream after an event"); err != nil {
		return err
	}
	switch {
	case !e.valid():
		return errNoEvent
	case e.stream.device != s.device:
		return invalid("%v cannot wait for an event of %v", s, e.stream)
	}
	_, err := s.core.Order.Submit(ctx, order.Job{After: e.fence}, nil)
	return err
}

func (e *Event) valid() bool { return e != nil && e.stream != nil }

// Done reports whether the event has passed. It never blocks.
func (e *Event) Done() (bool, error) {
	if !e.valid() {
		return false, errNoEvent
	}
	return e.fence.Poll()
}

// Wait blocks until the event has passed.
func (e *Event) Wait(ctx context.Context) error {
	if !e.valid() {
		return errNoEvent
	}
	return e.stream.device.hostWait(ctx, "event sync", e.stream, nil, e.fence.Wait)
}
