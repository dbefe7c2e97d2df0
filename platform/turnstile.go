package platform

import (
	"context"
	"sync/atomic"

	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
)

// A launchSerializer lets work through one piece at a time, under [Debug.SyncLaunches].
type launchSerializer struct {
	turn chan struct{}
	// The work that went through last, until it is seen to have finished.
	pending  order.Fence
	inFlight atomic.Pointer[launchlog.Entry]
}

// run submits work that has the device to itself, and waits for it. That wait is no fault of
// the step's, so the gate does not hear of it.
func (t *launchSerializer) run(ctx context.Context, work launchlog.Entry, s *Stream, submit func() (order.Fence, error)) (err error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := t.pending.Wait(ctx); err != nil { // its own wait may have been cancelled
		return err
	}
	work.Stream = s.name
	t.inFlight.Store(&work)
	t.pending, err = submit()
	if err == nil {
		if err := t.pending.Wait(ctx); err != nil {
			return err
		}
	}
	t.inFlight.Store(nil)
	return err
}
