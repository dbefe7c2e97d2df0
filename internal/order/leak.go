package order

import (
	"runtime"
	"sync/atomic"
)

// A LeakGuard watches over a reference for an owner that may forget to free it. If the lease is
// garbage collected before it is ended, the reference is queued to be freed.
//
// Attaching a cleanup costs a quarter of a replay's time in Go, so an ended lease is reused
// with its cleanup still attached.
type LeakGuard struct{ held *atomic.Pointer[Ref] }

// LeakGuard returns a lease on r. Only r's owner may refer to it.
func (r *Ref) Guard() *LeakGuard {
	l, reused := r.storage.device.guards.Get().(*LeakGuard)
	if !reused {
		l = &LeakGuard{new(atomic.Pointer[Ref])}
		runtime.AddCleanup(l, noteLeak, l.held)
	}
	l.held.Store(r)
	return l
}

// Release gives the lease up. The owner must drop its pointer to it.
func (l *LeakGuard) Release() { l.held.Swap(nil).storage.device.guards.Put(l) }

func noteLeak(held *atomic.Pointer[Ref]) {
	r := held.Load()
	if r == nil {
		return
	}
	d := r.storage.device
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leakCount++
	d.leaked = append(d.leaked, r)
	d.hasLeaked.Store(true)
}

// FreeLeaked frees the abandoned references.
func (d *Device) FreeLeaked() {
	if !d.hasLeaked.Load() {
		return
	}
	d.mu.Lock()
	orphans := d.leaked
	d.leaked = nil
	d.hasLeaked.Store(false)
	d.mu.Unlock()
	for _, r := range orphans {
		r.Free()
	}
}

// Leaked returns how many references have ever been abandoned.
func (d *Device) Leaked() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.leakCount
}
