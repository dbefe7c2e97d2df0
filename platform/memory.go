package platform

import (
	"context"
	"errors"

	"github.com/reprise/reprise/internal/alloc"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// MemoryStats describes a device's memory. Sizes are in bytes.
type MemoryStats struct {
	// InUse is held by tensors and graph pools, and Peak is its highest value.
	InUse, Peak int
	// Cached has been freed, and is kept for reuse.
	Cached int
	// Free is what the driver has left, for this process and others.
	Free int
	// PinnedInUse and PinnedCached are the same for pinned host memory.
	PinnedInUse, PinnedCached int
	// Leaked counts the tensors that the garbage collector found unfreed.
	Leaked int
}

// MemoryStats returns the current figures. It never waits for the device.
func (d *Device) MemoryStats() (MemoryStats, error) {
	o, err := d.open()
	if err != nil {
		return MemoryStats{}, err
	}
	o.order.Collect()
	device, pinned := o.heaps[driver.DeviceSpace].Stats(), o.heaps[driver.PinnedSpace].Stats()
	stats := MemoryStats{
		InUse: device.InUse, Peak: device.Peak, Cached: device.Reserved - device.InUse,
		PinnedInUse: pinned.InUse, PinnedCached: pinned.Reserved - pinned.InUse,
		Leaked: o.order.Leaked(),
	}
	err = o.order.Call(func() error {
		stats.Free, err = o.native.FreeMemory()
		return err
	})
	return stats, err
}

// Trim waits for the device, shrinks the pools that have lost their largest graphs, and
// returns the cached memory to the driver.
func (d *Device) Trim(ctx context.Context) error {
	o, err := d.open()
	if err != nil {
		return err
	}
	return o.block(ctx, "trim", nil, nil, func(ctx context.Context) error {
		if err := o.trim(ctx); err != nil {
			return err
		}
		// The new blocks come after the first trim so that they get segments of their own.
		if shrunk, err := o.engine.Shrink(ctx); !shrunk || err != nil {
			return err
		}
		return o.trim(ctx)
	})
}

func (d *openDevice) trim(ctx context.Context) error {
	d.order.Collect()
	if err := d.order.Sync(ctx); err != nil {
		return err
	}
	return d.order.Call(func() error {
		return errors.Join(d.heaps[driver.DeviceSpace].Trim(), d.heaps[driver.PinnedSpace].Trim())
	})
}

func (d *openDevice) closeHeaps() error {
	return errors.Join(d.heaps[driver.DeviceSpace].Close(), d.heaps[driver.PinnedSpace].Close())
}

// A heap is the allocator for one kind of memory on one device.
type heap struct {
	*alloc.Allocator[order.Use]
	device *openDevice
}

func (d *openDevice) newHeap(space driver.Space) *heap {
	cfg := alloc.Config{
		Alloc: func(size int) (driver.Memory, error) { return d.native.Alloc(space, size) },
		Free: func(m driver.Memory) error {
			d.engine.Capturing.Lock()
			defer d.engine.Capturing.Unlock()
			return d.native.Free(m)
		},
		HostWrites: space == driver.PinnedSpace,
	}
	if space == driver.DeviceSpace {
		cfg.Limit = d.platform.cfg.MemoryLimit
	}
	return &heap{alloc.New[order.Use](cfg), d}
}

// alloc returns storage that work on stream can use without waiting for another
// stream. It blocks only as a last resort, to empty the cache.
func (h *heap) alloc(ctx context.Context, stream *order.Stream, size int) (*order.Ref, error) {
	d := h.device
	if size == 0 {
		return d.order.NewStorage(nil, 0), nil
	}
	d.order.Collect()
	block := h.Take(size, stream.Next())
	if block == nil {
		var err error
		if block, err = h.search(ctx, stream, size); err != nil {
			return nil, err
		}
	}
	return d.order.NewStorage(block, size), nil
}

// search tries ever more costly ways to find a block.
func (h *heap) search(ctx context.Context, stream *order.Stream, size int) (block *alloc.Block[order.Use], err error) {
	d := h.device
	find := func() (err error) {
		h.Settle()
		if block = h.Take(size, stream.Next()); block == nil {
			block, err = h.Grow(size)
		}
		return err
	}
	if err := d.order.Poll(); err != nil {
		return nil, err
	}
	if err = d.order.Call(find); !errors.Is(err, ErrOutOfMemory) {
		return block, err
	}
	if stats := h.Stats(); stats.Reserved > stats.InUse {
		if failure := d.block(ctx, "emptying the cache to allocate", nil, nil, d.trim); failure != nil {
			return nil, errors.Join(h.exhausted(size, err), failure)
		}
		if err = d.order.Call(find); !errors.Is(err, ErrOutOfMemory) {
			return block, err
		}
		if block = h.Scavenge(size, stream.Next()); block != nil {
			return block, nil
		}
	}
	return nil, h.exhausted(size, err)
}

func (h *heap) exhausted(size int, cause error) error {
	all, err := h.device.MemoryStats()
	if err != nil {
		return errors.Join(cause, err)
	}
	own := h.Stats()
	return &OutOfMemoryError{
		Device: h.device.name, Requested: size, Free: all.Free, InUse: own.InUse, Cached: own.Reserved - own.InUse, Err: cause,
	}
}
