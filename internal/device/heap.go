package device

import (
	"context"
	"errors"
	"math"

	"github.com/reprise/reprise/internal/alloc"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/driver"
)

// A heap is the allocator for one kind of memory on one device, and the policy for when that runs short.
type heap struct {
	*alloc.Allocator[order.Fence]
	device *Device
	space  driver.Space
}

type heapBlock = alloc.Block[order.Fence]

func (d *Device) newHeap(space driver.Space) *heap {
	cfg := alloc.Config{
		Alloc:      func(size int) (driver.Memory, error) { return d.native.Alloc(space, size) },
		Free:       d.native.Free,
		HostWrites: space == driver.PinnedSpace,
	}
	if space == driver.DeviceSpace {
		cfg.Limit = d.cfg.MemoryLimit
	}
	return &heap{alloc.New[order.Fence](cfg), d, space}
}

// alloc returns storage that work on stream can use without waiting for another
// stream. It blocks only as a last resort, to take memory back from the cache and the pools.
func (h *heap) alloc(ctx context.Context, stream *order.Stream, size int) (*order.Ref, error) {
	ref, err := h.tryAlloc(stream, size)
	if err == nil || !errors.Is(err, driver.ErrOutOfMemory) {
		return ref, err
	}
	if h.cannotFit(size) {
		return nil, h.explainShortage(size, err)
	}
	if h.mayHoldSpares() {
		block := h.takeSpareBlock(size)
		if block != nil {
			return h.device.Order.NewStorage(block, size), nil
		}
		// The wait below is then how callers take turns, and no fault of this call's.
		ctx = synccheck.Allow(ctx)
	}
	if !h.hasCache() && h.poolBytes() == 0 {
		// There is nothing to take back, though another goroutine may just have done that.
		ref, err = h.tryAlloc(stream, size)
		if !errors.Is(err, driver.ErrOutOfMemory) || !h.hasCache() {
			return ref, h.explainShortage(size, err)
		}
	}
	return h.allocWhileIdle(ctx, stream, size, err)
}

func (h *heap) hasCache() bool {
	stats := h.Stats()
	return stats.Reserved != stats.InUse
}

// allocWhileIdle waits for the device, and then takes memory back. shortage is why that is needed.
func (h *heap) allocWhileIdle(ctx context.Context, stream *order.Stream, size int, shortage error) (*order.Ref, error) {
	d := h.device
	var block *heapBlock
	var allocErr error
	var retry bool
	attempt := func() error {
		block, allocErr = h.reclaim(stream, size)
		if !errors.Is(allocErr, driver.ErrOutOfMemory) {
			retry = false
			return allocErr
		}
		// A pool that is moving holds a block that can be had once it has moved.
		retry = d.pools.moving() && h.poolsWouldDo(size)
		return nil
	}
	err := d.HostWait(ctx, "emptying the cache to allocate", nil, func(ctx context.Context) error {
		for {
			err := d.Order.WhileIdle(ctx, attempt)
			if err != nil || !retry {
				return err
			}
		}
	})
	switch {
	case err != nil:
		return nil, errors.Join(h.explainShortage(size, shortage), err)
	case allocErr != nil:
		return nil, h.explainShortage(size, allocErr)
	}
	return d.Order.NewStorage(block, size), nil
}

