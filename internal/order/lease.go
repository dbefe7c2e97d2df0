package order

import (
	"runtime"
	"sync/atomic"
)

// A Lease watches over a reference for an owner that may forget to free it. If the lease is
// garbage collected before it is ended, the reference is queued to be freed.
//
// Attaching a cleanup costs a quarter of a replay's time in Go, so an ended lease is reused
// with its cleanup still attached.
type Lease struct{ held *atomic.Pointer[Ref] }

// Lease returns a lease on r. Only r's owner may refer to it.
func (r *Ref) Lease() *Lease {
	l, reused := r.storage.device.leases.Get().(*Lease)
	if !reused {
		l = &Lease{new(atomic.Pointer[Ref])}
		runtime.AddCleanup(l, abandon, l.held)
	}
	l.held.Store(r)
	return l
}

// End gives the lease up. The owner must drop its pointer to it.
func (l *Lease) End() { l.held.Swap(nil).storage.device.leases.Put(l) }

func abandon(held *atomic.Pointer[Ref]) {
	r := held.Load()
	if r == nil {
		return
	}
	d := r.storage.device
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leaked++
	d.orphans = append(d.orphans, r)
	d.orphaned.Store(true)
}

// Collect frees the abandoned references.
func (d *Device) Collect() {
	if !d.orphaned.Load() {
		return
	}
	d.mu.Lock()
	orphans := d.orphans
	d.orphans = nil
	d.orphaned.Store(false)
	d.mu.Unlock()
	for _, r := range orphans {
		r.Free()
	}
}

// Leaked returns how many references have ever been abandoned.
func (d *Device) Leaked() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.leaked
}
