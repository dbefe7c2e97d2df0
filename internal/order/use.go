package order

import (
	"context"
	"math"
	"runtime"
	"slices"
	"time"
)

// A Use is a point in a stream's work. The zero Use is long done.
type Use struct {
	stream *Stream
	ticket uint64
}

// Next returns a point after everything that s will ever have been given.
func (s *Stream) Next() Use { return Use{s, math.MaxUint64} }

// Done reports whether the point is known to have passed, without asking the
// driver.
func (u Use) Done() bool { return u.stream == nil || u.stream.finished.Load() >= u.ticket }

// Merge returns one Use that implies both, if there is one.
func (u Use) Merge(v Use) (Use, bool) {
	switch {
	case u.stream == v.stream:
		return Use{u.stream, max(u.ticket, v.ticket)}, true
	case u.Done():
		return v, true
	default:
		return u, v.Done()
	}
}

// Poll asks the driver whether the point has passed.
func (u Use) Poll() (done bool, err error) {
	if u.stream == nil {
		return true, nil
	}
	err = u.stream.device.Call(func() error {
		done, err = u.poll()
		return err
	})
	return done, err
}

// Wait returns once the point has passed, or ctx has ended.
func (u Use) Wait(ctx context.Context) error {
	if u.stream == nil {
		return nil
	}
	return u.stream.device.spin(ctx, u.Poll)
}

// A wait first spins for as long as a sleep would be a noticeable part of it.
// At the very first it does not even yield, which would move the goroutine to a thread whose
// caches are cold.
const (
	holdFor  = 100 * time.Microsecond
	spinFor  = 4 * time.Millisecond
	sleepFor = 200 * time.Microsecond
)

// spin polls, because a vendor's own wait cannot be cancelled.
func (d *Device) spin(ctx context.Context, poll func() (bool, error)) error {
	start := time.Now()
	for {
		if done, err := poll(); done || err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if waited := time.Since(start); waited > spinFor {
			d.doze()
		} else if waited > holdFor {
			runtime.Gosched()
		}
	}
}

// doze sleeps between polls. A precise sleep keeps a processor from other goroutines, so only
// one waiter at a time has it.
func (d *Device) doze() {
	if d.dozing.Swap(true) {
		time.Sleep(sleepFor)
		return
	}
	sleep(sleepFor)
	d.dozing.Store(false)
	runtime.Gosched()
}

// Uses holds the latest unfinished point of each of some streams.
type Uses []Use

// Add includes u, unless it is known to have passed.
func (l *Uses) Add(u Use) {
	if u.Done() {
		return
	}
	for i := range *l {
		if merged, ok := (*l)[i].Merge(u); ok {
			(*l)[i] = merged
			return
		}
	}
	*l = append(*l, u)
}

func (l Uses) implies(u Use) bool {
	return slices.ContainsFunc(l, func(v Use) bool { return v.stream == u.stream && v.ticket >= u.ticket })
}