// tryAlloc is alloc without the last resort. It never waits for the device.
func (h *heap) tryAlloc(stream *order.Stream, size int) (*order.Ref, error) {
	d := h.device.Order
	if size == 0 {
		return d.NewStorage(nil, 0), nil
	}
	d.FreeLeaked()
	block := h.Take(size, stream.Next())
	if block != nil {
		return d.NewStorage(block, size), nil
	}
	if err := d.Poll(); err != nil {
		return nil, err
	}
	h.Settle()
	block = h.Take(size, stream.Next())
	if block == nil {
		err := d.Call(func() (err error) {
			block, err = h.growWithinBound(size)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return d.NewStorage(block, size), nil
}

// growWithinBound keeps the cache to a small multiple of the peak in use. It frees what is over, if that needs no
// wait. On a busy device it takes twice the size instead, so that a rising series of sizes leaves few segments behind.
func (h *heap) growWithinBound(size int) (*heapBlock, error) {
	if h.Excess(size) <= 0 {
		return h.Grow(size, 0)
	}
	err := h.device.Order.IfIdle(func() error {
		_, err := h.trim(h.Excess(size))
		return err
	})
	if err != nil {
		return nil, err
	}
	if h.Excess(size) > 0 {
		block, err := h.Grow(size, size)
		if !errors.Is(err, driver.ErrOutOfMemory) {
			return block, err
		}
	}
	return h.Grow(size, 0)
}

// reclaim tries ever more costly ways to find a block. The device is idle, so every freed block can be had.
func (h *heap) reclaim(stream *order.Stream, size int) (*heapBlock, error) {
	for {
		h.Settle()
		block := h.Take(size, stream.Next())
		if block != nil {
			return block, nil
		}
		block, shortage := h.Grow(size, 0)
		if !errors.Is(shortage, driver.ErrOutOfMemory) {
			return block, shortage
		}
		if h.mayHoldSpares() {
			h.device.pools.vacateSpares()
		}
		released, err := h.trimAll()
		if err != nil {
			return nil, err
		}
		if released > 0 {
			continue
		}
		block = h.Scavenge(size, stream.Next())
		if block != nil {
			return block, nil
		}
		if !h.poolsWouldDo(size) {
			return nil, shortage
		}
		vacated := h.device.pools.vacateLargest()
		if !vacated {
			return nil, shortage
		}
	}
}

// trim needs an idle device.
func (h *heap) trim(wanted int) (released int, _ error) {
	h.device.captureMu.Lock()
	defer h.device.captureMu.Unlock()
	return h.Trim(wanted)
}

func (h *heap) trimAll() (released int, _ error) { return h.trim(math.MaxInt) }

// poolBytes returns what pools could give back.
func (h *heap) poolBytes() int {
	if h.space != driver.DeviceSpace {
		return 0
	}
	return h.device.pools.vacatableBytes()
}

// cannotFit reports whether size cannot fit beside the live data, so that nobody else need wait for the attempt.
func (h *heap) cannotFit(size int) bool {
	if h.space != driver.DeviceSpace {
		return false
	}
	if !h.overflows(h.Stats().InUse + size) {
		return false
	}
	pools := h.poolBytes()
	inUse := h.Stats().InUse
	live := inUse - max(pools, h.poolBytes()) // a pool may take or give up its block meanwhile
	return h.overflows(live + size)
}

func (h *heap) overflows(bytes int) bool {
	limit, total := h.device.cfg.MemoryLimit, h.device.cfg.Info.Memory
	return limit > 0 && bytes > limit || total > 0 && bytes > total
}

// poolsWouldDo reports whether the pools' memory could make up for what other processes have left.
func (h *heap) poolsWouldDo(size int) bool {
	if h.space != driver.DeviceSpace {
		return false
	}
	free, err := h.device.native.FreeMemory()
	stats := h.Stats()
	return err == nil && free+stats.Reserved-stats.InUse+h.poolBytes() >= size
}

// explainShortage adds the figures to a shortage of memory, and returns any other result as it is.
func (h *heap) explainShortage(size int, cause error) error {
	if !errors.Is(cause, driver.ErrOutOfMemory) {
		return cause
	}
	all, err := h.device.MemoryStats()
	if err != nil {
		return errors.Join(cause, err)
	}
	own := h.Stats()
	return h.device.cfg.Reporter.OutOfMemoryError(Shortage{
		Cause:     cause,
		Requested: size,
		Free:      all.Free,
		InUse:     own.InUse,
		Cached:    own.Reserved - own.InUse,
	})
}
