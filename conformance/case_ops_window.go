package conformance

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func windowTables() []opTable {
	return []opTable{
		{name: "conv", rows: convRows},
		{name: "conv-transpose", rows: convTransposeRows},
		{name: "pool", rows: poolRows},
		{name: "channels-last", rows: channelsLastRows},
		{name: "resize", rows: resizeRows},
	}
}

// ints keeps the tables short.
func ints(list ...int) []int { return list }

// farApart is a stride and a padding that make a kernel index in 64 bits, as it otherwise does only for a huge tensor.
var farApart = ints(1 << 30)

// A convCall describes the operands of a convolution.
type convCall struct {
	dtype     platform.DType
	how       placement
	x, weight []int
	// unbiased leaves out the bias, and finite the NaN and the infinities in x.
	unbiased, finite bool
}

// A convolution with fewer than four outputs in a group is a reduction. The others are tiled like any product.
func convRows() []opRow {
	type config = ops.ConvConfig
	uneven := config{Stride: ints(2, 1), Dilation: ints(1, 2), Padding: ints(1, 0), PaddingAfter: ints(0, 3)}
	return []opRow{
		convCall{dtype: f32, x: ints(2, 3, 41), weight: ints(67, 3, 5)}.forward(config{Padding: ints(2)}),
		convCall{dtype: f32, how: scattered, x: ints(2, 15, 9, 7), weight: ints(17, 15, 3, 3)}.forward(uneven),
		convCall{dtype: f32, x: ints(1, 4, 5, 6, 7), weight: ints(10, 2, 2, 3, 2), unbiased: true}.
			forward(config{Stride: ints(1, 2, 3), Padding: ints(1), Groups: 2}),
		convCall{dtype: f16, how: aligned, x: ints(2, 8, 8, 16), weight: ints(8, 8, 3, 3)}.
			forward(config{Padding: ints(1)}),
		convCall{dtype: bf16, how: aligned, x: ints(2, 16, 5, 8), weight: ints(24, 16, 1, 1)}.forward(config{}),
		convCall{dtype: bf16, x: ints(3, 6, 23), weight: ints(15, 2, 4)}.
			forward(config{Stride: ints(3), Dilation: ints(2), Groups: 3}),
		convCall{dtype: f32, x: ints(5, 3, 4, 3), weight: ints(5, 3, 2, 3)}.
			forward(config{Stride: farApart, Padding: farApart}),

		convCall{dtype: f32, x: ints(2, 5, 9, 11), weight: ints(5, 1, 3, 3)}.
			forward(config{Padding: ints(1), Groups: 5}),
		convCall{dtype: f16, how: aligned, x: ints(1, 4, 24), weight: ints(8, 1, 4), unbiased: true}.
			forward(config{Padding: ints(3), PaddingAfter: ints(0), Groups: 4}),
		convCall{dtype: f64, x: ints(2, 3, 9, 7), weight: ints(5, 3, 3, 2)}.forward(uneven),
		convCall{dtype: f32, x: ints(0, 3, 9), weight: ints(5, 3, 3)}.forward(config{}),
		convCall{dtype: f32, x: ints(2, 0, 9), weight: ints(5, 0, 3)}.forward(config{}),
	}
}

