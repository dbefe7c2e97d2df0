// Package alloc is the caching allocator. It carves blocks out of segments that
// it gets from a driver, and keeps freed blocks for reuse, because a vendor's
// free waits for the whole device.
//
// A block may be freed while the device still uses it. It then carries a fence,
// and only work that is ordered after the fence may have it.
package alloc

import (
	"fmt"
	"math"
	"sync"

	"github.com/reprise/reprise/platform/driver"
)

// Granule is the unit in which segments are sized.
const Granule = 2 << 20

// Blocks up to smallLimit have segments of their own, so that a small, long-lived
// block cannot pin a large segment.
const smallLimit = Granule / 2

// maxRecent bounds the freed blocks that have yet to be joined to their neighbours.
const maxRecent = 32

// maxWaste bounds how many times larger than a block its segment may be.
const maxWaste = 4

// A Fence is a point in the device's work. Its zero value is done.
type Fence[F any] interface {
	// Done reports whether the point is known to have passed. It is cheap.
	Done() bool
	// Merge returns one fence that implies both, if there is one.
	Merge(F) (F, bool)
}

// Config sets an allocator up.
type Config struct {
	// Alloc and Free reach the driver. They are called with no lock held.
	Alloc func(size int) (driver.Memory, error)
	Free  func(driver.Memory) error
	// Limit bounds the bytes held from the driver. Zero means no bound.
	Limit int
	// HostWrites says that a block's new owner may write it at once, so that no
	// block can be reused before its fence is done.
	HostWrites bool
}

// Stats counts bytes.
type Stats struct {
	InUse    int // in blocks that have an owner
	Reserved int // held from the driver
	Peak     int // the most that was ever in use
}

// An Allocator is safe for concurrent use.
type Allocator[F Fence[F]] struct {
	cfg Config

	mu           sync.Mutex
	small, large freeList[F]
	recent       []*Block[F] // freed last, and kept whole, since a loop will want the same sizes again
	parked       []parked[F]
	segments     map[*segment[F]]struct{}
	spare        []*Block[F] // records to reuse, so that steady use allocates none
	stats        Stats
}

type segment[F Fence[F]] struct {
	driver.Memory
	free *freeList[F]
}

// A Block is a part of a segment.
type Block[F Fence[F]] struct {
	owner        *Allocator[F]
	segment      *segment[F]
	offset, size int
	prev, next   *Block[F] // its neighbours in the segment
	listed       bool
	fence        F
}

// parked is a freed block whose fences cannot be reduced to one yet.
type parked[F Fence[F]] struct {
	block  *Block[F]
	fences []F
}

// New returns an empty allocator.
func New[F Fence[F]](cfg Config) *Allocator[F] {
	return &Allocator[F]{cfg: cfg, segments: map[*segment[F]]struct{}{}}
}

// Addr returns the block's address.
func (b *Block[F]) Addr() driver.Addr { return b.segment.Addr + driver.Addr(b.offset) }

// Host returns the bytes of a block of pinned memory, and otherwise nil.
func (b *Block[F]) Host() []byte {
	if b.segment.Host == nil {
		return nil
	}
	return b.segment.Host[b.offset:][:b.size]
}

// Fence returns the last use by the block's previous owners.
func (b *Block[F]) Fence() F { return b.fence }

// Take returns a cached block whose fence merges with next, or nil. It passes over
// segments that are many times the size, which the block would keep from being trimmed.
func (a *Allocator[F]) Take(size int, next F) *Block[F] {
	return a.take(a.listFor(size), size, max(maxWaste*size, Granule), next)
}

// Scavenge is like Take, but any segment will do. It is the last resort.
func (a *Allocator[F]) Scavenge(size int, next F) *Block[F] {
	return a.take(&a.large, size, math.MaxInt, next)
}

func (a *Allocator[F]) take(list *freeList[F], size, maxSegment int, next F) *Block[F] {
	size = RoundUp(size, driver.Alignment)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cfg.HostWrites {
		a.unparkOldest()
	}
	for i := len(a.recent) - 1; i >= 0; i-- {
		if b := a.recent[i]; b.size == size {
			if _, ok := b.fence.Merge(next); ok {
				last := len(a.recent) - 1
				a.recent[i] = a.recent[last]
				a.recent = a.recent[:last]
				return a.carve(b, size)
			}
		}
	}
	a.listRecent()
	b := list.fit(size, maxSegment, next)
	if b == nil && len(a.parked) > 0 {
		a.unpark()
		b = list.fit(size, maxSegment, next)
	}
	if b == nil {
		return nil
	}
	list.remove(b)
	return a.carve(b, size)
}

// Grow returns a block from a new segment, which has spare bytes beyond it if the limit allows.
func (a *Allocator[F]) Grow(size, spare int) (*Block[F], error) {
	size = RoundUp(size, driver.Alignment)
	want, err := a.reserve(size, spare)
	if err != nil {
		return nil, err
	}
	memory, err := a.cfg.Alloc(want)

	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil {
		a.stats.Reserved -= want
		return nil, err
	}
	s := &segment[F]{Memory: memory, free: a.listFor(size)}
	a.segments[s] = struct{}{}
	return a.carve(a.newBlock(s, 0, want), size), nil
}

// reserve counts a segment that can hold size bytes against the limit.
func (a *Allocator[F]) reserve(size, spare int) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	want := RoundUp(size+spare, Granule)
	if a.cfg.Limit > 0 {
		want = min(want, (a.cfg.Limit-a.stats.Reserved)&^(driver.Alignment-1))
		if want < size {
			return 0, fmt.Errorf("%w under the limit of %d bytes", driver.ErrOutOfMemory, a.cfg.Limit)
		}
	}
	a.stats.Reserved += want
	return want, nil
}

// carve cuts an unlisted block down to size, and lists the rest.
func (a *Allocator[F]) carve(b *Block[F], size int) *Block[F] {
	if b.size > size {
		rest := a.newBlock(b.segment, b.offset+size, b.size-size)
		rest.fence = b.fence
		rest.prev = b
		rest.next = b.next
		if b.next != nil {
			b.next.prev = rest
		}
		b.size = size
		b.next = rest
		b.segment.free.add(rest)
	}
	a.stats.InUse += size
	a.stats.Peak = max(a.stats.Peak, a.stats.InUse)
	return b
}

// Stats returns the current counts.
func (a *Allocator[F]) Stats() Stats {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.stats
}

func (a *Allocator[F]) listFor(size int) *freeList[F] {
	if size <= smallLimit {
		return &a.small
	}
	return &a.large
}

func (a *Allocator[F]) newBlock(s *segment[F], offset, size int) *Block[F] {
	var b *Block[F]
	if last := len(a.spare) - 1; last >= 0 {
		b = a.spare[last]
		a.spare = a.spare[:last]
	} else {
		b = new(Block[F])
	}
	b.owner = a
	b.segment = s
	b.offset = offset
	b.size = size
	return b
}

// RoundUp returns the least multiple of unit, a power of two, that is at least n.
func RoundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }
