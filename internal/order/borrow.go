package order

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
)

// errBorrowed means that some of the bytes already have storage, which would not know of the new one's work.
var errBorrowed = errors.New("it overlaps memory that is already wrapped; use a view of that tensor")

// A borrowedBlock is memory that is no allocator's.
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
	l := &borrowedBlock{device: d, base: base, from: base + driver.Addr(offset), to: base + driver.Addr(offset+size), release: release}
	ref := d.NewStorage(l, offset+size)
	d.mu.Lock()
	for _, other := range d.borrowed {
		if max(l.from, other.from) >= min(l.to, other.to) {
			continue
		}
		if !other.freed {
			d.mu.Unlock()
			return nil, errBorrowed
		}
		for _, u := range other.after {
			ref.storage.writers.Add(u)
		}
	}
	d.borrowed = append(d.borrowed, l)
	d.mu.Unlock()
	l.resource = l.hold()
	return ref, nil
}

func (l *borrowedBlock) hold() *Resource {
	l.holds.Add(1)
	return l.device.Own(l)
}

func (l *borrowedBlock) Addr() driver.Addr { return l.base }

func (*borrowedBlock) Host() []byte { return nil }

func (*borrowedBlock) Fence() Fence { return Fence{} }

// Free retires a resource behind each stream's last use.
func (l *borrowedBlock) Free(after []Fence) {
	d := l.device
	d.mu.Lock()
	l.freed, l.after = true, slices.Clone(after)
	d.mu.Unlock()
	// A device that is past use releases the loan when it is closed.
	_ = d.Call(func() error {
		for _, u := range after {
			d.Retire(l.hold(), u)
		}
		d.Retire(l.resource, Fence{})
		return nil
	})
}

func (l *borrowedBlock) Close() error {
	if l.holds.Add(-1) > 0 {
		return nil
	}
	d := l.device
	d.mu.Lock()
	d.borrowed = slices.DeleteFunc(d.borrowed, func(other *borrowedBlock) bool { return other == l })
	d.mu.Unlock()
	l.release()
	return nil
}
