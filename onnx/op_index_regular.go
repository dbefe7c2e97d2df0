package onnx

import (
	"slices"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// Exporters write slices, sliding windows and assignments to slices as gathers and scatters with constant indices. A
// kernel that reads indices has to assert, and so is never fused. Where the host knows the indices, and finds them
// regular and in range, this file does without them.

func isIndexArray(a *Array) bool {
	if a == nil || a.layout.Len() == 0 {
		return false
	}
	return a.layout.DType() == platform.Int64 || a.layout.DType() == platform.Int32
}

// A run is a dimension of an array of indices, along which each index is step more than the one before.
type run struct{ length, step int }

// runsOf describes indices by the first of them, and a run for each dimension that is longer than 1. It reports whether
// they are like that, rise, and are all from 0 to below limit.
func runsOf(indices Array, limit int) (first int, runs []run, ok bool) {
	all := indices.ints()
	if slices.Min(all) < 0 || slices.Max(all) >= limit {
		return 0, nil, false
	}
	distance := len(all)
	for _, length := range indices.layout.Shape() {
		distance /= length
		if length == 1 {
			continue
		}
		step := all[distance] - all[0]
		if step < 1 {
			return 0, nil, false
		}
		for i := range all {
			if i/distance%length > 0 && all[i] != all[i-distance]+step {
				return 0, nil, false
			}
		}
		runs = append(runs, run{length, step})
	}
	return all[0], runs, true
}

// takeRegular is [ops.Take] for indices that make a slice or sliding windows. For any others it returns nil.
func (c *call) takeRegular(x *tensor, axis int, indices *Array) *tensor {
	if !isIndexArray(indices) || axis < -rankOf(x) || axis >= rankOf(x) {
		return nil
	}
	axis = c.axis(axis, rankOf(x))
	first, runs, ok := runsOf(*indices, x.Dim(axis))
	if !ok {
		return nil
	}
	last := first
	for _, r := range runs {
		last += (r.length - 1) * r.step
	}
	s := c.s
	taken := s.View(x, platform.Slice(axis, first, last+1))
	switch {
	case len(runs) == 0:
	case len(runs) == 1:
		taken = s.View(taken, platform.Every(axis, runs[0].step))
	case len(runs) == 2 && runs[1].step == 1:
		taken = ops.SlidingWindows(s, taken, axis, runs[1].length, runs[0].step)
	case len(runs) == 2 && runs[0].step == 1:
		windows := ops.SlidingWindows(s, taken, axis, runs[0].length, runs[1].step)
		taken = s.View(windows, platform.Transpose(axis, axis+1))
	default:
		return nil
	}
	return ops.Reshape(s, taken, slices.Replace(x.Shape(), axis, axis+1, indices.layout.Shape()...)...)
}

// A span is the indices from one up to another.
type span struct{ from, to int }

// boxOf returns a span for each dimension of x that a ScatterND's tuples index, if they list all the places within
// those spans in row-major order, and the updates suit them. Otherwise it returns nil.
func boxOf(x *tensor, tuples *Array, updates *tensor) (box []span) {
	if !isIndexArray(tuples) || tuples.layout.Rank() == 0 || tuples.layout.Dim(-1) > rankOf(x) {
		return nil
	}
	depth, listed := tuples.layout.Dim(-1), tuples.layout.Shape()[:tuples.layout.Rank()-1]
	if updates.DType() != x.DType() || !slices.Equal(updates.Shape(), slices.Concat(listed, x.Shape()[depth:])) {
		return nil
	}
	all := tuples.ints()
	first, last := all[:depth], all[len(all)-depth:]
	for d := range depth {
		if first[d] < 0 || last[d] < first[d] || last[d] >= x.Dim(d) {
			return nil
		}
		box = append(box, span{first[d], last[d] + 1})
	}
	next := slices.Clone(first)
	finished := false
	for tuple := range slices.Chunk(all, depth) {
		if finished || !slices.Equal(tuple, next) {
			return nil
		}
		finished = !advance(next, box)
	}
	return box
}

// advance moves to the next place in a box, and reports whether there was one.
func advance(place []int, box []span) bool {
	for d := range slices.Backward(place) {
		place[d]++
		if place[d] < box[d].to {
			return true
		}
		place[d] = box[d].from
	}
	return false
}

// replaced returns x with the elements of updates in place of a box.
func (c *call) replaced(x *tensor, box []span, updates *tensor) *tensor {
	s := c.s
	// cuts[d] is x, cut to the box along the dimensions before d.
	cuts := []*tensor{x}
	for d, part := range box {
		cuts = append(cuts, s.View(cuts[d], platform.Slice(d, part.from, part.to)))
	}
	result := ops.Reshape(s, updates, cuts[len(box)].Shape()...)
	for d, part := range slices.Backward(box) {
		if part == (span{0, x.Dim(d)}) {
			continue
		}
		before := s.View(cuts[d], platform.Slice(d, 0, part.from))
		after := s.View(cuts[d], platform.Slice(d, part.to, x.Dim(d)))
		result = ops.Concat(s, d, before, result, after)
	}
	return result
}
