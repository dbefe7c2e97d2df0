package device

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
)

// A Pool is a block that graphs keep their temporaries in. It holds nothing between replays, so the device can take it
// back when memory is short.
type Pool interface {
	// Bytes returns the size of the block.
	Bytes() int
	// Movable reports whether the pool may give its block up.
	Movable() bool
	// Spare reports whether the block only lets graphs run side by side that could also take turns.
	Spare() bool
	// Vacate frees the block.
	Vacate()
	// Shrink moves to a smaller block if this one is much larger than the graphs need, and reports whether it did.
	Shrink(context.Context) (bool, error)
}

// A poolSet is the pools that have a block.
type poolSet struct {
	members   sync.Map     // with a Pool for a key
	incoming  atomic.Int64 // the bytes of blocks that pools are moving into
	hadSpares atomic.Bool
}

// AddPool lists a pool that has a block.
func (d *Device) AddPool(p Pool) { d.pools.members.Store(p, nil) }

// RemovePool undoes AddPool.
func (d *Device) RemovePool(p Pool) { d.pools.members.Delete(p) }

// BeginPoolMove notes that a pool has allocated a new block, and has yet to move into it. Those bytes can be taken back
// once end has been called, so an allocation that needs them waits for that.
func (d *Device) BeginPoolMove(bytes int) (end func()) {
	d.pools.incoming.Add(int64(bytes))
	return func() { d.pools.incoming.Add(-int64(bytes)) }
}

func (s *poolSet) moving() bool { return s.incoming.Load() > 0 }

func (s *poolSet) movable() iter.Seq[Pool] {
	return func(yield func(Pool) bool) {
		for key := range s.members.Range {
			p := key.(Pool)
			if p.Movable() && !yield(p) {
				return
			}
		}
	}
}

// shrink reports whether any pool became smaller.
func (s *poolSet) shrink(ctx context.Context) (bool, error) {
	shrunk := false
	for p := range s.movable() {
		did, err := p.Shrink(ctx)
		if err != nil {
			return shrunk, err
		}
		shrunk = shrunk || did
	}
	return shrunk, nil
}

// vacatableBytes returns how much the pools could give back.
func (s *poolSet) vacatableBytes() int {
	total := int(s.incoming.Load())
	for p := range s.movable() {
		total += p.Bytes()
	}
	return total
}

func (s *poolSet) vacateSpares() {
	for p := range s.movable() {
		if p.Spare() {
			p.Vacate()
		}
	}
}

// vacateLargest frees the block of the largest pool, and reports whether there was one.
func (s *poolSet) vacateLargest() bool {
	var largest Pool
	for p := range s.movable() {
		if largest == nil || p.Bytes() > largest.Bytes() {
			largest = p
		}
	}
	if largest == nil {
		return false
	}
	largest.Vacate()
	return true
}
