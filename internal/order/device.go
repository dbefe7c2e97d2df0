// Package order keeps one device's work in a safe order. It knows which stream
// last touched each piece of storage, makes other streams wait for that, and
// releases things only once the device has finished with them.
//
// Each submission takes a ticket under one short device-wide lock, and then
// talks to the driver under its own stream's lock alone. A submission only ever
// waits for older tickets, so there is no deadlock, and a stream whose queue is
// full holds up only the work that depends on it.
package order

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
)

// The ways in which a handle can be past use.
var (
	ErrClosed = errors.New("already closed")
	ErrFreed  = errors.New("the tensor has been freed")
	ErrStale  = errors.New("the graph refers to a freed tensor")
)

// A Device guards a driver's device. It is safe for concurrent use.
type Device struct {
	name    string
	native  driver.Device
	explain func(cause error) error

	calls   sync.RWMutex // read-held around driver calls, so that Close can outwait them
	reaping sync.RWMutex // read-held by Reap, so that Release can outwait it
	closed  atomic.Bool
	dozing  atomic.Bool
	lost    atomic.Pointer[error]

	orphaned atomic.Bool // whether orphans has entries
	leases   sync.Pool
	lastID   atomic.Uint64

	mu        sync.Mutex // guards the rest, all tickets, and every Storage and Set
	streams   []*Stream
	events    []driver.Event // idle
	resources map[*Resource]struct{}
	retired   []*Resource
	failures  error // the first failure to release something
	loans     []*loan
	orphans   []*Ref
	leaked    int
}

// NewDevice guards native, which errors will call by name. If it is lost, explain
// makes the error for every later call.
func NewDevice(name string, native driver.Device, explain func(cause error) error) *Device {
	return &Device{name: name, native: native, explain: explain, resources: map[*Resource]struct{}{}}
}

// Err returns why the device cannot be used, or nil.
func (d *Device) Err() error {
	if cause := d.lost.Load(); cause != nil {
		return *cause
	}
	if d.closed.Load() {
		return fmt.Errorf("%s: %w", d.name, ErrClosed)
	}
	return nil
}

// Call runs f, which may call the driver, unless the device is lost or closed.
// Calls may nest.
func (d *Device) Call(f func() error) error {
	// Only Close takes the write lock, and it sets closed first.
	if d.closed.Load() || !d.calls.TryRLock() {
		return d.Err()
	}
	defer d.calls.RUnlock()
	if err := d.Err(); err != nil {
		return err
	}
	return d.observe(f())
}

// observe returns err, or the first cause if err shows the device to be lost.
func (d *Device) observe(err error) error {
	if err != nil && errors.Is(err, driver.ErrDeviceLost) {
		return d.Lose(err)
	}
	return err
}

