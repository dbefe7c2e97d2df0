package order

import (
	"runtime"
	"sync/atomic"
)

// A LeakGuard watches a reference for an owner that may forget to free it. If the guard is garbage collected before it
// is released, the reference is queued to be freed.
//
// Attaching a cleanup costs a quarter of a replay's time in Go, so a released guard is reused with its cleanup still
// attached.
type LeakGuard struct{ held *atomic.Pointer[Ref] }

// Guard returns a guard for r. Only r's owner may point to it.
func (r *Ref) Guard() *LeakGuard {
	guard, reused := r.storage.device.guards.Get().(*LeakGuard)
	if !reused {
		guard = &LeakGuard{new(atomic.Pointer[Ref])}
		runtime.AddCleanup(guard, noteLeak, guard.held)
	}
	guard.held.Store(r)
	return guard
}

// Release ends the watch. The owner must drop its pointer to the guard.
func (guard *LeakGuard) Release() {
	r := guard.held.Swap(nil)
	r.storage.device.guards.Put(guard)
}

func noteLeak(held *atomic.Pointer[Ref]) {
	r := held.Load()
	if r == nil {
		return
	}
	d := r.storage.device
	d.mu.Lock()
	d.leakCount++
	d.mu.Unlock()
	r.FreeLater()
}

// FreeLater leaves the reference for the next [Device.FreeLeaked]. Unlike Free it runs no other code, so it may be
// called while a resource is being closed.
func (r *Ref) FreeLater() {
	d := r.storage.device
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leaked = append(d.leaked, r)
	d.hasLeaked.Store(true)
}

// FreeLeaked frees the leaked references, and those from [Ref.FreeLater].
func (d *Device) FreeLeaked() {
	if !d.hasLeaked.Load() {
		return
	}
	d.mu.Lock()
	leaked := d.leaked
	d.leaked = nil
	d.hasLeaked.Store(false)
	d.mu.Unlock()
	for _, r := range leaked {
		r.Free()
	}
}

// Leaked returns how many references have ever leaked.
func (d *Device) Leaked() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.leakCount
}
