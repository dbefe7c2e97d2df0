package ops

import (
	"math"
	"slices"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

var (
	addKernel = binaryKernel("add", func(x, y float32) float32 { return x + y })
	subKernel = binaryKernel("sub", func(x, y float32) float32 { return x - y })
	mulKernel = binaryKernel("mul", func(x, y float32) float32 { return x * y })
	divKernel = binaryKernel("div", func(x, y float32) float32 { return x / y })

	tanhKernel    = unaryKernel("tanh", math.Tanh)
	sigmoidKernel = unaryKernel("sigmoid", func(x float64) float64 { return 1 / (1 + math.Exp(-x)) })
	siluKernel    = unaryKernel("silu", func(x float64) float64 { return x / (1 + math.Exp(-x)) })
	geluKernel    = unaryKernel("gelu", func(x float64) float64 { return x / 2 * math.Erfc(-x/math.Sqrt2) })
	reluKernel    = unaryKernel("relu", func(x float64) float64 {
		if x < 0 {
			return 0
		}
		return x
	})

	scaleAddKernel = newKernel("scale_add", func(c *kernel.Call) {
		a := c.Float(3)
		// The conversion keeps the compiler from fusing the two roundings.
		zip(c, func(x, y float32) float32 { return float32(a*x) + y })
	}, result(), operand("x"), operand("y"), kernel.Scalar("a", kernel.Float32), count("n"))
)

// Add returns x + y. The operands of this and the other binary operations are
// broadcast to one shape.
func Add(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Add", addKernel, x, y)
}

// Sub returns x − y.
func Sub(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Sub", subKernel, x, y)
}

// Mul returns x × y.
func Mul(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Mul", mulKernel, x, y)
}

// Div returns x ÷ y.
func Div(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Div", divKernel, x, y)
}

// ScaleAdd returns a×x + y, with the product rounded to float32 before the sum.
func ScaleAdd(s *platform.Scope, a float32, x, y *platform.Tensor) *platform.Tensor {
	out, x, y := align(s, "ScaleAdd", x, y)
	s.Launch(scaleAddKernel, cover(out.Len()), out, x, y, a, out.Len())
	return out
}

// ReLU returns x where it is not negative, and 0 elsewhere.
func ReLU(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "ReLU", reluKernel, x)
}

// Tanh returns the hyperbolic tangent of x.
func Tanh(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Tanh", tanhKernel, x)
}

// Sigmoid returns 1 ÷ (1 + exp(−x)).
func Sigmoid(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Sigmoid", sigmoidKernel, x)
}

// SiLU returns x × Sigmoid(x).
func SiLU(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "SiLU", siluKernel, x)
}

// GELU returns x × Φ(x), with the exact normal distribution.
func GELU(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "GELU", geluKernel, x)
}

func unary(s *platform.Scope, op string, k *kernel.Kernel, x *platform.Tensor) *platform.Tensor {
	floats(s, op, x)
	out := s.Empty(x.DType(), x.Shape()...)
	s.Launch(k, cover(out.Len()), out, x, out.Len())
	return out
}

func binary(s *platform.Scope, op string, k *kernel.Kernel, x, y *platform.Tensor) *platform.Tensor {
	out, x, y := align(s, op, x, y)
	s.Launch(k, cover(out.Len()), out, x, y, out.Len())
	return out
}

// align returns a tensor for a binary operation's result, and the operands in its shape.
func align(s *platform.Scope, op string, x, y *platform.Tensor) (out, wideX, wideY *platform.Tensor) {
	floats(s, op, x, y)
	if x.Layout().SameShape(y.Layout()) {
		return s.Empty(x.DType(), x.Shape()...), x, y
	}
	shape, other := x.Shape(), y.Shape()
	if len(other) > len(shape) {
		shape, other = other, shape
	}
	for i, n := range other {
		if d := &shape[len(shape)-len(other)+i]; *d == 1 {
			*d = n
		} else if n != 1 && n != *d {
			refuse(s, op, "the shapes of %v and %v do not broadcast", x, y)
		}
	}
	return s.Empty(x.DType(), shape...), widen(s, x, shape), widen(s, y, shape)
}

func widen(s *platform.Scope, t *platform.Tensor, shape []int) *platform.Tensor {
	if slices.Equal(t.Shape(), shape) {
		return t
	}
	return s.View(t, platform.Broadcast(shape...))
}

func unaryKernel(name string, f func(float64) float64) *kernel.Kernel {
	return newKernel(name, func(c *kernel.Call) {
		out, x := cursorOf(c, 0), cursorOf(c, 1)
		for i := range out.Layout.Len() {
			out.set(i, float32(f(float64(x.get(i)))))
		}
	}, result(), operand("x"), count("n"))
}

func binaryKernel(name string, f func(x, y float32) float32) *kernel.Kernel {
	return newKernel(name, func(c *kernel.Call) { zip(c, f) }, result(), operand("x"), operand("y"), count("n"))
}

func zip(c *kernel.Call, f func(x, y float32) float32) {
	out, x, y := cursorOf(c, 0), cursorOf(c, 1), cursorOf(c, 2)
	for i := range out.Layout.Len() {
		out.set(i, f(x.get(i), y.get(i)))
	}
}
