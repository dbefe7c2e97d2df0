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
	if err := d.idleMu.Lock(ctx); err != nil {
		return err
	}
	defer d.idleMu.Unlock()
	for limit := firstPause; ; limit *= 4 {
		if err := d.drain(ctx); err != nil {
			return err
		}
		called, err := d.callPaused(ctx, limit, f)
		if called || !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err() // err may be of the pause's own limit
		}
	}
}

// LockOutPauses keeps the device from being paused until unlock is called. It is for long work on the host, such as
// lowering a graph, that a function which needs an idle device would have to wait for. It has one holder at a time.
func (d *Device) LockOutPauses(ctx context.Context) (unlock func(), _ error) {
	if err := d.pauseMu.Lock(ctx); err != nil {
		return nil, err
	}
	return d.pauseMu.Unlock, nil
}

func (d *Device) callPaused(ctx context.Context, limit time.Duration, f func() error) (called bool, _ error) {
	if err := d.pauseMu.Lock(ctx); err != nil {
		return false, err
	}
	defer d.pauseMu.Unlock()
	resume := d.pause()
	defer resume()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := d.drain(ctx); err != nil {
		return false, err
	}
	return true, d.Call(f)
}

// IfIdle is like [Device.WhileIdle], but does nothing unless the device is known to be idle already.
func (d *Device) IfIdle(f func() error) error {
	if !d.pauseMu.tryLock() {
		return nil
	}
	defer d.pauseMu.Unlock()
	resume := d.pause()
	defer resume()
	if len(d.lastFences()) > 0 {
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
