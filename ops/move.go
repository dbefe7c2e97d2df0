package ops

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
)

// Fill sets every element of dst, which may be of any type. An integer type must
// be able to hold value exactly, and Bool takes 0 or 1.
func Fill(s *platform.Scope, dst *platform.Tensor, value float64) {
	o := begin(s, "Fill")
	o.take("dst", dst, everyType)
	bits, err := dst.DType().Bits(value)
	if err != nil {
		o.refuse("%v cannot hold %v", dst, value)
	}
	s.Launch(fillKernel, cover(dst.Len()), dst, int64(bits), dst.Len())
}

var fillKernel = prebuiltMap("fill", func(p *codegen.Program, _ []index, args []ir.Arg) value {
	return p.Scalar(args[0].Ref.Layout.DType(), args[1].Bits)
}, ofEveryType(result()), count("bits"), count("n"))

// Copy writes src, broadcast to dst's shape, into dst. They must be of one type,
// and may be any views, even overlapping ones.
func Copy(s *platform.Scope, dst, src *platform.Tensor) {
	o := begin(s, "Copy")
	o.take("dst", dst, everyType)
	o.takeLike("src", src, dst)
	if !src.Layout().SameShape(dst.Layout()) && !broadcastsTo(src, dst.Shape()) {
		o.refuse("cannot broadcast %v to the shape of %v", src, dst)
	}
	if dst.Overlaps(src) {
		src = clone(s, src)
	}
	s.Launch(copyKernel, cover(dst.Len()), dst, broadcastTo(s, src, dst.Shape()), dst.Len())
}

func broadcastTo(s *platform.Scope, t *platform.Tensor, shape []int) *platform.Tensor {
	if slices.Equal(t.Shape(), shape) {
		return t
	}
	return s.View(t, platform.Broadcast(shape...))
}

var (
	copyKernel = prebuiltMap("copy", sameElement, ofEveryType(result()), ofEveryType(operand("in")), count("n"))
	castKernel = prebuiltMap("cast", sameElement, ofEveryType(result()), ofEveryType(operand("in")), count("n"))
)

func sameElement(p *codegen.Program, at []index, args []ir.Arg) value {
	return matchingElement(p, args[1], args[0], at)
}

// Cast returns a contiguous copy of x, of another type or its own. A float becomes an
// integer by rounding toward zero and saturating, with NaN giving 0. An integer becomes
// another by keeping its low bits. A value becomes f16 or bf16 by way of float32, and
// becomes true unless it is zero. The 8-bit floats are only for storage, and cannot be
// cast to or from another type.
func Cast(s *platform.Scope, x *platform.Tensor, dtype platform.DType) *platform.Tensor {
	o := begin(s, "Cast")
	o.take("x", x, everyType)
	k := copyKernel
	if dtype != x.DType() {
		k = castKernel
		if storageOnly(dtype) || storageOnly(x.DType()) {
			o.refuse("%v cannot become %v: that float type is only for storage", x, dtype)
		}
	}
	out := o.empty(dtype, x.Shape()...)
	s.Launch(k, cover(out.Len()), out, x, out.Len())
	return out
}

func storageOnly(dtype platform.DType) bool { return dtype.IsFloat() && !floats.types.Has(dtype) }

func clone(s *platform.Scope, x *platform.Tensor) *platform.Tensor { return Cast(s, x, x.DType()) }

// packed returns x if it is contiguous and of that type, and otherwise a copy that is.
func packed(s *platform.Scope, x *platform.Tensor, dtype platform.DType) *platform.Tensor {
	if x.DType() == dtype && x.Layout().Contiguous() {
		return x
	}
	return Cast(s, x, dtype)
}

// Reshape gives x another shape, in which one dimension may be -1. The result is a view of x where
// [platform.Reshape] can make one, and otherwise a copy.
func Reshape(s *platform.Scope, x *platform.Tensor, shape ...int) *platform.Tensor {
	o := begin(s, "Reshape")
	o.take("x", x, everyType)
	if o.refused {
		return nil
	}
	if _, err := x.Layout().Reshape(shape...); err != nil {
		x = clone(s, x)
	}
	if _, err := x.Layout().Reshape(shape...); err != nil {
		o.refuse("the elements of %v do not fill the shape %v", x, slices.Clone(shape))
	}
	return s.View(x, platform.Reshape(shape...))
}

