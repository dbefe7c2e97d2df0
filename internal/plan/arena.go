package plan

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/platform/ir"
)

// An arena is a best-fit allocator over a block that grows at its end.
type arena struct {
	size  int
	holes []ir.Extent // in order, and never adjacent
}

// allocate returns the offset of n free bytes, from the smallest hole that has them.
func (a *arena) allocate(n int) int {
	best := -1
	for i, hole := range a.holes {
		if hole.Len() >= n && (best < 0 || hole.Len() < a.holes[best].Len()) {
			best = i
		}
	}
	if best < 0 {
		a.grow(n)
		best = len(a.holes) - 1
	}
	offset := a.holes[best].From
	a.holes[best].From += n
	if a.holes[best].Len() == 0 {
		a.holes = slices.Delete(a.holes, best, best+1)
	}
	return offset
}

// grow extends the arena until it ends in a hole of n bytes.
func (a *arena) grow(n int) {
	endsInHole := len(a.holes) > 0 && a.holes[len(a.holes)-1].To == a.size
	if !endsInHole {
		a.holes = append(a.holes, ir.Extent{From: a.size})
	}
	last := &a.holes[len(a.holes)-1]
	last.To = last.From + n
	a.size = last.To
}

// free makes a hole of e, merged with any holes that it touches.
func (a *arena) free(e ir.Extent) {
	from, _ := slices.BinarySearchFunc(a.holes, e, func(x, y ir.Extent) int { return cmp.Compare(x.From, y.From) })
	to := from
	if to < len(a.holes) && a.holes[to].From == e.To {
		e.To = a.holes[to].To
		to++
	}
	if from > 0 && a.holes[from-1].To == e.From {
		from--
		e.From = a.holes[from].From
	}
	a.holes = slices.Replace(a.holes, from, to, e)
}
