package device

import (
	"math"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// A spare block only lets a replay run beside others, so it must never be the reason that a call fails.

// AllocSpare is TryAlloc of device memory, but also fails if that would leave little for others: less than as much
// again, and less than an eighth of the whole.
func (d *Device) AllocSpare(stream *order.Stream, size int) (*order.Ref, error) {
	stats, err := d.MemoryStats()
	if err != nil {
		return nil, err
	}
	whole, available := math.MaxInt, math.MaxInt
	if d.cfg.Info.Memory > 0 {
		whole = d.cfg.Info.Memory
		available = stats.Free + stats.Cached
	}
	if limit := d.cfg.MemoryLimit; limit > 0 {
		whole = min(whole, limit)
		available = min(available, limit-stats.InUse)
	}
	if available-size < min(size, whole/8) {
		return nil, driver.ErrOutOfMemory
	}
	d.pools.hadSpares.Store(true)
	return d.TryAlloc(stream, driver.DeviceSpace, size)
}

// takeSpareBlock returns the memory of a spare block that is about the size, or nil. Another stream's replay may still
// be using it, so the new owner's work waits for that on the device. A much smaller tensor would keep the rest of the
// block from going back to the driver.
func (h *heap) takeSpareBlock(size int) *heapBlock {
	for p := range h.device.pools.movable() {
		if p.Spare() && size <= p.Bytes() && p.Bytes() <= 2*size {
			p.Vacate()
			return h.Take(size, order.Fence{}) // the zero fence merges with any other
		}
	}
	return nil
}

// mayHoldSpares reports whether spare blocks could be why the heap is short, in use or in its cache.
func (h *heap) mayHoldSpares() bool {
	return h.space == driver.DeviceSpace && h.device.pools.hadSpares.Load()
}