// Flip reverses x along the given dimensions, or along all if none is given.
func Flip(s *platform.Scope, x *platform.Tensor, dims ...int) *platform.Tensor {
	o := begin(s, "Flip")
	o.take("x", x, everyType)
	axes := o.axes(x, dims)
	return o.generate(x.DType(), x.Shape(), func(p *program, at []index) value {
		for _, d := range axes {
			at = with(at, d, at[d].Times(-1).Shift(x.Dim(d)-1))
		}
		return p.tensor(x).At(at...).Load()
	})
}

// SlidingWindows returns each run of size elements along a dimension of x, where a run begins at every step-th element.
// Two dimensions take that one's place: one for the runs, and then one for a run's elements.
func SlidingWindows(s *platform.Scope, x *platform.Tensor, dim, size, step int) *platform.Tensor {
	o := begin(s, "SlidingWindows")
	o.take("x", x, everyType)
	axis := o.axis(x, dim)
	n := x.Dim(axis)
	if size < 1 || size > n || step < 1 {
		o.refuse("dimension %d of %v has no windows of %d elements, %d apart", dim, x, size, step)
	}
	if o.refused {
		return nil
	}
	step = min(step, n) // which changes nothing, and cannot overflow an index
	shape := slices.Replace(x.Shape(), axis, axis+1, (n-size)/step+1, size)
	return o.generate(x.DType(), shape, func(p *program, at []index) value {
		place := at[axis].Times(step).Plus(at[axis+1])
		return p.tensor(x).At(slices.Concat(at[:axis], []index{place}, at[axis+2:])...).Load()
	})
}

// Concat joins tensors of any one type along a dimension. Their other dimensions must agree.
func Concat(s *platform.Scope, dim int, parts ...*platform.Tensor) *platform.Tensor {
	o := begin(s, "Concat")
	if len(parts) == 0 {
		o.refuse("there are no tensors")
		return nil
	}
	o.take("a part", parts[0], everyType)
	axis := o.axis(parts[0], dim)
	for _, part := range parts {
		o.takeLike("a part", part, parts[0])
		if !o.refused && !slices.Equal(part.Shape(), with(parts[0].Shape(), axis, part.Dim(axis))) {
			o.refuse("%v and %v differ in more than dimension %d", parts[0], part, dim)
		}
	}
	if o.refused {
		return nil
	}
	lengthOf := func(t *platform.Tensor) int { return t.Dim(axis) }
	out := o.empty(parts[0].DType(), with(parts[0].Shape(), axis, lo.SumBy(parts, lengthOf))...)
	if out.Len() == 0 {
		return out
	}

	const partsPerKernel = 8 // each element tests for every part
	start := 0
	filled := lo.Filter(parts, func(part *platform.Tensor, _ int) bool { return part.Len() > 0 })
	for _, group := range lo.Chunk(filled, partsPerKernel) {
		length := lo.SumBy(group, lengthOf)
		o.launch(s.View(out, platform.Slice(axis, start, start+length)), func(p *program, out codegen.Tensor) {
			at := p.Loops(codegen.Outer, out.Layout().Shape()...)
			out.At(at...).Store(p.concatenated(group, axis, at))
		})
		start += length
	}
	return out
}

// concatenated returns the element of whichever part has those indices.
func (p *program) concatenated(parts []*platform.Tensor, axis int, at []index) value {
	first := parts[0]
	inside := p.Within(at[axis], first.Dim(axis))
	element := p.tensor(first).At(at...).If(inside).Load()
	if len(parts) == 1 {
		return element
	}
	rest := p.concatenated(parts[1:], axis, with(at, axis, at[axis].Shift(-first.Dim(axis))))
	return inside.Choose(element, rest)
}