// x is finite unless the window is whole strides with no dilation. The kernel fills any other window up with zeros, so
// a NaN or an infinity reaches further than it does in the reference.
func convTransposeRows() []opRow {
	type config = ops.ConvConfig
	uneven := config{
		Stride: ints(3, 2), Dilation: ints(2, 1),
		Padding: ints(4, 1), PaddingAfter: ints(0, 2), OutputPadding: ints(2, 1),
	}
	return []opRow{
		convCall{dtype: f32, x: ints(2, 3, 37), weight: ints(3, 35, 4)}.
			transposed(config{Stride: ints(2), Padding: ints(1)}),
		convCall{dtype: f32, how: scattered, x: ints(2, 9, 5, 7), weight: ints(9, 5, 3, 3), finite: true}.
			transposed(uneven),
		convCall{dtype: f32, x: ints(1, 4, 3, 4, 5), weight: ints(4, 3, 2, 3, 1), finite: true, unbiased: true}.
			transposed(config{Stride: ints(1, 2, 3), Padding: ints(0, 1, 0), Groups: 2}),
		convCall{dtype: f16, how: aligned, x: ints(2, 16, 4, 8), weight: ints(16, 8, 2, 2)}.
			transposed(config{Stride: ints(2)}),
		convCall{dtype: bf16, x: ints(3, 6, 11), weight: ints(6, 5, 3), finite: true}.
			transposed(config{Dilation: ints(3), Padding: ints(2), Groups: 3}),

		convCall{dtype: f32, x: ints(2, 5, 4, 7), weight: ints(5, 1, 3, 3)}.
			transposed(config{Padding: ints(1), Groups: 5}),
		convCall{dtype: f64, x: ints(2, 3, 4, 5), weight: ints(3, 2, 2, 3), finite: true}.transposed(uneven),
		convCall{dtype: f32, x: ints(0, 3, 9), weight: ints(3, 5, 3)}.transposed(config{}),
	}
}

// The shapes here have their channels first, as the references take them. The rows move them for the operation.
func channelsLastRows() []opRow {
	type config = ops.ConvConfig
	last := func(cfg config) config {
		cfg.ChannelsLast = true
		return cfg
	}
	padded := last(config{Padding: ints(1)})
	uneven := last(config{Stride: ints(2, 3), Dilation: ints(1, 2), Padding: ints(1, 0), PaddingAfter: ints(0, 3)})
	pool := ops.PoolConfig{Size: ints(3), Stride: ints(2), Padding: ints(1), Ceil: true, ChannelsLast: true}
	return []opRow{
		convCall{dtype: f16, how: aligned, x: ints(2, 16, 7, 9), weight: ints(24, 16, 3, 3)}.forward(padded),
		convCall{dtype: bf16, how: aligned, x: ints(2, 40, 5, 7), weight: ints(72, 40, 1, 1)}.forward(last(config{})),
		convCall{dtype: f16, how: aligned, x: ints(1, 32, 70), weight: ints(16, 16, 7), unbiased: true}.
			forward(last(config{Dilation: ints(3), Padding: ints(9), Groups: 2})),
		convCall{dtype: f16, x: ints(2, 3, 9, 11), weight: ints(13, 3, 3, 2)}.forward(uneven),
		convCall{dtype: f32, how: scattered, x: ints(1, 5, 4, 3, 5), weight: ints(7, 5, 2, 3, 2)}.forward(padded),
		convCall{dtype: f16, how: aligned, x: ints(2, 16, 5, 6), weight: ints(16, 1, 3, 3)}.
			forward(last(config{Padding: ints(1), Groups: 16})),
		convCall{dtype: bf16, how: aligned, x: ints(2, 16, 21), weight: ints(1, 16, 7)}.forward(padded),
		convCall{dtype: f16, x: ints(0, 3, 9), weight: ints(5, 3, 3)}.forward(padded),

		// The first three have padding of half a stride.
		convCall{dtype: f16, how: aligned, x: ints(2, 16, 19), weight: ints(16, 24, 8)}.
			transposed(last(config{Stride: ints(4), Padding: ints(2)})),
		convCall{dtype: bf16, how: aligned, x: ints(2, 16, 4, 5), weight: ints(16, 8, 3, 3), finite: true}.
			transposed(last(config{Stride: ints(2), Padding: ints(1), OutputPadding: ints(1, 0), Groups: 2})),
		convCall{dtype: f32, x: ints(2, 5, 7), weight: ints(5, 1, 4), finite: true}.
			transposed(last(config{Stride: ints(2), Dilation: ints(3), Padding: ints(3), Groups: 5})),
		convCall{dtype: f16, how: scattered, x: ints(2, 9, 5, 4), weight: ints(9, 5, 3, 3), finite: true}.
			transposed(uneven),
		convCall{dtype: f16, x: ints(2, 10, 3, 2, 3), weight: ints(10, 5, 4, 4, 4), unbiased: true}.
			transposed(last(config{Stride: ints(2), Padding: ints(1), Groups: 2})),

		maxPoolRow[float64](f16, aligned, pool, 2, 16, 6, 5),
		maxPoolRow[int64](i8, scattered, pool, 2, 3, 11),
		avgPoolRow(bf16, aligned, pool, 2, 8, 6, 5),
		avgPoolRow(f32, dense, pool, 1, 5, 3, 4, 5),
	}
}

