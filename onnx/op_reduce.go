package onnx

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// A reduceFunc is one of package ops's reductions.
type reduceFunc = func(s *scope, x *tensor, dims ...int) *tensor

// An over applies a reduction over a node's axes, and keeps them with length 1.
type over func(reduce reduceFunc, x *tensor) *tensor

// A reduction is an operator of the Reduce family, in terms of that.
type reduction func(c *call, x *tensor, over over) *tensor

func reducingOperators() map[string]*operator {
	plain := func(reduce reduceFunc) reduction {
		return func(_ *call, x *tensor, over over) *tensor { return over(reduce, x) }
	}
	table := map[string]*operator{
		"ArgMax": {inputs: 1, build: argExtreme(ops.ArgMax)},
		"ArgMin": {inputs: 1, build: argExtreme(ops.ArgMin)},
		"CumSum": {inputs: 2, onHost: []int{1}, precision: widening, build: cumSum},
		"TopK":   {inputs: 1, optional: 1, moreOutputs: 1, onHost: []int{1}, build: topK},
	}
	for name, f := range map[string]reduction{
		"ReduceL1":        reduceL1,
		"ReduceL2":        reduceL2,
		"ReduceLogSum":    reduceLogSum,
		"ReduceLogSumExp": reduceLogSumExp,
		"ReduceMax":       plain(reduceMax),
		"ReduceMean":      plain(ops.ReduceMean),
		"ReduceMin":       plain(reduceMin),
		"ReduceProd":      plain(ops.ReduceProd),
		"ReduceSum":       plain(ops.ReduceSum),
		"ReduceSumSquare": reduceSumSquare,
	} {
		build := reducing(f, lo.Ternary(name == "ReduceSum", 13, 18))
		table[name] = &operator{inputs: 1, optional: 1, onHost: []int{1}, precision: widening, build: build}
	}
	return table
}

// reducing builds an operator whose axes are an input from the given opset on.
func reducing(f reduction, axesAreInput int) func(*attributes) compute {
	return func(a *attributes) compute {
		axesOf := a.intsFrom("axes", 1, axesAreInput)
		keep, noneMeansNone := a.flag("keepdims", true), a.flag("noop_with_empty_axes", false)
		return inFloat32(func(c *call, x *tensor) *tensor {
			axes := c.axes(axesOf(c), rankOf(x))
			if len(axes) == 0 && !noneMeansNone {
				axes = lo.Range(rankOf(x))
			}
			if len(axes) == 0 || c.failed() {
				return f(c, x, func(_ reduceFunc, x *tensor) *tensor { return x })
			}
			result := f(c, x, func(reduce reduceFunc, x *tensor) *tensor {
				return c.unsqueezed(reduce(c.s, x, axes...), axes)
			})
			if keep {
				return result
			}
			return c.s.View(result, platform.Squeeze(axes...))
		})
	}
}

func reduceMax(s *scope, x *tensor, dims ...int) *tensor {
	return extreme(s, ops.ReduceMax, -1, x, dims)
}

func reduceMin(s *scope, x *tensor, dims ...int) *tensor {
	return extreme(s, ops.ReduceMin, 1, x, dims)
}

// extreme gives the type's least or greatest value for no elements, by the sign.
func extreme(s *scope, reduce reduceFunc, sign int, x *tensor, dims []int) *tensor {
	if !slices.ContainsFunc(dims, func(d int) bool { return x.Dim(d) == 0 }) {
		return reduce(s, x, dims...)
	}
	limit := math.Inf(sign)
	if x.DType() == platform.Bool {
		limit = max(limit, 0)
	}
	return ops.Cast(s, ops.Full(s, platform.Float32, limit, lo.DropByIndex(x.Shape(), dims...)...), x.DType())
}

// asFloat returns integers as float64.
func (c *call) asFloat(x *tensor) *tensor {
	if x.DType().IsFloat() {
		return x
	}
	return c.as(x, platform.Float64)
}

func reduceL1(c *call, x *tensor, over over) *tensor { return over(ops.ReduceSum, ops.Abs(c.s, x)) }

func reduceSumSquare(c *call, x *tensor, over over) *tensor {
	return over(ops.ReduceSum, ops.Mul(c.s, x, x))
}

func reduceL2(c *call, x *tensor, over over) *tensor {
	return ops.Sqrt(c.s, reduceSumSquare(c, c.asFloat(x), over))
}

func reduceLogSum(c *call, x *tensor, over over) *tensor {
	return ops.Log(c.s, over(ops.ReduceSum, c.asFloat(x)))
}

func reduceLogSumExp(c *call, x *tensor, over over) *tensor {
	s := c.s
	x = c.asFloat(x)
	peak := over(reduceMax, x)
	peak = ops.Where(s, ops.IsInf(s, peak), c.like(x, 0), peak) // ∞ − ∞ would be NaN
	return ops.Add(s, reduceLogSum(c, ops.Exp(s, ops.Sub(s, x, peak)), over), peak)
}

func argExtreme(find func(*scope, *tensor, int) *tensor) func(*attributes) compute {
	return func(a *attributes) compute {
		axis, keep, last := a.int("axis", 0), a.flag("keepdims", true), a.flag("select_last_index", false)
		return func(c *call) *tensor {
			x := c.in[0]
			var index *tensor
			if last {
				fromEnd := find(c.s, ops.Flip(c.s, x, axis), axis)
				index = ops.AddScalar(c.s, ops.Neg(c.s, fromEnd), x.Dim(axis)-1)
			} else {
				index = find(c.s, x, axis)
			}
			if keep {
				return c.s.View(index, platform.Unsqueeze(axis))
			}
			return index
		}
	}
}

func cumSum(a *attributes) compute {
	exclusive, reverse := a.flag("exclusive", false), a.flag("reverse", false)
	return func(c *call) *tensor {
		x := c.in[0]
		axis := c.axis(c.int(1, 0), rankOf(x))
		if reverse {
			x = ops.Flip(c.s, x, axis)
		}
		if exclusive && x.Len() > 0 {
			later := make([]int, rankOf(x)-axis-1)
			x = ops.Pad(c.s, x, ops.PadConfig{Before: append([]int{1}, later...), After: append([]int{-1}, later...)})
		}
		x = ops.CumSum(c.s, x, axis)
		if reverse {
			return ops.Flip(c.s, x, axis)
		}
		return x
	}
}

func topK(a *attributes) compute {
	a.ignore("sorted") // they always are
	axis, k := a.int("axis", -1), -1
	if a.opset < 10 {
		a.require("k")
		k = a.int("k", 0)
	}
	find := lo.Ternary(a.flag("largest", true), ops.TopK, ops.BottomK)
	return func(c *call) *tensor {
		values, indices := find(c.s, c.in[0], c.int(1, k), axis)
		c.also(indices)
		return values
	}
}
