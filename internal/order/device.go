// Package order keeps one device's work in a safe order. It knows which stream last accessed each storage, makes other
// streams wait for that, and releases things only once the device has finished with them.
//
// Each submission takes the next sequence number (seq) of its stream, under one short device-wide lock. It then talks
// to the driver under its own stream's lock alone. A submission waits only for those that took their numbers earlier,
// so there is no deadlock. Any wait for the device comes before the number is taken, with no lock held.
package order

import (
	"context"
	"errors"
	"fmt"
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
	ErrStale  = errors.New("the graph is stale")
)

// A Device guards a driver's device. It is safe for concurrent use.
type Device struct {
	name    string
	native  driver.Device
	explain func(cause error) error

	calls  sync.RWMutex // read-held around driver calls, so that Close can wait for them
	reapMu sync.RWMutex // read-held by Reap, so that Release can wait for it
	closed atomic.Bool
	lost   atomic.Pointer[error]

	poller  poller
	depth   int   // how many queue entries may be in flight, or 0 for any number
	idleMu  Mutex // held by whoever is waiting for the device to be idle
	pauseMu Mutex // held during a pause, and to keep one out

	hasLeaked atomic.Bool // whether leaked has entries
	guards    sync.Pool
	lastID    atomic.Uint64

	mu         sync.Mutex    // guards the rest, each stream's seq, and every Storage and CapturedSet
	busy       []*Stream     // includes every stream that has unfinished work
	queued     int           // the entries that are not known to have finished
	resumed    chan struct{} // nil unless submissions are paused
	idleEvents []event       // idle
	resources  map[*Resource]struct{}
	retired    []*Resource
	swept      int   // the index in retired that was polled last
	failures   error // the first failure to release something
	borrowed   []*borrowedBlock
	leaked     []*Ref
	leakCount  int
}

// NewDevice guards native, which errors will call by name. If it is lost, explain
// makes the error for every later call.
func NewDevice(name string, native driver.Device, explain func(cause error) error) *Device {
	return &Device{
		name:      name,
		native:    native,
		explain:   explain,
		poller:    poller{unmet: map[*Stream]uint64{}},
		depth:     native.Capabilities().QueueDepth,
		idleMu:    NewMutex(),
		pauseMu:   NewMutex(),
		resources: map[*Resource]struct{}{},
	}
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
	if err := d.beginCall(); err != nil {
		return err
	}
	defer d.endCall()
	return d.observe(f())
}

// beginCall keeps the device from being closed until endCall, unless it fails.
func (d *Device) beginCall() error {
	// Only Close takes the write lock, and it sets closed first.
	locked := !d.closed.Load() && d.calls.TryRLock()
	err := d.Err()
	if err != nil && locked {
		d.endCall()
	}
	return err
}

func (d *Device) endCall() { d.calls.RUnlock() }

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

// lastFences returns the latest work of every stream that is not known to be idle.
func (d *Device) lastFences() []Fence {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dropIdleStreams()
	fences := make([]Fence, len(d.busy))
	for i, s := range d.busy {
		fences[i] = Fence{s, s.seq}
	}
	return fences
}

// noteBusy lists a stream that has been given work. The caller holds d.mu.
func (d *Device) noteBusy(s *Stream) {
	if s.listed {
		return
	}
	if len(d.busy) == cap(d.busy) {
		d.dropIdleStreams()
		d.busy = slices.Grow(d.busy, len(d.busy))
	}
	s.listed = true
	d.busy = append(d.busy, s)
}

func (d *Device) dropIdleStreams() {
	d.busy = slices.DeleteFunc(d.busy, func(s *Stream) bool {
		s.listed = !Fence{s, s.seq}.Done()
		return !s.listed
	})
}

// Poll learns how far every stream has got, without waiting.
func (d *Device) Poll() error {
	for _, fence := range d.lastFences() {
		if _, err := fence.Poll(); err != nil {
			return err
		}
	}
	d.Reap()
	return nil
}

// Sync waits for the work submitted so far to our streams. It leaves the context
// alone, since a context-wide sync would ruin an open capture.
func (d *Device) Sync(ctx context.Context) error {
	d.FreeLeaked()
	return d.drain(ctx)
}

// drain is Sync without freeing references, for a caller that holds the device's locks.
func (d *Device) drain(ctx context.Context) error {
	// Polling first records an event on every stream, so that work submitted meanwhile is not waited for.
	fences := d.lastFences()
	if err := d.Poll(); err != nil {
		return err
	}
	for _, fence := range fences {
		if err := fence.Wait(ctx); err != nil {
			return err
		}
	}
	d.Reap()
	d.waitForReapers()
	return d.Err()
}

// Close refuses new work, waits for the rest, and releases everything, calling
// free for what the device does not own. If ctx ends first nothing is released,
// and Close may be called again.
func (d *Device) Close(ctx context.Context, free func() error) error {
	d.closed.Store(true)
	if err := pollUntil(ctx, func() (bool, error) { return d.calls.TryLock(), nil }); err != nil {
		return fmt.Errorf("closing %s: a call to it has not returned: %w", d.name, err)
	}
	defer d.calls.Unlock()
	if d.native == nil {
		return nil
	}

	var undrained error
	for _, fence := range d.lastFences() {
		if d.lost.Load() != nil {
			break
		}
		err := d.observe(pollUntil(ctx, fence.poll))
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("closing %s: its work has not finished: %w", d.name, err)
		}
		if err != nil {
			undrained = d.Lose(err)
		}
	}

	d.mu.Lock()
	resources := slices.Collect(maps.Keys(d.resources))
	errs := []error{d.failures}
	d.resources = nil
	d.retired = nil
	d.busy = nil
	d.idleEvents = nil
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
