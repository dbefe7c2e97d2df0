package alloc

import (
	"errors"
	"maps"
	"slices"
)

// An allocator should hold no more than peakFactor times the most that was ever in use, plus slack.
const (
	peakFactor = 2
	slack      = 32 << 20
)

// Excess returns how far over its bound the allocator would be after growing by size bytes. It may be negative.
func (a *Allocator[F]) Excess(size int) int {
	stats := a.Stats()
	peak := max(stats.Peak, stats.InUse+size)
	return stats.Reserved + size - peakFactor*peak - slack
}

// Trim returns idle segments to the driver until at least wanted bytes have gone, and says how many did. It starts
// with the smallest segments of large blocks, which a rising series of sizes has outgrown.
func (a *Allocator[F]) Trim(wanted int) (released int, _ error) {
	var idle []*segment[F]
	a.mu.Lock()
	a.settle()
	for _, b := range slices.Concat(a.large, a.small) {
		if released < wanted && b.size == b.segment.Size && b.fence.Done() {
			b.segment.free.remove(b)
			delete(a.segments, b.segment)
			idle = append(idle, b.segment)
			released += b.size
		}
	}
	a.spare = nil
	a.mu.Unlock()
	return released, a.release(idle)
}

// Close returns every segment to the driver, owned blocks and all. Afterwards
// the blocks may be freed but not used, and none may be taken.
func (a *Allocator[F]) Close() error {
	a.mu.Lock()
	all := slices.Collect(maps.Keys(a.segments))
	clear(a.segments)
	a.mu.Unlock()
	return a.release(all)
}

func (a *Allocator[F]) release(segments []*segment[F]) error {
	var errs []error
	for _, s := range segments {
		errs = append(errs, a.cfg.Free(s.Memory))
		a.mu.Lock()
		a.stats.Reserved -= s.Size
		a.mu.Unlock()
	}
	return errors.Join(errs...)
}
