package ops

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// A reducer combines elements, in the type that sumType gives.
type reducer struct {
	class   typeClass
	combine *codegen.Function
	// neutral returns the value that changes no result.
	neutral func(p *program, dtype platform.DType) value
	// needsElements says that there is no result for none. averages divides the result by their number.
	needsElements, averages bool
}

var (
	summing     = reducer{class: numbers, combine: codegen.Add, neutral: constant(0)}
	averaging   = reducer{class: numbers, combine: codegen.Add, neutral: constant(0), averages: true}
	multiplying = reducer{class: numbers, combine: codegen.Mul, neutral: constant(1)}
	maximizing  = reducer{class: ordered, combine: codegen.Max, neutral: extreme(-1), needsElements: true}
	minimizing  = reducer{class: ordered, combine: codegen.Min, neutral: extreme(1), needsElements: true}
)

func constant(number float64) func(*program, platform.DType) value {
	return func(p *program, dtype platform.DType) value { return p.Constant(dtype, number) }
}

func extreme(sign int) func(*program, platform.DType) value {
	return func(p *program, dtype platform.DType) value { return p.extreme(dtype, sign) }
}

// ReduceSum adds x up over the given dimensions, or over all if none is given. The result lacks them, and
// [platform.Unsqueeze] puts one back.
func ReduceSum(s *platform.Scope, x *platform.Tensor, dims ...int) *platform.Tensor {
	return begin(s, "ReduceSum").reduce(summing, x, dims...)
}

// ReduceMean is [ReduceSum] divided by the number of terms, as [Div] would divide it. Integers are summed in 64 bits.
func ReduceMean(s *platform.Scope, x *platform.Tensor, dims ...int) *platform.Tensor {
	return begin(s, "ReduceMean").reduce(averaging, x, dims...)
}

// ReduceProd is like [ReduceSum], but multiplies.
func ReduceProd(s *platform.Scope, x *platform.Tensor, dims ...int) *platform.Tensor {
	return begin(s, "ReduceProd").reduce(multiplying, x, dims...)
}

// ReduceMax is like [ReduceSum], but gives the largest value, or NaN if there is one. Of bools it says whether any is
// true. The dimensions must not be empty.
func ReduceMax(s *platform.Scope, x *platform.Tensor, dims ...int) *platform.Tensor {
	return begin(s, "ReduceMax").reduce(maximizing, x, dims...)
}

// ReduceMin is like [ReduceMax], but gives the smallest value. Of bools it says whether all are true.
func ReduceMin(s *platform.Scope, x *platform.Tensor, dims ...int) *platform.Tensor {
	return begin(s, "ReduceMin").reduce(minimizing, x, dims...)
}

// Sum is [ReduceSum] along one dimension, which the result lacks. Unlike that, it needs no compiler.
func Sum(s *platform.Scope, x *platform.Tensor, dim int) *platform.Tensor {
	o := begin(s, "Sum")
	if o.lacksCompilerFor(x) {
		return o.reduceWithoutCompiler(sumKernel, x, dim)
	}
	return o.reduce(summing, x, dim)
}

// Max is [ReduceMax] along one dimension: the largest value, or NaN if there is one. It needs no compiler.
func Max(s *platform.Scope, x *platform.Tensor, dim int) *platform.Tensor {
	o := begin(s, "Max")
	if o.lacksCompilerFor(x) {
		return o.reduceWithoutCompiler(maxKernel, x, dim)
	}
	return o.reduce(maximizing, x, dim)
}

// ArgMax returns, as i64, the first index along a dimension that holds [Max].
func ArgMax(s *platform.Scope, x *platform.Tensor, dim int) *platform.Tensor {
	o := begin(s, "ArgMax")
	if o.lacksCompilerFor(x) {
		return o.reduceWithoutCompiler(argMaxKernel, x, dim)
	}
	return o.locate(maximizing, x, dim)
}

