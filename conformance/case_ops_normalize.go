package conformance

import (
	"cmp"
	"math"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func normalizeTables() []opTable {
	return []opTable{{name: "softmax-forms", rows: softmaxForms}, {name: "norms", rows: normRows}}
}

// These allow for the rounding of the exponent, the error of exp, and a sum of positive terms.
var (
	softmaxTolerance    = ulps(16)
	logSoftmaxTolerance = tolerance{ulps: 16, floor: 1}
)

func softmaxForms() []opRow {
	// Without subtracting the largest, exp would overflow in the first row and give only zeros in the second.
	distant := array{[]int{4, 3}, []float64{
		1000, 1001, 999,
		-1000, -1001, -999,
		0, -500, math.Inf(-1),
		math.Inf(-1), math.Inf(-1), math.Inf(-1),
	}}
	return []opRow{
		softmaxRow(f32, aligned, oneWideLane),
		softmaxRow(f16, aligned, eightWideLanes),
		softmaxRow(f32, dense, twoWarpsOfLanes),
		softmaxRow(f32, dense, streamedTwice),
		softmaxRow(f32, dense, acrossSomeLanes),
		softmaxRow(bf16, dense, acrossStreamed),
		softmaxRow(f64, dense, aWarpOfLanes),
		softmaxOf(distant, f32, dense, 1),
		logSoftmaxOf(distant, f32, dense, 1),
		logSoftmaxOf(rowValues[float64](f32, manyLanes), f32, dense, -1),
		logSoftmaxOf(rowValues[float64](bf16, acrossOneLane), bf16, scattered, 1),
		logSoftmaxOf(rowValues[float64](f64, oneLane), f64, dense, 1),
	}
}

func softmaxRow(dtype platform.DType, how placement, r rowShape) opRow {
	return softmaxOf(rowValues[float64](dtype, r), dtype, how, r.dims[0])
}

func softmaxOf(x array, dtype platform.DType, how placement, dim int) opRow {
	want := func() outcome { return mapLanes(x, dim, x.dim(dim), softmax).within(softmaxTolerance, dtype) }
	return unaryRow("Softmax", bound(ops.Softmax, dim), x.as(dtype, how), want)
}

func logSoftmaxOf(x array, dtype platform.DType, how placement, dim int) opRow {
	want := func() outcome { return mapLanes(x, dim, x.dim(dim), logSoftmax).within(logSoftmaxTolerance, dtype) }
	return unaryRow("LogSoftmax", bound(ops.LogSoftmax, dim), x.as(dtype, how), want)
}

func normRows() []opRow {
	type dims = []int
	// With so little variance, epsilon decides the result.
	const faint = 1.0 / 256
	return []opRow{
		normCall{dtype: f32, shape: dims{11, 101}, weight: dims{101}, bias: dims{101}, specials: true}.layerNorm(-1),
		normCall{dtype: f32, how: scattered, shape: dims{3, 5, 7}, weight: dims{5, 7}, spread: faint}.layerNorm(1),
		normCall{dtype: f32, shape: dims{5, 259}, mean: 1000}.layerNorm(-1),
		normCall{dtype: f32, shape: dims{33001}, bias: dims{}, epsilon: 0.5}.layerNorm(0),
		normCall{dtype: f32, shape: dims{3, 0}}.layerNorm(1),
		normCall{dtype: f16, how: aligned, shape: dims{5, 768}, weight: dims{768}, bias: dims{768}}.layerNorm(-1),
		normCall{dtype: bf16, learnt: f32, shape: dims{37, 20}, weight: dims{20}, bias: dims{37, 1}}.layerNorm(-1),
		normCall{dtype: f64, how: columnMajor, shape: dims{37, 67}, weight: dims{67}}.layerNorm(-1),

		normCall{dtype: f32, shape: dims{11, 101}, weight: dims{101}, specials: true}.rmsNorm(-1),
		normCall{dtype: f32, how: scattered, shape: dims{3, 5, 7}, spread: faint}.rmsNorm(-2),
		normCall{dtype: bf16, how: aligned, shape: dims{3, 4096}, weight: dims{4096}, epsilon: 0.25}.rmsNorm(1),
		// The squares are too large for f16.
		normCall{dtype: f16, shape: dims{37, 13}, bias: dims{13}, spread: 1000}.rmsNorm(1),

		normCall{dtype: f32, shape: dims{3, 6, 5, 7}, weight: dims{6}, bias: dims{6}, specials: true}.groupNorm(3),
		normCall{dtype: f32, how: scattered, shape: dims{2, 5, 9}, spread: faint}.groupNorm(5),
		normCall{dtype: f16, learnt: f32, how: aligned, shape: dims{2, 8, 12, 12}, weight: dims{8}}.groupNorm(2),
		normCall{dtype: f64, shape: dims{5, 6}, bias: dims{6}, epsilon: 0.5}.groupNorm(1),

		normCall{dtype: f32, shape: dims{2, 5, 3, 7}, weight: dims{5}, bias: dims{5}, specials: true}.batchNorm(),
		normCall{dtype: f32, how: scattered, shape: dims{7, 5}, spread: faint}.batchNorm(),
		normCall{dtype: bf16, learnt: f32, shape: dims{2, 5, 9}, weight: dims{5}, epsilon: 0.5}.batchNorm(),
	}
}

// A normCall describes the operands of a normalization.
type normCall struct {
	// learnt is the type of all but x, if that is another.
	dtype, learnt platform.DType
	how           placement
	// These are shapes. A nil one leaves the operand out.
	shape, weight, bias []int
	// x lies within spread of mean. A zero spread means 4.
	mean, spread float64
	specials     bool
	epsilon      float64
}

func (c normCall) learntType() platform.DType { return cmp.Or(c.learnt, c.dtype) }

func (c normCall) effectiveEpsilon() float64 { return cmp.Or(c.epsilon, 1e-5) }

// row adds the weight and the bias to a normalization. standardize is the reference for the rest of it. The operands
// are x, the weight, the bias, and then the others.
func (c normCall) row(
	name string, op func(s *scope, in []*tensor, n ops.NormConfig) *tensor, standardize func(array) array,
	others ...operand,
) opRow {
	x := randomFloats(c.dtype, 1, cmp.Or(c.spread, 4), c.shape...)
	x = x.apply(func(v float64) float64 { return v + c.mean }).heldIn(c.dtype)
	if c.specials {
		x = x.withSpecials()
	}
	weight := optionalGrid[float64](c.learntType(), 2, c.weight)
	bias := optionalGrid[float64](c.learntType(), 3, c.bias)
	operands := []operand{x.as(c.dtype, c.how), weight.as(c.learntType(), c.how), bias.as(c.learntType(), c.how)}
	if name == "GroupNorm" || name == "BatchNorm" {
		weight = alongChannels(weight, x)
		bias = alongChannels(bias, x)
	}

	run := func(s *scope, in []*tensor) *tensor {
		return op(s, in, ops.NormConfig{Weight: in[1], Bias: in[2], Epsilon: c.epsilon})
	}
	tol := tolerance{ulps: 8, floor: max(4, c.mean/2)}
	want := func() outcome { return scaledAndShifted(standardize(x), weight, bias).within(tol, c.dtype) }
	return newRow(name, run, want, append(operands, others...)...)
}

func (c normCall) layerNorm(from int) opRow { return c.overLast("LayerNorm", from) }
func (c normCall) rmsNorm(from int) opRow   { return c.overLast("RMSNorm", from) }

func (c normCall) overLast(name string, from int) opRow {
	centre := name == "LayerNorm"
	normalize := lo.Ternary(centre, ops.LayerNorm, ops.RMSNorm)
	op := func(s *scope, in []*tensor, n ops.NormConfig) *tensor { return normalize(s, in[0], from, n) }
	return c.row(name, op, func(x array) array {
		return standardized(x, size(x.shape[x.axis(from):]), centre, c.effectiveEpsilon())
	})
}

func (c normCall) groupNorm(groups int) opRow {
	op := func(s *scope, in []*tensor, n ops.NormConfig) *tensor { return ops.GroupNorm(s, in[0], groups, n) }
	return c.row("GroupNorm", op, func(x array) array {
		return standardized(x, size(x.shape[1:])/groups, true, c.effectiveEpsilon())
	})
}

func (c normCall) batchNorm() opRow {
	dtype := c.learntType()
	mean := randomFloats(dtype, 4, cmp.Or(c.spread, 4), c.shape[1])
	variance := randomFloats(dtype, 5, cmp.Or(c.spread, 4), c.shape[1])
	variance = combined(variance, variance, times[float64]).heldIn(dtype)
	op := func(s *scope, in []*tensor, n ops.NormConfig) *tensor {
		return ops.BatchNorm(s, in[0], in[3], in[4], n)
	}
	standardize := func(x array) array {
		return tabulate(x.shape, func(i []int) float64 {
			return (x.at(i...) - mean.at(i[1])) / math.Sqrt(variance.at(i[1])+c.effectiveEpsilon())
		})
	}
	return c.row("BatchNorm", op, standardize, mean.as(dtype, c.how), variance.as(dtype, dense))
}
