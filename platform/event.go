package platform

import (
	"context"
	"runtime"
	"time"

	"github.com/reprise/reprise/internal/order"
)

// An Event is a point in a stream's work. It holds nothing that needs closing.
type Event struct {
	stream *Stream
	fence  order.Fence
	timing *timing // nil unless it comes from RecordTimed
}

// A timing holds a timestamp until the garbage collector finds that no copy of its Event is left.
type timing struct{ stamp *order.Timestamp }

// Record returns an event that stands for the stream's work so far.
func (s *Stream) Record(ctx context.Context) (*Event, error) {
	if err := s.checkNotRecording(ctx, "recorded an event"); err != nil {
		return nil, err
	}
	fence, err := s.core.Order.Submit(ctx, order.Job{RecordEvent: true}, nil)
	if err != nil {
		return nil, err
	}
	return &Event{stream: s, fence: fence}, nil
}

// RecordTimed is [Stream.Record] for an event that also notes when the device reaches it, for [Event.Since]. That
// costs the host and the device a little more. The error is [ErrUnsupported] if the backend cannot time events.
func (s *Stream) RecordTimed(ctx context.Context) (*Event, error) {
	if err := s.checkNotRecording(ctx, "recorded an event"); err != nil {
		return nil, err
	}
	stamp, err := s.core.Order.RecordTime(ctx, order.Job{RecordEvent: true})
	if err != nil {
		return nil, err
	}
	e := &Event{stream: s, fence: stamp.Fence, timing: &timing{stamp}}
	runtime.AddCleanup(e.timing, (*order.Timestamp).Release, stamp)
	return e, nil
}

// Since returns the device's time from start to e, which is negative if e passed first. It includes any time in which
// the device waited for the host. Both events must come from [Stream.RecordTimed], on any streams of one device.
//
// It never blocks: unless both have passed, the error is [ErrNotReady]. On cpu and sim the time is the host's, and says
// nothing about a GPU.
func (e *Event) Since(start *Event) (time.Duration, error) {
	switch {
	case !e.valid() || !start.valid():
		return 0, errNoEvent
	case e.stream.device != start.stream.device:
		return 0, invalid("an event of %v cannot be timed from one of %v", e.stream, start.stream)
	case e.timing == nil || start.timing == nil:
		return 0, invalid("an event from Record has no time; use RecordTimed")
	}
	elapsed, err := e.timing.stamp.Since(start.timing.stamp)
	runtime.KeepAlive(e.timing)
	runtime.KeepAlive(start.timing)
	return elapsed, err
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

// AfterNative is [Stream.After] for another library's event, a CUevent or a hipEvent_t. The event must have been
// recorded, outside any capture. It may be recorded again or destroyed once AfterNative returns.
func (s *Stream) AfterNative(ctx context.Context, event uintptr) error {
	if err := s.checkNotRecording(ctx, "ordered a stream after another library's event"); err != nil {
		return err
	}
	if err := s.checkInterop(); err != nil {
		return err
	}
	if event == 0 {
		return invalid("the native event is null")
	}
	return s.core.AfterNative(ctx, event)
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
