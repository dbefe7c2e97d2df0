package platform

import (
	"context"
	"errors"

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
	o.order.FreeLeaked()
	device := o.heaps[driver.DeviceSpace].Stats()
	pinned := o.heaps[driver.PinnedSpace].Stats()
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
// returns the cached memory to the driver. Other streams' new work waits while it is freed.
func (d *Device) Trim(ctx context.Context) error {
	o, err := d.open()
	if err != nil {
		return err
	}
	return o.hostWait(ctx, "trim", nil, nil, func(ctx context.Context) error {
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
	d.order.FreeLeaked()
	return d.order.WhileIdle(ctx, d.emptyCaches)
}

// emptyCaches needs an idle device.
func (d *openDevice) emptyCaches() error {
	_, deviceErr := d.heaps[driver.DeviceSpace].trimAll()
	_, pinnedErr := d.heaps[driver.PinnedSpace].trimAll()
	return errors.Join(deviceErr, pinnedErr, d.order.TrimEvents(0))
}

func (d *openDevice) closeHeaps() error {
	return errors.Join(d.heaps[driver.DeviceSpace].Close(), d.heaps[driver.PinnedSpace].Close())
}
