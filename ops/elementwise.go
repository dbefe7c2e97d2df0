package ops

import (
	"math"
	"slices"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

var (
	addKernels = binaryKernels("add", "add(x, y)", func(x, y, _ float32) float32 { return x + y })
	subKernels = binaryKernels("sub", "sub(x, y)", func(x, y, _ float32) float32 { return x - y })
	mulKernels = binaryKernels("mul", "mul(x, y)", func(x, y, _ float32) float32 { return x * y })
	divKernels = binaryKernels("div", "__fdiv_rn(x, y)", func(x, y, _ float32) float32 { return x / y })

	scaleAddKernels = binaryKernels("scale_add", "add(mul(a, x), y)", scaleAdd)

	tanhKernels    = unaryKernels("tanh", "tanhf(x)", math.Tanh)
	sigmoidKernels = unaryKernels("sigmoid", "__fdiv_rn(1, add(1, expf(-x)))", sigmoid)
	siluKernels    = unaryKernels("silu", "__fdiv_rn(x, add(1, expf(-x)))", silu)
	geluKernels    = unaryKernels("gelu", "mul(mul(0.5f, x), erfcf(mul(-0.70710678f, x)))", gelu)
	reluKernels    = unaryKernels("relu", "x < 0 ? 0 : x", relu)
)

func scaleAdd(x, y, a float32) float32 {
	return float32(a*x) + y // the conversion keeps the compiler from fusing the two roundings
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func silu(x float64) float64 { return x / (1 + math.Exp(-x)) }

func gelu(x float64) float64 { return x / 2 * math.Erfc(-x/math.Sqrt2) }

func relu(x float64) float64 {
	if x < 0 {
		return 0
	}
	return x
}

// Add returns x + y. The operands of this and the other binary operations are
// broadcast to one shape.
func Add(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Add", addKernels, 0, x, y)
}

// Sub returns x − y.
func Sub(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Sub", subKernels, 0, x, y)
}

// Mul returns x × y.
func Mul(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Mul", mulKernels, 0, x, y)
}

// Div returns x ÷ y.
func Div(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Div", divKernels, 0, x, y)
}

// ScaleAdd returns a×x + y, with the product rounded to float32 before the sum.
func ScaleAdd(s *platform.Scope, a float32, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "ScaleAdd", scaleAddKernels, a, x, y)
}

// ReLU returns x where it is not negative, and 0 elsewhere.
func ReLU(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "ReLU", reluKernels, x)
}

// Tanh returns the hyperbolic tangent of x.
func Tanh(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Tanh", tanhKernels, x)
}

// Sigmoid returns 1 ÷ (1 + exp(−x)).
func Sigmoid(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Sigmoid", sigmoidKernels, x)
}

// SiLU returns x × Sigmoid(x).
func SiLU(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "SiLU", siluKernels, x)
}

// GELU returns x × Φ(x), with the exact normal distribution.
func GELU(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "GELU", geluKernels, x)
}

func unary(s *platform.Scope, op string, k variants, x *platform.Tensor) *platform.Tensor {
	requireTensor(s, op, "x", x)
	requireFloats(s, op, x)
	out := s.Empty(x.DType(), x.Shape()...)
	s.Launch(k.choose(x, x), cover(out.Len()), out, x, out.Len())
	return out
}

func binary(s *platform.Scope, op string, k variants, a float32, x, y *platform.Tensor) *platform.Tensor {
	out, x, y := broadcastPair(s, op, x, y)
	s.Launch(k.choose(x, y), cover(out.Len()), out, x, y, a, out.Len())
	return out
}

// broadcastPair allocates a binary operation's result, and broadcasts the operands to its shape.
func broadcastPair(s *platform.Scope, op string, x, y *platform.Tensor) (out, wideX, wideY *platform.Tensor) {
	requireTensor(s, op, "x", x)
	requireTensor(s, op, "y", y)
	requireFloats(s, op, x, y)
	if x.Layout().SameShape(y.Layout()) {
		return s.Empty(x.DType(), x.Shape()...), x, y
	}
	shape, other := x.Shape(), y.Shape()
	if len(other) > len(shape) {
		shape, other = other, shape
	}
	for i, n := range other {
		d := len(shape) - len(other) + i
		if shape[d] == 1 {
			shape[d] = n
		} else if n != 1 && n != shape[d] {
			refuse(s, op, "the shapes of %v and %v do not broadcast", x, y)
		}
	}
	out = s.Empty(x.DType(), shape...)
	return out, broadcastTo(s, x, shape), broadcastTo(s, y, shape)
}

func broadcastTo(s *platform.Scope, t *platform.Tensor, shape []int) *platform.Tensor {
	if slices.Equal(t.Shape(), shape) {
		return t
	}
	return s.View(t, platform.Broadcast(shape...))
}

// variants holds an operation's two kernels: one for any views, and one for contiguous float32 tensors.
type variants struct{ general, dense *kernel.Kernel }

func (f variants) choose(x, y *platform.Tensor) *kernel.Kernel {
	if x.DType() == platform.Float32 && x.Layout().Contiguous() && y.Layout().Contiguous() {
		return f.dense
	}
	return f.general
}

func newVariants(name string, e *kernel.Elementwise, body func(*kernel.Call), params ...kernel.Param) variants {
	plain := slices.Clone(params)
	for i := range plain {
		if plain[i].Strided {
			plain[i].Strided = false
			plain[i].DType = kernel.Float32
		}
	}
	f := variants{
		general: newKernel(name, body, params...),
		dense:   newKernel(name+"_dense", body, plain...),
	}
	for _, k := range []*kernel.Kernel{f.general, f.dense} {
		k.Elementwise = e
		k.Code[0].EarlyStart = true
	}
	return f
}

func unaryKernels(name, expr string, f func(float64) float64) variants {
	e := &kernel.Elementwise{Expr: expr, Func: func(v []float32) float32 { return float32(f(float64(v[0]))) }}
	return newVariants(name, e, func(c *kernel.Call) {
		out, x := cursorOf(c, 0), cursorOf(c, 1)
		for i := range out.Layout.Len() {
			out.set(i, float32(f(float64(x.get(i)))))
		}
	}, result(), operand("x"), count("n"))
}

func binaryKernels(name, expr string, f func(x, y, a float32) float32) variants {
	e := &kernel.Elementwise{Expr: expr, Func: func(v []float32) float32 { return f(v[0], v[1], v[2]) }}
	return newVariants(name, e, func(c *kernel.Call) {
		out, x, y := cursorOf(c, 0), cursorOf(c, 1), cursorOf(c, 2)
		a := c.Float(3)
		for i := range out.Layout.Len() {
			out.set(i, f(x.get(i), y.get(i), a))
		}
	}, result(), operand("x"), operand("y"), kernel.Scalar("a", kernel.Float32), count("n"))
}
