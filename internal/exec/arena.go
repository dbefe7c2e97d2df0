package exec

import (
	"container/list"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/alloc"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// An arena is one block of memory, and the instances of graphs that take turns in it.
//
// An instance's addresses are fixed when it is lowered, so the arena grows by lowering them all again into a larger
// block. Replays go on in the old block meanwhile. The block holds nothing between replays, so when memory is short the
// arena is vacated, and each instance is lowered again at its next replay.
type arena struct {
	set    *arenaSet
	device *device.Device
	index  int // in its set
	// token is an empty storage that every replay here writes, which is what makes them take turns. Unlike the block it
	// stays the same, and a graph with no block can write it too.
	token       *order.Ref
	turn        turn
	size        atomic.Int64
	collectives atomic.Int64 // how many of its graphs have any

	mu        sync.Mutex // never held while waiting for the device
	block     *order.Ref // nil if it is vacated, or its graph needs none
	instances list.List
}

// Bytes returns the size of the block.
func (a *arena) Bytes() int { return int(a.size.Load()) }

// Spare reports whether the arena is only for running side by side with the first.
func (a *arena) Spare() bool { return a.index > 0 }

// Movable reports whether the arena may give its block up.
func (a *arena) Movable() bool { return !a.hasCollectives() }

func (a *arena) hasCollectives() bool { return a.collectives.Load() > 0 }

func granules(size int) int { return alloc.RoundUp(max(size, 1), alloc.Granule) }

// live yields the instances that can be replayed. The caller holds a.mu.
func (a *arena) live() iter.Seq[*instance] {
	return func(yield func(*instance) bool) {
		for e := a.instances.Front(); e != nil; e = e.Next() {
			in := e.Value.(*instance)
			if in.captured.Err() == nil && !yield(in) {
				return
			}
		}
	}
}

// lowered returns the live instances that are in the block now.
func (a *arena) lowered() (instances []*instance) {
	for in := range a.live() {
		if in.lowering.Load() != nil {
			instances = append(instances, in)
		}
	}
	return instances
}

func (a *arena) largestNeed() (size int) {
	for in := range a.live() {
		size = max(size, in.plan.Size)
	}
	return size
}

// lockToLower takes a.mu, after any other graph's lowering or any pause of the device.
func (a *arena) lockToLower(ctx context.Context) (unlock func(), _ error) {
	allowPauses, err := a.device.Order.LockOutPauses(ctx)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	return func() {
		a.mu.Unlock()
		allowPauses()
	}, nil
}

// tryLockToLower is lockToLower, unless that would have to wait.
func (a *arena) tryLockToLower(ctx context.Context) (unlock func(), locked bool) {
	ended, cancel := context.WithCancel(ctx)
	cancel()
	unlock, err := a.lockToLower(ended)
	return unlock, err == nil
}

func (a *arena) lowerInPlace(in *instance) error {
	if in.lowering.Load() != nil { // another replay has restored it
		return nil
	}
	l, err := in.lower(a.block, in.inLockstep())
	if err != nil {
		return err
	}
	in.lowering.Store(l)
	a.list(in)
	return nil
}

func (a *arena) list(in *instance) {
	if in.element != nil {
		return
	}
	in.element = a.instances.PushBack(in)
	if in.hasCollectives() {
		a.collectives.Add(1)
	}
}

// move takes charge of a new block, and lowers into it first the newcomer, if there is one, and then the others. If it
// fails, nothing has changed.
func (a *arena) move(block *order.Ref, size int, newcomer *instance, others []*instance) error {
	instances := others
	if newcomer != nil {
		instances = append([]*instance{newcomer}, others...)
	}
	inLockstep := slices.ContainsFunc(instances, (*instance).inLockstep)

	lowered := map[*instance]*lowering{}
	adopted := false
	defer func() {
		if !adopted {
			for _, l := range lowered {
				l.retire(a.device.Order, order.Fence{})
			}
			block.Free()
		}
	}()
	for _, in := range instances {
		l, err := in.lower(block, inLockstep)
		// Another instance that has gone stale is left without a lowering; it never runs again.
		if err != nil && (in == newcomer || in.captured.Err() == nil) {
			return err
		}
		lowered[in] = l
	}

	adopted = true
	if newcomer != nil {
		a.list(newcomer)
	}
	a.adopt(block, size, lowered)
	return nil
}

// adopt replaces the block and every instance's lowering. block and lowered may be nil.
func (a *arena) adopt(block *order.Ref, size int, lowered map[*instance]*lowering) {
	old := map[*instance]*lowering{}
	for e := a.instances.Front(); e != nil; e = e.Next() {
		in := e.Value.(*instance)
		old[in] = in.lowering.Swap(lowered[in])
	}
	if a.block != nil {
		a.block.Free() // from now on no replay can begin in it
	}
	a.block = block
	a.set.bytes.Add(int64(size - a.Bytes()))
	a.size.Store(int64(size))
	if block != nil {
		a.device.AddPool(a)
	} else {
		a.device.RemovePool(a)
	}
	for in, l := range old {
		l.retire(a.device.Order, in.captured.Last())
	}
}

// remove takes a closed instance out, and gives the block up with the last of them.
func (a *arena) remove(in *instance) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if in.element == nil {
		return
	}
	a.instances.Remove(in.element)
	in.element = nil
	if in.hasCollectives() {
		a.collectives.Add(-1)
	}
	old := in.lowering.Swap(nil)
	old.retire(a.device.Order, in.captured.Last())
	if a.instances.Len() == 0 {
		a.adopt(nil, 0, nil)
	}
}

// Shrink vacates a spare arena. It moves the first to a smaller block, if it is much larger than its graphs need; with
// no room for both blocks, that is vacated too.
func (a *arena) Shrink(ctx context.Context) (shrunk bool, _ error) {
	unlock, err := a.lockToLower(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	if a.Spare() {
		a.adopt(nil, 0, nil)
		return true, nil
	}
	need := a.largestNeed()
	if a.hasCollectives() || a.Bytes() <= granules(need+need/8) {
		return false, nil
	}
	block, err := a.device.TryAlloc(nil, driver.DeviceSpace, granules(need))
	if errors.Is(err, driver.ErrOutOfMemory) {
		a.adopt(nil, 0, nil)
		return true, nil
	}
	if err != nil {
		return false, err
	}
	return true, a.move(block, granules(need), nil, a.lowered())
}

// Vacate frees the block. Each instance is lowered again when it is next needed.
func (a *arena) Vacate() {
	if a.Spare() {
		a.set.pauseAfterShortage()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.hasCollectives() {
		a.adopt(nil, 0, nil)
	}
}