func (c convCall) forward(cfg ops.ConvConfig) opRow {
	return c.row("Conv", ops.Conv, convolved, cfg, 1, c.weight[0])
}

func (c convCall) transposed(cfg ops.ConvConfig) opRow {
	return c.row("ConvTranspose", ops.ConvTranspose, convolvedTransposed, cfg, 0, c.weight[1]*max(cfg.Groups, 1))
}

// row takes the weights' dimension of input channels, and the number of output channels.
func (c convCall) row(
	name string,
	op func(s *scope, x, weight, bias *tensor, cfg ops.ConvConfig) *tensor,
	reference func(x, weight, bias array, cfg ops.ConvConfig) array,
	cfg ops.ConvConfig, inputDim, outputs int,
) opRow {
	x := randomGrid[float64](c.dtype, 1, c.x...)
	if !c.finite {
		x = x.withSpecials()
	}
	weight := randomGrid[float64](c.dtype, 2, c.weight...)
	bias := optionalGrid[float64](c.dtype, 3, lo.Ternary(c.unbiased, nil, ints(outputs)))
	run := func(s *scope, in []*tensor) *tensor { return op(s, in[0], in[1], in[2], cfg) }
	terms := size(c.weight)/outputs + 1
	want := func() outcome {
		return reference(x, weight, bias, cfg).lastIf(cfg.ChannelsLast, 1).within(productTolerance(terms), c.dtype)
	}
	return newRow(name, run, want, x.lastIf(cfg.ChannelsLast, 1).as(c.dtype, c.how),
		weight.lastIf(cfg.ChannelsLast, inputDim).as(c.dtype, c.how), bias.as(c.dtype, c.how))
}

func poolRows() []opRow {
	type config = ops.PoolConfig
	padded := config{Size: ints(3), Stride: ints(2), Padding: ints(1)}
	uneven := config{Size: ints(2, 3), Stride: ints(1, 2), Dilation: ints(2, 1), PaddingAfter: ints(1, 2)}
	// Along a dimension of 6 the last window runs past the padding. Along one of 5 it would start beyond the input.
	ceiled := config{Size: ints(3, 2), Stride: ints(2), Padding: ints(1), Ceil: true}
	sparse := config{Size: ints(3), Stride: farApart, Padding: farApart, CountPadding: true}
	counted := ceiled
	counted.CountPadding = true
	return []opRow{
		maxPoolRow[float64](f32, dense, padded, 2, 3, 9, 11),
		maxPoolRow[float64](f32, scattered, uneven, 2, 3, 7, 8),
		maxPoolRow[float64](f32, dense, ceiled, 2, 3, 6, 5),
		maxPoolRow[float64](f32, dense, config{Size: ints(4), Ceil: true}, 2, 3, 3),
		maxPoolRow[float64](f32, dense, padded, 0, 3, 9),
		maxPoolRow[float64](f16, aligned, config{Size: ints(2)}, 1, 2, 4, 5, 8),
		maxPoolRow[int64](i8, dense, padded, 2, 3, 41),
		maxPoolRow[uint64](u64, dense, padded, 2, 3, 9),

		avgPoolRow(f32, dense, padded, 2, 3, 9, 11),
		avgPoolRow(f32, dense, ceiled, 2, 3, 6, 5),
		avgPoolRow(f32, scattered, counted, 2, 3, 6, 5),
		avgPoolRow(bf16, aligned, config{Size: ints(8, 12), Stride: ints(4)}, 2, 3, 16, 20),
		avgPoolRow(f16, dense, config{Size: ints(2), Padding: ints(1), CountPadding: true}, 1, 2, 3, 4, 5),
		avgPoolRow(f32, dense, sparse, 2, 3, 4, 5),
		avgPoolRow(f64, dense, uneven, 2, 3, 7, 8),
	}
}

