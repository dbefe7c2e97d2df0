package device

import (
	"context"
	"sync/atomic"

	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
)

// A launchSerializer runs one launch at a time and waits for it, so that the one which loses the device is known.
type launchSerializer struct {
	mu order.Mutex
	// pending is the last launch's fence, and inFlight is that launch until it is seen to have finished.
	pending  order.Fence
	inFlight atomic.Pointer[launchlog.Entry]
}

// SyncsLaunches reports whether [Stream.Serialize] does more than call submit.
func (d *Device) SyncsLaunches() bool { return d.serializer != nil }

// Serialize calls submit. If launches are synced, the work has the device to itself and is waited for, so it may have
// been submitted even if there is an error. That wait is no fault of the step's, so the sync gate is not asked.
func (s *Stream) Serialize(ctx context.Context, work *launchlog.Entry, submit func() (order.Fence, error)) error {
	if s.Device.serializer == nil {
		_, err := submit()
		return err
	}
	entry := *work
	entry.Stream = s.Name
	return s.Device.serializer.run(ctx, entry, submit)
}

func (l *launchSerializer) run(ctx context.Context, work launchlog.Entry, submit func() (order.Fence, error)) error {
	if err := l.mu.Lock(ctx); err != nil {
		return err
	}
	defer l.mu.Unlock()
	// The wait for the previous launch may have been cancelled.
	if err := l.pending.Wait(ctx); err != nil {
		return err
	}
	l.inFlight.Store(&work)
	fence, err := submit()
	if err == nil {
		l.pending = fence
		if err := fence.Wait(ctx); err != nil {
			return err
		}
	}
	l.inFlight.Store(nil)
	return err
}
