package alloc

import "slices"

// Free gives the block back. The device may use it until all the fences pass.
func (b *Block[F]) Free(fences []F) {
	a := b.owner
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stats.InUse -= b.size
	if !a.recycle(b, fences) {
		a.parked = append(a.parked, parked[F]{b, slices.Clone(fences)})
	}
}

func (a *Allocator[F]) unpark() {
	a.parked = slices.DeleteFunc(a.parked, func(p parked[F]) bool { return a.recycle(p.block, p.fences) })
	a.listRecent()
}

// unparkOldest recycles parked blocks in order, up to the first that is still in use. A loop of uploads then reuses the
// same few blocks, which stay in the host's caches, instead of working through a whole segment.
func (a *Allocator[F]) unparkOldest() {
	count := 0
	for _, p := range a.parked {
		recycled := a.recycle(p.block, p.fences)
		if !recycled {
			break
		}
		count++
	}
	a.parked = slices.Delete(a.parked, 0, count)
}

// recycle makes a block available, if one fence can stand
// for all of fences.
func (a *Allocator[F]) recycle(b *Block[F], fences []F) bool {
	var fence F
	for _, f := range fences {
		var ok bool
		fence, ok = fence.Merge(f)
		if !ok {
			return false
		}
	}
	if a.cfg.HostWrites && !fence.Done() {
		return false
	}
	if len(a.recent) == maxRecent {
		a.listRecent()
	}
	b.fence = fence
	a.recent = append(a.recent, b)
	return true
}

func (a *Allocator[F]) listRecent() {
	for _, b := range a.recent {
		a.list(b)
	}
	a.recent = a.recent[:0]
}

// list puts a block on the free list, joined to its free neighbours.
func (a *Allocator[F]) list(b *Block[F]) {
	if next := b.next; next != nil && next.listed {
		a.join(b, next, next)
	}
	if prev := b.prev; prev != nil && prev.listed && a.join(prev, b, prev) {
		b = prev
	}
	b.segment.free.add(b)
}

// join extends left over right if their fences merge. Of the two, listed is the
// one on the free list, and is taken off it.
func (a *Allocator[F]) join(left, right, listed *Block[F]) bool {
	fence, ok := left.fence.Merge(right.fence)
	if !ok {
		return false
	}
	listed.segment.free.remove(listed)
	left.fence = fence
	left.size += right.size
	left.next = right.next
	if right.next != nil {
		right.next.prev = left
	}
	*right = Block[F]{}
	a.spare = append(a.spare, right)
	return true
}

// Settle rejoins the neighbours that were kept apart by fences that have since
// passed.
func (a *Allocator[F]) Settle() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.settle()
}

func (a *Allocator[F]) settle() {
	a.unpark()
	for _, b := range slices.Concat(a.small, a.large) {
		for b.listed && b.next != nil && b.next.listed {
			b.segment.free.remove(b)
			joined := a.join(b, b.next, b.next)
			b.segment.free.add(b)
			if !joined {
				break
			}
		}
	}
}
