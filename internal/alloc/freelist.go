package alloc

import (
	"slices"
	"sort"

	"github.com/reprise/reprise/platform/driver"
)

// A freeList holds blocks in order of size, and then of address.
type freeList[F Fence[F]] []*Block[F]

func (l freeList[F]) search(size int, addr driver.Addr) int {
	return sort.Search(len(l), func(i int) bool {
		return l[i].size > size || l[i].size == size && l[i].Addr() >= addr
	})
}

// fit returns the smallest block of at least size, in a segment of at most
// maxSegment, whose fence merges with next.
func (l freeList[F]) fit(size, maxSegment int, next F) *Block[F] {
	for _, b := range l[l.search(size, 0):] {
		if _, ok := b.fence.Merge(next); ok && b.segment.Size <= maxSegment {
			return b
		}
	}
	return nil
}

func (l *freeList[F]) add(b *Block[F]) {
	*l = slices.Insert(*l, l.search(b.size, b.Addr()), b)
	b.listed = true
}

func (l *freeList[F]) remove(b *Block[F]) {
	i := l.search(b.size, b.Addr())
	*l = slices.Delete(*l, i, i+1)
	b.listed = false
}
