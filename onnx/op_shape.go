package onnx

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// These operators ask about shapes, change them, or make tensors from them.
func shapeOperators() map[string]*operator {
	second := []int{1}
	return map[string]*operator{
		"ConstantOfShape": {inputs: 1, onHost: []int{0}, grows: true, build: constantOfShape},
		"Expand":          {inputs: 2, onHost: second, grows: true, build: always(expand)},
		"Flatten":         {inputs: 1, build: flatten},
		"Range":           {inputs: 3, onHost: []int{0, 1, 2}, grows: true, build: rangeOf},
		"Reshape":         {inputs: 2, onHost: second, build: reshape},
		"Shape":           {inputs: 1, layoutOnly: []int{0}, build: shapeOf},
		"Size":            {inputs: 1, layoutOnly: []int{0}, build: always(sizeOf)},
		"Squeeze":         {inputs: 1, optional: 1, onHost: second, build: squeeze},
		"Transpose":       {inputs: 1, build: transpose},
		"Unsqueeze":       {inputs: 1, optional: 1, onHost: second, build: unsqueeze},
	}
}

func shapeOf(a *attributes) compute {
	start, end := a.int("start", 0), a.int("end", math.MaxInt)
	return func(c *call) *tensor {
		shape := c.values[0].shape()
		from, to := clampIndex(start, len(shape), 0, len(shape)), clampIndex(end, len(shape), 0, len(shape))
		c.array = new(intArray(shape[from:max(from, to)]))
		return nil
	}
}

// clampIndex counts a negative index from the end, and then keeps it within bounds.
func clampIndex(i, length, least, most int) int {
	if i < 0 {
		i += length
	}
	return max(min(i, most), least)
}

func sizeOf(c *call) *tensor {
	c.array = new(Scalar(int64(product(c.values[0].shape()))))
	return nil
}

func reshape(a *attributes) compute {
	allowZero := a.flag("allowzero", false)
	return func(c *call) *tensor {
		given, shape := c.values[0].shape(), c.ints(1)
		for d, length := range shape {
			if length == 0 && !allowZero {
				if d >= len(given) {
					return c.fail("there is no dimension %d for the shape's 0 to copy", d)
				}
				shape[d] = given[d]
			}
		}
		return ops.Reshape(c.s, c.in[0], shape...)
	}
}

func flatten(a *attributes) compute {
	axis := a.int("axis", 1)
	return func(c *call) *tensor {
		x := c.in[0]
		if axis == rankOf(x) {
			return c.matrix(x, axis)
		}
		return c.matrix(x, c.axis(axis, rankOf(x)))
	}
}

// matrix joins the dimensions before an axis, and the rest.
func (c *call) matrix(x *tensor, axis int) *tensor {
	return ops.Reshape(c.s, x, product(x.Shape()[:axis]), product(x.Shape()[axis:]))
}

func squeeze(a *attributes) compute {
	axes := a.intsFrom("axes", 1, 13)
	return func(c *call) *tensor { return c.s.View(c.in[0], platform.Squeeze(axes(c)...)) }
}

func unsqueeze(a *attributes) compute {
	given := a.intsFrom("axes", 1, 13)
	return func(c *call) *tensor {
		axes := given(c)
		if len(axes) > kernel.MaxRank {
			return c.fail("a tensor can have %d dimensions", kernel.MaxRank)
		}
		return c.unsqueezed(c.in[0], c.axes(axes, rankOf(c.in[0])+len(axes)))
	}
}

// unsqueezed inserts dimensions of length 1, at those places of the result.
func (c *call) unsqueezed(x *tensor, axes []int) *tensor {
	var views []platform.View
	for _, axis := range slices.Sorted(slices.Values(axes)) {
		views = append(views, platform.Unsqueeze(axis))
	}
	return c.s.View(x, views...)
}

func transpose(a *attributes) compute {
	given := a.ints("perm")
	a.node.permutation = given
	return func(c *call) *tensor {
		order := given
		if order == nil {
			order = lo.Range(rankOf(c.in[0]))
			slices.Reverse(order)
		}
		return c.s.View(c.in[0], platform.Permute(order...))
	}
}

// expand broadcasts both ways: the shape may have 1 where x is longer.
func expand(c *call) *tensor {
	x, shape := c.in[0], c.ints(1)
	shape = slices.Concat(slices.Repeat([]int{1}, max(rankOf(x)-len(shape), 0)), shape)
	for d := -rankOf(x); d < 0; d++ {
		if shape[len(shape)+d] == 1 {
			shape[len(shape)+d] = x.Dim(d)
		}
	}
	return c.s.View(x, platform.Broadcast(shape...))
}

func constantOfShape(a *attributes) compute {
	element := Scalar(float32(0))
	switch t := a.tensor("value"); {
	case t == nil:
	case t.lacking != "":
		a.refuse("%s", t.lacking)
	case t.external != nil || t.layout.Len() != 1:
		a.fail("its value must have one element, within the file")
	default:
		element = newArray(t.layout.DType(), nil, t.data)
	}
	return func(c *call) *tensor { return c.s.View(c.constant(element), platform.Broadcast(c.ints(0)...)) }
}

func rangeOf(a *attributes) compute {
	a.ignore("stash_type") // floats are worked out in float64
	return func(c *call) *tensor {
		dtype := c.values[0].dtype
		start, limit, step := c.int(0, 0), c.int(1, 0), c.int(2, 1)
		if c.failed() {
			return nil
		}
		from, by := c.floats(0)[0], c.floats(2)[0]
		count := math.Ceil((c.floats(1)[0] - from) / by)
		if !dtype.IsFloat() {
			count = math.Ceil(float64(limit-start) / by)
		}
		if by == 0 || math.IsNaN(count) || count > kernel.MaxBytes {
			return c.fail("there is no range from %v to %v by %v", from, c.floats(1)[0], by)
		}
		if dtype.IsFloat() {
			return ops.Range(c.s, dtype, from, by, int(max(count, 0)))
		}
		return ops.Range(c.s, dtype, start, step, int(max(count, 0)))
	}
}