// Lost returns why the device was lost, or nil.
func (d *Device) Lost() error {
	if cause := d.lost.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Lose gives the device up, and returns the first cause. No work is seen to finish afterwards.
func (d *Device) Lose(cause error) error {
	if d.lost.Load() == nil {
		d.lost.CompareAndSwap(nil, new(d.explain(cause)))
	}
	return *d.lost.Load()
}

// tails returns the latest work of every stream.
func (d *Device) tails() []Use {
	d.mu.Lock()
	defer d.mu.Unlock()
	tails := make([]Use, len(d.streams))
	for i, s := range d.streams {
		tails[i] = Use{s, s.ticket}
	}
	return tails
}

// Poll learns how far every stream has got, without waiting.
func (d *Device) Poll() error {
	for _, tail := range d.tails() {
		if _, err := tail.Poll(); err != nil {
			return err
		}
	}
	d.Reap()
	return nil
}

// Sync waits for the work submitted so far to our streams. It leaves the context
// alone, since a context-wide sync would ruin an open capture.
func (d *Device) Sync(ctx context.Context) error {
	// Mark every stream first, so that work submitted meanwhile is not waited for.
	tails := d.tails()
	if err := d.Poll(); err != nil {
		return err
	}
	for _, tail := range tails {
		if err := tail.Wait(ctx); err != nil {
			return err
		}
	}
	d.Reap()
	d.outwaitReapers()
	return d.Err()
}

// outwaitReapers returns once what other goroutines had begun to close is closed.
func (d *Device) outwaitReapers() {
	d.reaping.Lock()
	defer d.reaping.Unlock()
}

// A Resource is a driver object that must be closed before its device is.
type Resource struct {
	closer io.Closer
	after  Use
	last   bool
}

// A CloserFunc is a function that a device can own.
type CloserFunc func() error

// Close calls f.
func (f CloserFunc) Close() error { return f() }

// Own has c closed with the device, unless it is retired sooner. It must be
// called within the [Device.Call] that made c.
func (d *Device) Own(c io.Closer) *Resource { return d.own(&Resource{closer: c}) }

// OwnLast is Own for something that the other resources may refer to, and that must outlive them.
func (d *Device) OwnLast(c io.Closer) *Resource { return d.own(&Resource{closer: c, last: true}) }

func (d *Device) own(r *Resource) *Resource {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.resources[r] = struct{}{}
	return r
}

// Retire has r closed once its last use is done. It never waits for the device.
func (d *Device) Retire(r *Resource, last Use) {
	d.mu.Lock()
	r.after = last
	d.retired = append(d.retired, r)
	d.mu.Unlock()
	_, err := last.Poll()
	d.note(err)
	d.Reap()
}

// Release closes an idle resource now, unless that has been done, but after those that are being reaped.
func (d *Device) Release(r *Resource) error {
	return d.Call(func() error {
		d.reaping.Lock()
		d.mu.Lock()
		_, open := d.resources[r]
		delete(d.resources, r)
		d.mu.Unlock()
		d.reaping.Unlock()
		if !open {
			return nil
		}
		return r.closer.Close()
	})
}

// Reap closes the retired resources that are known to be idle.
func (d *Device) Reap() {
	// Whatever an unusable device still holds is released by Close.
	_ = d.Call(func() error {
		d.reaping.RLock()
		defer d.reaping.RUnlock()
		var idle []*Resource
		d.mu.Lock()
		d.retired = slices.DeleteFunc(d.retired, func(r *Resource) bool {
			done := r.after.Done()
			if done {
				idle = append(idle, r)
				delete(d.resources, r)
			}
			return done
		})
		d.streams = slices.DeleteFunc(d.streams, func(s *Stream) bool {
			return s.closed.Load() && Use{s, s.ticket}.Done()
		})
		d.mu.Unlock()
		for _, r := range idle {
			d.note(d.observe(r.closer.Close()))
		}
		return nil
	})
}

// note keeps, for Close to report, a failure that has no caller to go to.
func (d *Device) note(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failures == nil && d.Err() == nil {
		d.failures = err
	}
}

// Close refuses new work, waits for the rest, and releases everything, calling
// free for what the device does not own. If ctx ends first nothing is released,
// and Close may be called again.
func (d *Device) Close(ctx context.Context, free func() error) error {
	d.closed.Store(true)
	if err := d.spin(ctx, func() (bool, error) { return d.calls.TryLock(), nil }); err != nil {
		return fmt.Errorf("closing %s: a call to it has not returned: %w", d.name, err)
	}
	defer d.calls.Unlock()
	if d.native == nil {
		return nil
	}

	var undrained error
	for _, tail := range d.tails() {
		if d.lost.Load() != nil {
			break
		}
		if err := d.observe(d.spin(ctx, tail.poll)); err != nil && ctx.Err() != nil {
			return fmt.Errorf("closing %s: its work has not finished: %w", d.name, err)
		} else if err != nil {
			undrained = d.Lose(err)
		}
	}

	d.mu.Lock()
	resources, errs := slices.Collect(maps.Keys(d.resources)), []error{d.failures}
	d.resources, d.retired, d.streams, d.events = nil, nil, nil, nil
	d.mu.Unlock()
	for _, last := range []bool{false, true} {
		for _, r := range resources {
			if r.last == last {
				errs = append(errs, r.closer.Close())
			}
		}
	}
	errs = append(errs, free(), d.native.Close())
	d.native = nil
	if d.lost.Load() != nil {
		return undrained // a lost device fails every release, which is no news
	}
	return errors.Join(errs...)
}