func maxPoolRow[T number](dtype platform.DType, how placement, cfg ops.PoolConfig, shape ...int) opRow {
	x := randomGrid[T](dtype, 1, shape...).withSpecials()
	op := func(s *scope, x *tensor) *tensor { return ops.MaxPool(s, x, cfg) }
	return unaryRow("MaxPool", op, x.lastIf(cfg.ChannelsLast, 1).as(dtype, how), func() outcome {
		largest := func(inside []T, _ int) T { return slices.Max(inside) }
		return pooled(x, cfg, largest).lastIf(cfg.ChannelsLast, 1).exactly(dtype)
	})
}

func avgPoolRow(dtype platform.DType, how placement, cfg ops.PoolConfig, shape ...int) opRow {
	x := randomGrid[float64](dtype, 1, shape...).withSpecials()
	op := func(s *scope, x *tensor) *tensor { return ops.AvgPool(s, x, cfg) }
	mean := func(inside []float64, padding int) float64 {
		return lo.Sum(inside) / float64(len(inside)+lo.Ternary(cfg.CountPadding, padding, 0))
	}
	return unaryRow("AvgPool", op, x.lastIf(cfg.ChannelsLast, 1).as(dtype, how), func() outcome {
		return pooled(x, cfg, mean).lastIf(cfg.ChannelsLast, 1).within(sumTolerance(1, 4), dtype)
	})
}

func resizeRows() []opRow {
	type config = ops.ResizeConfig
	const linearly, cubically = ops.ResizeLinear, ops.ResizeCubic
	// This runs past both ends of the input.
	wavy := func(dim, i int) float64 { return 3 + 6*math.Sin(float64(dim+i)) }
	return []opRow{
		resizeRow[float64](f32, dense, config{Size: ints(11, 4)}, 2, 3, 5, 7),
		resizeRow[float64](f32, dense, config{Size: ints(5, 7)}, 3, 5, 7),
		resizeRow[float64](f32, dense, config{Size: ints(0)}, 3, 5),
		resizeRow[int64](i64, scattered, config{Size: ints(13), AlignCorners: true}, 3, 5),
		resizeRow[uint64](u8, dense, config{Size: ints(9), Position: wavy}, 3, 9),

		resizeRow[float64](f32, scattered, config{Size: ints(11, 4), Mode: linearly}, 2, 3, 5, 7),
		resizeRow[float64](f32, dense, config{Size: ints(7, 1, 9), Mode: linearly, AlignCorners: true}, 2, 3, 4, 5),
		resizeRow[float64](f16, dense, config{Size: ints(5, 19), Mode: linearly, Position: wavy}, 2, 5, 7),

		resizeRow[float64](f32, dense, config{Size: ints(11, 4), Mode: cubically}, 2, 3, 5, 7),
		resizeRow[float64](bf16, scattered, config{Size: ints(9, 13), Mode: cubically, AlignCorners: true}, 2, 5, 1),
		resizeRow[float64](f64, dense, config{Size: ints(17), Mode: cubically}, 3, 5),
	}
}

func resizeRow[T number](dtype platform.DType, how placement, cfg ops.ResizeConfig, shape ...int) opRow {
	x := randomGrid[T](dtype, 1, shape...)
	tol := tolerance{ulps: 4, floor: 4}
	if cfg.Mode == ops.ResizeNearest {
		x = x.withSpecials()
		tol = correctlyRounded
	}
	op := func(s *scope, x *tensor) *tensor { return ops.Resize(s, x, cfg) }
	return unaryRow("Resize", op, x.as(dtype, how), func() outcome { return resized(x, cfg).within(tol, dtype) })
}
