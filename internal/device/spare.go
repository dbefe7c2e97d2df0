package device

import (
	"math"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// A spare block lets a replay run beside others. It is a luxury, so it must never be the reason that a call fails, or
// has to wait for the device.

// AllocSpare is TryAlloc, but also fails if that would leave little for others: less than as much again, and less than
// an eighth of the whole.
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
	return d.TryAlloc(stream, size)
}

// takeFromSpares carves a block out of what is or was a spare one, or returns nil. Other streams' replays may still be
// using it, so the new owner's work waits for them on the device.
func (h *heap) takeFromSpares(size int) *heapBlock {
	pools := &h.device.pools
	if h.space != driver.DeviceSpace || !pools.hadSpares.Load() {
		return nil
	}
	for {
		block := h.Scavenge(size, order.Fence{}) // the zero fence merges with any other
		if block != nil {
			return block
		}
		spare := pools.largest(true)
		if spare == nil || spare.Bytes() < size {
			return nil
		}
		spare.Vacate()
	}
}
