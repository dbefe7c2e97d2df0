package order

import (
	"io"
	"slices"
)

// waitForReapers returns once what other goroutines had begun to close is closed.
func (d *Device) waitForReapers() {
	d.reapMu.Lock()
	defer d.reapMu.Unlock()
}

// A Resource is a driver object that must be closed before its device is.
type Resource struct {
	closer io.Closer
	after  Fence
	last   bool
	index  int // in its device's list of retired resources, while it is there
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

// sweptPerRetirement is how many earlier resources each retirement polls. More leave the list than join it, so
// it stays short even if nothing else ever polls their streams.
const sweptPerRetirement = 4

// Retire has r closed once its last use is done. It never waits for the device.
func (d *Device) Retire(r *Resource, last Fence) {
	candidates := append(make([]*Resource, 0, 1+sweptPerRetirement), r)
	d.mu.Lock()
	for range min(sweptPerRetirement, len(d.retired)) {
		d.swept = (d.swept + 1) % len(d.retired)
		candidates = append(candidates, d.retired[d.swept])
	}
	r.after = last
	r.index = len(d.retired)
	d.retired = append(d.retired, r)
	d.mu.Unlock()

	for _, c := range candidates {
		_, err := c.after.Poll()
		d.noteFailure(err)
	}
	d.reap(candidates)
}

// Release closes an idle resource now, unless that has been done, but after those that are being reaped.
func (d *Device) Release(r *Resource) error {
	return d.Call(func() error {
		d.reapMu.Lock()
		d.mu.Lock()
		_, open := d.resources[r]
		delete(d.resources, r)
		d.mu.Unlock()
		d.reapMu.Unlock()
		if !open {
			return nil
		}
		return r.closer.Close()
	})
}

// Reap closes the retired resources that are known to be idle.
func (d *Device) Reap() {
	d.mu.Lock()
	retired := slices.Clone(d.retired)
	d.mu.Unlock()
	d.reap(retired)
}

func (d *Device) reap(candidates []*Resource) {
	// Whatever an unusable device still holds is released by Close.
	_ = d.Call(func() error {
		d.reapMu.RLock()
		defer d.reapMu.RUnlock()
		for _, r := range candidates {
			if r.after.Done() && d.disown(r) {
				d.noteFailure(d.observe(r.closer.Close()))
			}
		}
		return nil
	})
}

// disown takes a retired resource off the device's lists, unless another goroutine has.
func (d *Device) disown(r *Resource) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, owned := d.resources[r]; !owned {
		return false
	}
	delete(d.resources, r)
	last := len(d.retired) - 1
	d.retired[last].index = r.index
	d.retired[r.index] = d.retired[last]
	d.retired = slices.Delete(d.retired, last, last+1)
	return true
}

// noteFailure keeps, for Close to report, a failure that has no caller to go to.
func (d *Device) noteFailure(err error) {
	if err == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failures == nil && d.Err() == nil {
		d.failures = err
	}
}
