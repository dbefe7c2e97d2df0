package order

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// errBorrowed means that some of the bytes already have storage, which would not know of the new one's work.
var errBorrowed = errors.New("it overlaps memory that is already wrapped; use a view of that tensor")

var errReadOnly = fmt.Errorf("%w: the work would write memory that was wrapped as read-only", kernel.ErrInvalid)

// A borrowedBlock is memory that another library owns.
type borrowedBlock struct {
	device   *Device
	from, to driver.Addr
	base     driver.Addr
	release  func()
	resource *Resource
	holds    atomic.Int32 // its resources that have not been closed

	// These are guarded by the device's lock.
	freed bool
	after []Fence
}

// Borrow returns the first reference to storage that begins at base, and has size bytes from offset
// on. release is called once the last reference has been freed and the device has finished with them,
// or else with the device's Close. Borrow must be called within [Device.Call].
func (d *Device) Borrow(base driver.Addr, offset, size int, release func()) (*Ref, error) {
	from := base + driver.Addr(offset)
	b := &borrowedBlock{device: d, base: base, from: from, to: from + driver.Addr(size), release: release}
	ref := d.NewStorage(b, offset+size)
	d.mu.Lock()
	for _, other := range d.borrowed {
		if max(b.from, other.from) >= min(b.to, other.to) {
			continue
		}
		if !other.freed {
			d.mu.Unlock()
			return nil, errBorrowed
		}
		for _, f := range other.after {
			ref.storage.writers.Add(f)
		}
	}
	d.borrowed = append(d.borrowed, b)
	d.mu.Unlock()
	b.resource = b.hold()
	return ref, nil
}

// ReleaseFreed returns once all borrowed memory that has been freed is released, with any that those releases free. It
// waits for the device only if there is some.
func (d *Device) ReleaseFreed(ctx context.Context) error {
	for {
		d.FreeLeaked()
		d.mu.Lock()
		pending := len(d.leaked) > 0 || slices.ContainsFunc(d.borrowed, func(b *borrowedBlock) bool { return b.freed })
		d.mu.Unlock()
		if !pending {
			return nil
		}
		if err := errors.Join(ctx.Err(), d.Sync(ctx)); err != nil {
			return err
		}
	}
}

func (b *borrowedBlock) hold() *Resource {
	b.holds.Add(1)
	return b.device.Own(b)
}

func (b *borrowedBlock) Addr() driver.Addr { return b.base }

func (*borrowedBlock) Host() []byte { return nil }

func (*borrowedBlock) Fence() Fence { return Fence{} }

// Free retires a resource behind each stream's last use.
func (b *borrowedBlock) Free(after []Fence) {
	d := b.device
	d.mu.Lock()
	b.freed = true
	b.after = slices.Clone(after)
	d.mu.Unlock()
	// A device that is past use releases the block when it is closed.
	_ = d.Call(func() error {
		for _, f := range after {
			d.Retire(b.hold(), f)
		}
		d.Retire(b.resource, Fence{})
		return nil
	})
}

func (b *borrowedBlock) Close() error {
	if b.holds.Add(-1) > 0 {
		return nil
	}
	d := b.device
	d.mu.Lock()
	d.borrowed = slices.DeleteFunc(d.borrowed, func(other *borrowedBlock) bool { return other == b })
	d.mu.Unlock()
	b.release()
	return nil
}
