package order

import (
	"context"
	"errors"
	"time"
)

// A driver loads code and frees memory only on an idle device. It waits for that where no context can end the wait,
// and blocks other threads' launches meanwhile. So the waiting is done here first.

var errPaused = errors.New("submissions are paused")

// firstPause bounds how long submissions are first held back, for the work that is in flight to finish.
const firstPause = 2 * time.Millisecond

// WhileIdle calls f, as by [Device.Call], while the device has no work in flight and submissions wait. One call of f
// runs at a time, and it must not submit.
//
// Other work goes on while the work so far is waited for. Submissions are then paused briefly, for whatever has come
// since. If that is too long a wait it all starts again, with a longer pause, so that a busy device yields in the end.
func (d *Device) WhileIdle(ctx context.Context, f func() error) error {
	select {
	case d.idling <- struct{}{}:
		defer func() { <-d.idling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for limit := firstPause; ; limit *= 4 {
		if err := d.Sync(ctx); err != nil {
			return err
		}
		called, err := d.callPaused(ctx, limit, f)
		if called || !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
	}
}

func (d *Device) callPaused(ctx context.Context, limit time.Duration, f func() error) (called bool, _ error) {
	defer d.pause()()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := d.Sync(ctx); err != nil {
		return false, err
	}
	return true, d.Call(f)
}

// IfIdle is like [Device.WhileIdle], but does nothing unless the device is known to be idle already.
func (d *Device) IfIdle(f func() error) error {
	select {
	case d.idling <- struct{}{}:
		defer func() { <-d.idling }()
	default:
		return nil
	}
	defer d.pause()()
	if len(d.tails()) > 0 {
		return nil
	}
	return d.Call(f)
}

// pause makes submissions wait until resume is called.
func (d *Device) pause() (resume func()) {
	resumed := make(chan struct{})
	d.mu.Lock()
	defer d.mu.Unlock()
	d.resumed = resumed
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.resumed = nil
		close(resumed)
	}
}

func (d *Device) awaitResume(ctx context.Context) error {
	d.mu.Lock()
	resumed := d.resumed
	d.mu.Unlock()
	if resumed == nil {
		return nil
	}
	select {
	case <-resumed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
