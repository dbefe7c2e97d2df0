package ops

import (
	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A Number is a scalar operand. A float type rounds it to nearest. An integer type must be able to hold it exactly,
// and Bool takes 0 or 1.
type Number interface {
	int | int32 | int64 | uint64 | float32 | float64
}

// bitsOf returns a number as an element of a type.
func bitsOf[T Number](o *operation, dtype platform.DType, number T) uint64 {
	bits, err := dtype.Bits(float64(number))
	isInteger := T(1)/2 == 0
	if isInteger && integers.types.Has(dtype) {
		// The float may have lost bits, so it is not to be trusted.
		bits, err = dtype.ScalarBits(int(number))
		if number > 0 && int(number) < 0 {
			bits, err = dtype.ScalarBits(uint64(number))
		}
	}
	if err != nil {
		o.refuse("%v cannot hold %v", dtype, number)
	}
	return bits
}

// Full returns a tensor whose elements all have one value. With no shape it is a scalar, which any binary operation
// takes as an operand, and which costs nothing in a graph that is fused.
func Full[T Number](s *platform.Scope, dtype platform.DType, value T, shape ...int) *platform.Tensor {
	o := begin(s, "Full")
	out := o.empty(dtype, shape...)
	s.Launch(fillKernel, cover(out.Len()), out, int64(bitsOf(o, dtype, value)), out.Len())
	return out
}

// AddScalar returns x + y. For f16 and bf16, y keeps the precision of a float32.
func AddScalar[T Number](s *platform.Scope, x *platform.Tensor, y T) *platform.Tensor {
	return withScalar(s, "AddScalar", numbers, value.Add, x, y)
}

// MulScalar returns x × y. For f16 and bf16, y keeps the precision of a float32.
func MulScalar[T Number](s *platform.Scope, x *platform.Tensor, y T) *platform.Tensor {
	return withScalar(s, "MulScalar", numbers, value.Mul, x, y)
}

func withScalar[T Number](
	s *platform.Scope, name string, class typeClass, f func(x, y value) value, x *platform.Tensor, y T,
) *platform.Tensor {
	o := begin(s, name)
	o.take("x", x, class)
	dtype := arithmeticType(x.DType())
	bits := bitsOf(o, dtype, y)
	return o.generate(x.DType(), x.Shape(), func(p *program, at []index) value {
		return f(p.read(x, at...), p.Scalar(dtype, bits))
	})
}

// Range returns the n numbers start, start + step, start + 2×step and so on. Floats are worked out in float64.
func Range[T Number](s *platform.Scope, dtype platform.DType, start, step T, n int) *platform.Tensor {
	o := begin(s, "Range")
	if !numbers.types.Has(dtype) {
		o.refuse("it makes %s, not %v", numbers.name, dtype)
	}
	wide, stepType := dtype, platform.Int64
	if dtype.IsFloat() {
		wide, stepType = kernel.Float64, kernel.Float64
	}
	startBits, stepBits := bitsOf(o, wide, start), bitsOf(o, stepType, step)
	return o.generate(dtype, []int{n}, func(p *program, at []index) value {
		distance := p.Position(at[0]).Cast(wide).Mul(p.Scalar(wide, stepBits))
		return codegen.Add.Of(p.Scalar(wide, startBits), distance)
	})
}
