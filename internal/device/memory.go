package device

import (
	"context"
	"errors"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Alloc returns storage that work on the stream can use without waiting for another stream. As a last resort it waits
// for the device, and takes memory back from the cache and the pools.
func (s *Stream) Alloc(ctx context.Context, space driver.Space, size int) (*order.Ref, error) {
	return s.Device.heaps[space].alloc(ctx, s.Order, size)
}

// TryAlloc returns memory if that needs no wait. It is for work on a stream, or on any if that is nil.
func (d *Device) TryAlloc(stream *order.Stream, space driver.Space, size int) (*order.Ref, error) {
	return d.heaps[space].tryAlloc(stream, size)
}

// NewOperand allocates a tensor with undefined contents. The caller frees its Ref.
func (s *Stream) NewOperand(ctx context.Context, space driver.Space, layout kernel.Layout) (Operand, error) {
	ref, err := s.Alloc(ctx, space, layout.Span())
	if err != nil {
		return Operand{}, err
	}
	if s.Device.Caps.Poison && space == driver.DeviceSpace && layout.Len() > 0 {
		addr := ref.Storage().Addr
		fill := &driver.Fill{Dst: addr, Size: layout.Span(), Value: driver.PoisonByte, Site: kernel.Here()}
		_, err := s.Order.Submit(ctx, order.Job{}, fill, order.Access{Ref: ref, Write: true})
		if err != nil {
			ref.Free()
			return Operand{}, err
		}
	}
	return Operand{Ref: ref, Layout: layout}, nil
}

// CheckRoom returns an error if that many bytes of device memory cannot fit beside the live data.
func (d *Device) CheckRoom(size int) error {
	heap := d.heaps[driver.DeviceSpace]
	if heap.cannotFit(size) {
		return heap.explainShortage(size, driver.ErrOutOfMemory)
	}
	return nil
}

// MemoryStats has the fields of platform.MemoryStats.
type MemoryStats struct {
	InUse, Peak               int
	Cached                    int
	Free                      int
	PinnedInUse, PinnedCached int
	Leaked                    int
}

// MemoryStats returns the current figures. It never waits for the device.
func (d *Device) MemoryStats() (MemoryStats, error) {
	d.Order.FreeLeaked()
	onDevice := d.heaps[driver.DeviceSpace].Stats()
	pinned := d.heaps[driver.PinnedSpace].Stats()
	stats := MemoryStats{
		InUse:        onDevice.InUse,
		Peak:         onDevice.Peak,
		Cached:       onDevice.Reserved - onDevice.InUse,
		PinnedInUse:  pinned.InUse,
		PinnedCached: pinned.Reserved - pinned.InUse,
		Leaked:       d.Order.Leaked(),
	}
	err := d.Order.Call(func() (err error) {
		stats.Free, err = d.native.FreeMemory()
		return err
	})
	return stats, err
}

// Trim waits for the device, shrinks the pools, and returns the cached memory to the driver.
func (d *Device) Trim(ctx context.Context) error {
	if err := d.EmptyCaches(ctx); err != nil {
		return err
	}
	// The pools' new blocks are allocated after that, so that they get segments of their own.
	shrunk, err := d.pools.shrink(ctx)
	if !shrunk || err != nil {
		return err
	}
	return d.EmptyCaches(ctx)
}

// EmptyCaches waits for the device, and returns the cached memory to the driver.
func (d *Device) EmptyCaches(ctx context.Context) error {
	d.Order.FreeLeaked()
	return d.Order.WhileIdle(ctx, d.emptyIdleCaches)
}

// emptyIdleCaches needs an idle device.
func (d *Device) emptyIdleCaches() error {
	_, deviceErr := d.heaps[driver.DeviceSpace].trimAll()
	_, pinnedErr := d.heaps[driver.PinnedSpace].trimAll()
	eventsErr := d.Order.TrimEvents(0)
	return errors.Join(deviceErr, pinnedErr, eventsErr)
}

// retryIfShort is for a call that takes memory from the driver itself. If that is short, makeRoom is called, and the
// call is made once more.
func retryIfShort(call, makeRoom func() error) error {
	err := call()
	if !errors.Is(err, driver.ErrOutOfMemory) {
		return err
	}
	if err := makeRoom(); err != nil {
		return err
	}
	return call()
}

func (d *Device) closeHeaps() error {
	return errors.Join(d.heaps[driver.DeviceSpace].Close(), d.heaps[driver.PinnedSpace].Close())
}