// ArgMin returns, as i64, the first index along a dimension that holds the smallest value, or a NaN if there is one.
func ArgMin(s *platform.Scope, x *platform.Tensor, dim int) *platform.Tensor {
	return begin(s, "ArgMin").locate(minimizing, x, dim)
}

// takeReduced checks a reduction's operand, and returns its axes and the result's shape.
func (o *operation) takeReduced(r reducer, x *platform.Tensor, dims ...int) (axes, shape []int) {
	o.take("x", x, r.class)
	axes = o.axes(x, dims)
	if r.needsElements && slices.ContainsFunc(axes, func(d int) bool { return x.Dim(d) == 0 }) {
		o.refuse("that dimension of %v is empty", x)
	}
	return axes, lo.DropByIndex(x.Shape(), axes...)
}

func (o *operation) reduce(r reducer, x *platform.Tensor, dims ...int) *platform.Tensor {
	axes, shape := o.takeReduced(r, x, dims...)
	if o.refused {
		return nil
	}
	dtype := x.DType()
	terms := lengthOver(x, axes)
	if partial := o.reduceParts(r, x, axes, shape); partial != nil {
		x = partial
		axes = []int{len(shape)}
	}
	return o.generate(dtype, shape, func(p *program, at []index) value {
		total := p.read(x, p.spread(at, x.Shape(), axes)...).Cast(sumType(dtype)).Reduce(r.combine)
		if r.averages {
			return total.Div(p.Size(terms).Cast(total.DType()))
		}
		return total
	})
}

func lengthOver(x *platform.Tensor, axes []int) int {
	length := 1
	for _, d := range axes {
		length *= x.Dim(d)
	}
	return length
}

// spread adds an Inner loop for each of the axes, and puts their counters among those of the other dimensions.
func (p *program) spread(others []index, shape, axes []int) []index {
	at := make([]index, len(shape))
	for d, n := range shape {
		if slices.Contains(axes, d) {
			at[d] = p.Loop(codegen.Inner, n)
		} else {
			at[d], others = others[0], others[1:]
		}
	}
	return at
}

// reduceParts cuts a few long rows into parts, so that the whole GPU can work on them, and reduces each. The parts are
// the result's last dimension. It returns nil if the rows are better left whole.
func (o *operation) reduceParts(r reducer, x *platform.Tensor, axes, shape []int) *platform.Tensor {
	const longRow, partLength, enoughRows = 1 << 15, 1 << 12, 1 << 12
	length := lengthOver(x, axes)
	if length < longRow || x.Len() == 0 {
		return nil
	}
	cut := lo.MaxBy(axes, func(a, b int) bool { return x.Dim(a) > x.Dim(b) })
	parts := min(x.Dim(cut), length/partLength, enoughRows/(x.Len()/length))
	if parts < 2 {
		return nil
	}
	each := ceilDiv(x.Dim(cut), parts)
	parts = ceilDiv(x.Dim(cut), each)
	dtype := sumType(x.DType())
	return o.generate(dtype, append(slices.Clip(shape), parts), func(p *program, outer []index) value {
		at := p.spread(outer, with(x.Shape(), cut, each), axes)
		at[cut] = at[cut].Plus(outer[len(shape)].Times(each))
		inside := p.Within(at[cut], x.Dim(cut))
		element := p.tensor(x).At(at...).If(inside).Load().Cast(dtype)
		return inside.Choose(element, r.neutral(p, dtype)).Reduce(r.combine)
	})
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

// locate returns the first index at which a row has its extreme.
func (o *operation) locate(r reducer, x *platform.Tensor, dim int) *platform.Tensor {
	axes, shape := o.takeReduced(r, x, dim)
	return o.generate(platform.Int64, shape, func(p *program, outer []index) value {
		at := p.spread(outer, x.Shape(), axes)
		element := p.read(x, at...).Cast(sumType(x.DType()))
		isExtreme := codegen.Or.Of(element.Equal(element.Reduce(r.combine)), isNaN(element))
		return isExtreme.Choose(p.Position(at[axes[0]]), p.Size(x.Dim(dim))).Reduce(codegen.Min)
	})
}
