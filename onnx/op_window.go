package onnx

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
)

func windowOperators() map[string]*operator {
	convolution := func(build func(*attributes) compute) *operator {
		return &operator{
			inputs: 2, optional: 1, precision: narrowing, weights: windowWeights, grows: true, build: build,
		}
	}
	return map[string]*operator{
		"AveragePool":       {inputs: 1, build: averagePool},
		"Conv":              convolution(conv),
		"ConvTranspose":     convolution(convTranspose),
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

// convolve runs a convolution in either direction, with its channels last if it is in 16 bits. summed is the weights'
// dimension of input channels.
func (c *call) convolve(
	op func(s *scope, x, weight, bias *tensor, cfg ops.ConvConfig) *tensor, summed int, cfg ops.ConvConfig,
) *tensor {
	s, x, weight, bias := c.s, c.in[0], c.in[1], c.optional(2)
	if !is16Bit(x.DType()) || rankOf(x) < 3 || rankOf(weight) < 3 {
		return op(s, x, weight, bias, cfg)
	}
	// A kernel reads eight channels at once if they are adjacent. With any other number, a copy would gain nothing.
	const together = 8
	x = moveDim(s, x, 1, -1)
	if x.Dim(-1)%together == 0 && x.Layout().Stride(-1) > 1 {
		x = ops.Cast(s, x, x.DType())
	}
	cfg.ChannelsLast = true
	return moveDim(s, op(s, x, moveDim(s, weight, summed, -1), bias, cfg), -1, 1)
}

func conv(a *attributes) compute {
	const summed = 1
	a.node.summed = summed
	w, groups := readWindow(a), a.int("group", 1)
	return func(c *call) *tensor {
		cfg := ops.ConvConfig{Stride: w.strides, Dilation: w.dilations, Groups: groups}
		cfg.Padding, cfg.PaddingAfter = w.padding(c.in[0], lo.Drop(c.in[1].Shape(), 2))
		return c.convolve(ops.Conv, summed, cfg)
	}
}

func convTranspose(a *attributes) compute {
	const summed = 0
	a.node.summed = summed
	w, groups := readWindow(a), a.int("group", 1)
	extra, outputShape := a.ints("output_padding"), a.ints("output_shape")
	return func(c *call) *tensor {
		x, size := c.in[0], lo.Drop(c.in[1].Shape(), 2)
		cfg := ops.ConvConfig{Stride: w.strides, Dilation: w.dilations, Groups: groups, OutputPadding: extra}
		if len(outputShape) == 0 && w.auto < padMoreAfter {
			cfg.Padding, cfg.PaddingAfter = w.padding(x, size)
			return c.convolve(ops.ConvTranspose, summed, cfg)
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
		return c.convolve(ops.ConvTranspose, summed, cfg)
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
		cfg.ChannelsLast = is16Bit(c.in[0].DType()) && hasChannelsLast(c.in[0])
		if cfg.ChannelsLast {
			return moveDim(c.s, pool(c.s, moveDim(c.s, c.in[0], 1, -1), cfg), -1, 1)
		}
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
