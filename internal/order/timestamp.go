package order

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise/reprise/platform/driver"
)

// ErrNotReady means that the device has not reached a point yet.
var ErrNotReady = errors.New("the event has not passed yet; wait for it first")

// A Timestamp is a point in a stream's work at which the device notes the time. It has a driver's event of its own,
// since those that order the streams are made without timing, and are reused.
type Timestamp struct {
	Fence Fence
	timer driver.Timer
	event event
}

// RecordTime enqueues a timestamp, as a job with no other work. The caller releases it.
func (s *Stream) RecordTime(ctx context.Context, job Job) (*Timestamp, error) {
	t, err := s.device.newTimestamp()
	if err != nil {
		return nil, err
	}
	t.Fence, err = s.sendTimestamp(ctx, job, t)
	if err != nil {
		s.device.Retire(t.event.resource, t.Fence)
		return nil, err
	}
	return t, nil
}

func (d *Device) newTimestamp() (*Timestamp, error) {
	t := new(Timestamp)
	err := d.Call(func() error {
		t.timer = d.native.Capabilities().Timer
		if t.timer == nil {
			return fmt.Errorf("%w: %s cannot time events", driver.ErrUnsupported, d.name)
		}
		native, err := t.timer.NewTimedEvent()
		if err != nil {
			return err
		}
		t.event = event{native, d.Own(native)}
		return nil
	})
	return t, err
}

func (s *Stream) sendTimestamp(ctx context.Context, job Job, t *Timestamp) (Fence, error) {
	sub, err := s.Begin(ctx, job, nil)
	if err != nil {
		return Fence{}, err
	}
	defer sub.End()
	if err := s.native.Record(t.event.native); err != nil {
		return sub.Fence, sub.Sent(err)
	}
	return sub.Fence, sub.Send(nil)
}

// Since returns the time from another timestamp of the same device. It never waits: unless the device has reached
// both, the error is [ErrNotReady].
func (t *Timestamp) Since(start *Timestamp) (elapsed time.Duration, err error) {
	err = t.Fence.stream.device.Call(func() error {
		for _, e := range []event{start.event, t.event} {
			done, err := e.native.Done()
			if err != nil {
				return err
			}
			if !done {
				return ErrNotReady
			}
		}
		elapsed, err = t.timer.Elapsed(start.event.native, t.event.native)
		return err
	})
	return elapsed, err
}

// Release has the driver's event closed once the device has reached it.
func (t *Timestamp) Release() { t.Fence.stream.device.Retire(t.event.resource, t.Fence) }
