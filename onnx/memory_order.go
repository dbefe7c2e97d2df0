package onnx

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
)

// A convolution in 16 bits keeps its channels last in memory, where tensor cores want them. Its result still has the
// model's shape, batch × channels × spatial dimensions, as a view. Any operator can read that. Those that usually come
// between convolutions also keep the order, so that no copy is needed and a graph can join them to the convolution.

// An ordering says how an operator can keep the channels last. It is zero for one that cannot.
type ordering uint8

const (
	// elementwise gives the same result whatever the order of the dimensions. The operands are broadcast.
	elementwise ordering = iota + 1
	// byAxis finds each of the model's dimensions with [call.placeOf].
	byAxis
)

func is16Bit(dtype platform.DType) bool {
	return dtype == platform.Float16 || dtype == platform.BFloat16
}

// hasChannelsLast reports whether a tensor's channels are adjacent in memory, and its places are not. It may be nil.
func hasChannelsLast(t *tensor) bool {
	layout := t.Layout()
	if layout.Dim(1) < 2 || layout.Stride(1) != 1 {
		return false
	}
	for d := 2; d < layout.Rank(); d++ {
		if layout.Dim(d) > 1 && layout.Stride(d) > 1 {
			return true
		}
	}
	return false
}

// moveDim returns a view of t in which one dimension has another place. A negative one counts from the end.
func moveDim(s *scope, t *tensor, from, to int) *tensor {
	rank := rankOf(t)
	if rank < 2 {
		return t
	}
	from = (from + rank) % rank
	others := slices.Delete(lo.Range(rank), from, from+1)
	return s.View(t, platform.Permute(slices.Insert(others, (to+rank)%rank, from)...))
}

// placeOf returns where one of the model's dimensions is in the call's first input.
func (c *call) placeOf(axis int) int {
	if !c.channelsLast {
		return axis
	}
	rank := rankOf(c.in[0])
	switch axis = c.axis(axis, rank); axis {
	case 0:
		return 0
	case 1:
		return rank - 1
	default:
		return axis - 1
	}
}

// inMemoryOrder has compute work on the call's inputs as they lie in memory, and gives its result the model's shape.
// narrow is the session's precision.
func (c *call) inMemoryOrder(kind ordering, narrow platform.DType, compute func() *tensor) *tensor {
	shape, ok := c.in[0].Shape(), kind == byAxis
	if kind == elementwise {
		shape, ok = commonShape(c.in)
	}
	if !ok {
		return compute()
	}
	repeats := kind == elementwise && c.dropRepeats(shape)
	c.channelsLast = slices.ContainsFunc(c.in, func(t *tensor) bool {
		return rankOf(t) == len(shape) && hasChannelsLast(t) && (narrow != 0 || is16Bit(t.DType()))
	})
	if c.channelsLast {
		c.moveChannelsLast(kind, len(shape))
	}

	result := compute()
	if c.failed() {
		return nil
	}
	if c.channelsLast {
		result = moveDim(c.s, result, -1, 1)
	}
	if repeats {
		result = c.s.View(result, platform.Broadcast(shape...))
	}
	return result
}

func (c *call) moveChannelsLast(kind ordering, rank int) {
	for i, t := range c.in {
		if kind == elementwise && rankOf(t) > 0 {
			t = c.unsqueezed(t, lo.Range(rank-rankOf(t)))
		}
		if rankOf(t) == rank {
			c.in[i] = moveDim(c.s, t, 1, -1)
		}
	}
}

// commonShape returns the shape that some tensors broadcast to, if there is one. Any of them may be nil.
func commonShape(tensors []*tensor) (shape []int, ok bool) {
	for _, t := range tensors {
		for len(shape) < rankOf(t) {
			shape = slices.Insert(shape, 0, 1)
		}
		for d := -rankOf(t); d < 0; d++ {
			length := &shape[len(shape)+d]
			if *length == 1 {
				*length = t.Dim(d)
			} else if t.Dim(d) != 1 && t.Dim(d) != *length {
				return nil, false
			}
		}
	}
	return shape, true
}

// dropRepeats keeps one index of each dimension along which no input varies, as after an Expand. It reports whether
// there was any.
func (c *call) dropRepeats(shape []int) (dropped bool) {
	for d := -len(shape); d < 0; d++ {
		varies := func(t *tensor) bool { return t.Dim(d) > 1 && t.Layout().Stride(d) != 0 }
		if shape[len(shape)+d] < 2 || slices.ContainsFunc(c.in, varies) {
			continue
		}
		dropped = true
		for i, t := range c.in {
			if t.Dim(d) > 1 {
				c.in[i] = c.s.View(t, platform.Slice(d, 0, 1))
			}
		}
	}
	return dropped
}
