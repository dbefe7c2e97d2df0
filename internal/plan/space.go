package plan

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/platform/ir"
)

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
