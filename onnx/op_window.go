package onnx

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
)

func windowOperators() map[string]*operator {
	return map[string]*operator{
		"AveragePool":       {inputs: 1, build: averagePool},
		"Conv":              {inputs: 2, optional: 1, precision: narrowing, grows: true, build: conv},
		"ConvTranspose":     {inputs: 2, optional: 1, precision: narrowing, grows: true, build: convTranspose},
		"GlobalAveragePool": {inputs: 1, build: always(globalPool(ops.ReduceMean))},
		"GlobalMaxPool":     {inputs: 1, build: always(globalPool(ops.ReduceMax))},
		"MaxPool":           {inputs: 1, moreOutputs: 1, build: maxPool},
	}
}

// An autoPad says who chooses the padding. With the two that keep the size, an odd element goes after or before.
type autoPad int

const (
	padAsGiven autoPad = iota
	padNone
	padMoreAfter
	padMoreBefore
)

// windowAttributes are those that convolutions and poolings share.
type windowAttributes struct {
	size, strides, dilations, pads []int
	auto                           autoPad
}

func readWindow(a *attributes) windowAttributes {
	w := windowAttributes{
		size: a.ints("kernel_shape"), strides: a.ints("strides"), dilations: a.ints("dilations"), pads: a.ints("pads"),
		auto: choice(a, "auto_pad", "NOTSET", map[string]autoPad{
			"NOTSET": padAsGiven, "": padAsGiven, "VALID": padNone,
			"SAME_UPPER": padMoreAfter, "SAME_LOWER": padMoreBefore,
		}),
	}
	if len(w.size) > 3 {
		a.refuse("over three spatial dimensions")
	}
	if slices.ContainsFunc(w.strides, func(stride int) bool { return stride < 1 }) || len(w.pads)%2 != 0 {
		a.fail("a stride is not positive, or the pads are not in pairs")
	}
	return w
}

// stride and reach are those of one spatial dimension. The second is the distance that a window of that size spans.
func (w windowAttributes) stride(d int) int { return lo.NthOr(w.strides, d, 1) }

func (w windowAttributes) reach(d, size int) int { return (size-1)*lo.NthOr(w.dilations, d, 1) + 1 }

// padding returns what to add at each end of x, for a window of that size.
func (w windowAttributes) padding(x *tensor, size []int) (before, after []int) {
	if w.auto == padAsGiven {
		return w.pads[:len(w.pads)/2], w.pads[len(w.pads)/2:]
	}
	for d := 0; d < len(size) && w.auto != padNone; d++ {
		length, stride := x.Dim(2+d), w.stride(d)
		places := (length + stride - 1) / stride
		first, second := w.halves(max((places-1)*stride+w.reach(d, size[d])-length, 0))
		before, after = append(before, first), append(after, second)
	}
	return before, after
}

func (w windowAttributes) halves(total int) (before, after int) {
	if w.auto == padMoreAfter {
		return total / 2, total - total/2
	}
	return total - total/2, total / 2
}

func conv(a *attributes) compute {
	w, groups := readWindow(a), a.int("group", 1)
	return func(c *call) *tensor {
		cfg := ops.ConvConfig{Stride: w.strides, Dilation: w.dilations, Groups: groups}
		cfg.Padding, cfg.PaddingAfter = w.padding(c.in[0], lo.Drop(c.in[1].Shape(), 2))
		return ops.Conv(c.s, c.in[0], c.in[1], c.optional(2), cfg)
	}
}

func convTranspose(a *attributes) compute {
	w, groups := readWindow(a), a.int("group", 1)
	extra, outputShape := a.ints("output_padding"), a.ints("output_shape")
	return func(c *call) *tensor {
		x, size := c.in[0], lo.Drop(c.in[1].Shape(), 2)
		cfg := ops.ConvConfig{Stride: w.strides, Dilation: w.dilations, Groups: groups, OutputPadding: extra}
		if len(outputShape) == 0 && w.auto < padMoreAfter {
			cfg.Padding, cfg.PaddingAfter = w.padding(x, size)
			return ops.ConvTranspose(c.s, x, c.in[1], c.optional(2), cfg)
		}
		// The result's size is given. The padding is what must go to leave that, and any shortfall is added at the end.
		cfg.OutputPadding = nil
		for d := range size {
			wanted := x.Dim(2+d) * w.stride(d)
			if len(outputShape) > 0 {
				wanted = lo.NthOr(outputShape, d-len(size), 0)
			}
			added := lo.NthOr(extra, d, 0)
			surplus := (x.Dim(2+d)-1)*w.stride(d) + w.reach(d, size[d]) + added - wanted
			before, after := w.halves(max(surplus, 0))
			cfg.Padding = append(cfg.Padding, before)
			cfg.PaddingAfter = append(cfg.PaddingAfter, after)
			cfg.OutputPadding = append(cfg.OutputPadding, added+max(-surplus, 0))
		}
		return ops.ConvTranspose(c.s, x, c.in[1], c.optional(2), cfg)
	}
}

func pooling(a *attributes, pool func(*scope, *tensor, ops.PoolConfig) *tensor, countPadding bool) compute {
	a.require("kernel_shape")
	w, ceil := readWindow(a), a.flag("ceil_mode", false)
	return func(c *call) *tensor {
		cfg := ops.PoolConfig{
			Size: w.size, Stride: w.strides, Dilation: w.dilations, Ceil: ceil, CountPadding: countPadding,
		}
		if len(cfg.Stride) == 0 {
			cfg.Stride = []int{1}
		}
		cfg.Padding, cfg.PaddingAfter = w.padding(c.in[0], w.size)
		return pool(c.s, c.in[0], cfg)
	}
}

func averagePool(a *attributes) compute {
	return pooling(a, ops.AvgPool, a.flag("count_include_pad", false))
}

func maxPool(a *attributes) compute {
	a.ignore("storage_order") // it is that of the indices
	if a.hasOutput(1) {
		a.refuse("the output Indices")
	}
	return pooling(a, ops.MaxPool, false)
}

func globalPool(reduce reduceFunc) compute {
	return func(c *call) *tensor {
		x := c.in[0]
		if rankOf(x) < 3 {
			return c.fail("it takes batch × channels × spatial dimensions")
		}
		axes := lo.RangeFrom(2, rankOf(x)-2)
		return c.unsqueezed(reduce(c.s, x, axes...), axes)
	}
}
