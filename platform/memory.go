package platform

import (
	"context"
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
	core, err := d.open()
	if err != nil {
		return MemoryStats{}, err
	}
	stats, err := core.MemoryStats()
	return MemoryStats(stats), err
}

// Trim waits for the device, shrinks the pools whose largest graphs have been closed, and returns the cached memory to
// the driver. Other streams' new work waits while it is freed.
func (d *Device) Trim(ctx context.Context) error {
	core, err := d.open()
	if err != nil {
		return err
	}
	return d.hostWait(ctx, "trim", nil, nil, core.Trim)
}
