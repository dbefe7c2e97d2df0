package replay

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// An Engine is what graphs need from their device.
type Engine struct {
	Device *order.Device
	Caps   driver.Capabilities
	// Function loads a kernel.
	Function func(context.Context, *kernel.Kernel) (kcache.Function, error)
	// Alloc returns device memory for work on a stream, or on any if that is nil. It may wait for the device, and
	// vacate pools.
	Alloc func(ctx context.Context, stream *order.Stream, size int) (*order.Ref, error)
	// TryAlloc is Alloc, but does neither.
	TryAlloc func(stream *order.Stream, size int) (*order.Ref, error)
	// AllocPinned is Alloc for pinned memory.
	AllocPinned func(ctx context.Context, stream *order.Stream, size int) (*order.Ref, error)
	// Trim returns cached memory to the driver.
	Trim func(context.Context) error
	// Capturing is held for each native capture. The driver's frees take it too.
	Capturing sync.Mutex

	occupied sync.Map     // the pools that have a block, as keys
	incoming atomic.Int64 // the bytes of blocks that pools are moving into
}

// movable yields the pools that have a block, and may give it up.
func (e *Engine) movable() iter.Seq[*Pool] {
	return func(yield func(*Pool) bool) {
		for key := range e.occupied.Range {
			if p := key.(*Pool); !p.HasCollectives() && !yield(p) {
				return
			}
		}
	}
}

// Shrink makes smaller each pool that is much larger than its graphs need, and reports whether there was one.
func (e *Engine) Shrink(ctx context.Context) (shrunk bool, _ error) {
	for p := range e.movable() {
		did, err := p.shrink(ctx)
		if err != nil {
			return shrunk, err
		}
		shrunk = shrunk || did
	}
	return shrunk, nil
}

// VacatableBytes returns how much [Engine.Vacate] could free.
func (e *Engine) VacatableBytes() int {
	total := int(e.incoming.Load())
	for p := range e.movable() {
		total += p.Bytes()
	}
	return total
}

// Moving reports whether a pool has a new block that it has yet to move into.
func (e *Engine) Moving() bool { return e.incoming.Load() > 0 }

// Vacate frees the block of the largest pool, and reports whether there was one.
func (e *Engine) Vacate() bool {
	var largest *Pool
	for p := range e.movable() {
		if largest == nil || p.Bytes() > largest.Bytes() {
			largest = p
		}
	}
	if largest == nil {
		return false
	}
	largest.vacate()
	return true
}
