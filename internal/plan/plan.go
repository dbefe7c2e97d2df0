// Package plan lays a graph's inputs and temporaries out in one block of
// memory, reusing bytes once every earlier user of them has finished.
package plan

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// A Plan places buffers for a graph whose nodes run in order.
type Plan struct {
	// Offsets is indexed by buffer, and is zero for one that needs no place.
	Offsets []int
	// Size is the bytes that the block must have.
	Size int
}

// New plans g. Inputs are live from before the first node; written inputs and
// outputs stay live until after the last.
func New(g *ir.Graph) Plan {
	// Moment 0 is the copy in, moment n+1 is node n, and the last is the copy out.
	end := len(g.Nodes) + 1
	born, dead := make([][]int, end+1), make([][]int, end+1)
	for id, u := range g.Usage() {
		buffer := g.Buffers[id]
		if buffer.Kind == ir.Captured || u.Touched.Len() == 0 {
			continue
		}
		first, last := u.First+1, u.Last+1
		leaves := u.Returned.Len() > 0
		if buffer.Kind == ir.Input {
			first, leaves = 0, u.Written.Len() > 0
		}
		if leaves {
			last = end
		}
		born[first] = append(born[first], id)
		dead[last] = append(dead[last], id)
	}

	size := func(id int) int { return (g.Buffers[id].Size + driver.Alignment - 1) &^ (driver.Alignment - 1) }
	offsets := make([]int, len(g.Buffers))
	var block space
	for moment := range born {
		for _, id := range born[moment] {
			offsets[id] = block.take(size(id))
		}
		for _, id := range dead[moment] {
			block.give(ir.Extent{From: offsets[id], To: offsets[id] + size(id)})
		}
	}
	return Plan{Offsets: offsets, Size: block.size}
}

// space is a block that grows at its end.
type space struct {
	size  int
	holes []ir.Extent // in order, and never adjacent
}

// take returns the offset of n free bytes, from the smallest hole that has them.
func (s *space) take(n int) int {
	best := -1
	for i, h := range s.holes {
		if h.Len() >= n && (best < 0 || h.Len() < s.holes[best].Len()) {
			best = i
		}
	}
	if best < 0 {
		if len(s.holes) == 0 || s.holes[len(s.holes)-1].To != s.size {
			s.holes = append(s.holes, ir.Extent{From: s.size})
		}
		best = len(s.holes) - 1
		s.size = s.holes[best].From + n
		s.holes[best].To = s.size
	}
	offset := s.holes[best].From
	if s.holes[best].From += n; s.holes[best].Len() == 0 {
		s.holes = slices.Delete(s.holes, best, best+1)
	}
	return offset
}

func (s *space) give(e ir.Extent) {
	from, _ := slices.BinarySearchFunc(s.holes, e, func(a, b ir.Extent) int { return cmp.Compare(a.From, b.From) })
	to := from
	if to < len(s.holes) && s.holes[to].From == e.To {
		e.To = s.holes[to].To
		to++
	}
	if from > 0 && s.holes[from-1].To == e.From {
		from--
		e.From = s.holes[from].From
	}
	s.holes = slices.Replace(s.holes, from, to, e)
}
