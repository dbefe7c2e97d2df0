package onnx

import (
	"bytes"
	"slices"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// A small array that the host works out for a call, such as a sequence's positions, would be copied to the device by
// every replay. Most are regular, and then need no copy.

// stepOf reports whether an array's elements are evenly spaced integers, or all the same, and if so how far apart.
func stepOf(a Array) (step int, ok bool) {
	dtype := a.layout.DType()
	if a.layout.Len() == 0 || a.layout.Len() > smallArray {
		return 0, false
	}
	if bytes.HasPrefix(a.data, a.data[dtype.Size():]) {
		return 0, true
	}
	if dtype != platform.Int64 && dtype != platform.Int32 {
		return 0, false
	}
	ints := a.ints()
	step = ints[1] - ints[0]
	for i, n := range ints {
		if n != ints[0]+i*step || n != int(int32(n)) {
			return 0, false
		}
	}
	return step, true
}

// generated returns a regular array as the result of a kernel, which a graph can join to its readers. For any other
// array it returns nil.
func generated(s *scope, a Array) *tensor {
	step, ok := stepOf(a)
	dtype, shape := a.layout.DType(), a.layout.Shape()
	switch {
	case !ok:
		return nil
	case step != 0:
		return s.View(ops.Range(s, dtype, a.ints()[0], step, a.layout.Len()), platform.Reshape(shape...))
	case dtype.IsFloat():
		return ops.Full(s, dtype, a.arg().LoadFloat64(0), shape...)
	case dtype == platform.Uint64:
		return ops.Full(s, dtype, uint64(a.arg().LoadInt(0)), shape...)
	default:
		return ops.Full(s, dtype, a.arg().LoadInt(0), shape...)
	}
}

// noteExpanded keeps what the host knows of the result of an Expand: all of it if it is small, and otherwise the array
// that it repeats.
func (w *walk) noteExpanded(n *node, inputs []value, result *value) error {
	if !inputs[0].isSmall() {
		return nil
	}
	if result.tensor.Len() > smallArray {
		result.repeats = inputs[0].array
		return nil
	}
	outputs, err := w.runOnHost(n, inputs)
	if err == nil {
		result.array = outputs[0].array
	}
	return err
}

// viewingRegularIndices returns Gather, but with a view for its result where the indices allow. A kernel that checks
// indices is joined to no other.
func viewingRegularIndices(gather operator) *operator {
	build := gather.build
	gather.build = func(a *attributes) compute {
		peek := attributes{node: a.node, unread: map[string]boundAttribute{}}
		if a.has("axis") {
			peek.unread["axis"] = a.unread["axis"]
		}
		axis := peek.int("axis", 0)
		plain := build(a)
		return func(c *call) *tensor {
			if view := c.gatheredAsView(axis); view != nil {
				return view
			}
			return plain(c)
		}
	}
	return &gather
}

// gatheredAsView returns nil unless the host knows that the indices are in range, and rise evenly or are all the same.
func (c *call) gatheredAsView(axis int) *tensor {
	x, indices := c.in[0], c.known(1)
	if indices == nil {
		indices = c.values[1].repeats
	}
	areIndices := c.values[1].dtype == platform.Int64 || c.values[1].dtype == platform.Int32
	if indices == nil || !areIndices || axis < -rankOf(x) || axis >= rankOf(x) {
		return nil
	}
	step, ok := stepOf(*indices)
	if !ok || step < 0 {
		return nil
	}
	axis = c.axis(axis, rankOf(x))
	first := indices.ints()[0]
	last := first + step*(indices.layout.Len()-1)
	if first < 0 || last >= x.Dim(axis) {
		return nil
	}

	wanted := c.values[1].shape()
	distinct := slices.Repeat([]int{1}, len(wanted))
	if step > 0 {
		copy(distinct[len(wanted)-indices.layout.Rank():], indices.layout.Shape())
	}
	before, after := x.Shape()[:axis], x.Shape()[axis+1:]
	return c.s.View(x, platform.Slice(axis, first, last+1), platform.Every(axis, max(step, 1)),
		platform.Reshape(slices.Concat(before, distinct, after)...),
		platform.Broadcast(slices.Concat(before, wanted, after)...))
}
