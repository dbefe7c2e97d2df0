package ops

import (
	"math"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

var (
	reluFunction    = newPrebuiltFunction("relu", ofOne(relu), "x")
	tanhFunction    = newPrebuiltFunction("tanh", codegen.Tanh.Of, "x")
	sigmoidFunction = newPrebuiltFunction("sigmoid", ofOne(sigmoid), "x")
	siluFunction    = newPrebuiltFunction("silu", ofOne(silu), "x")
	geluFunction    = newPrebuiltFunction("gelu", ofOne(gelu), "x")
)

// ReLU returns x where it is not negative, and 0 elsewhere.
func ReLU(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return reluFunction.unary(s, "ReLU", numbers, x)
}

func relu(x value) value { return x.Less(x.Like(0)).Choose(x.Like(0), x) }

// Tanh returns the hyperbolic tangent of x.
func Tanh(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return tanhFunction.unary(s, "Tanh", floats, x)
}

// Sigmoid returns 1 ÷ (1 + exp(−x)).
func Sigmoid(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return sigmoidFunction.unary(s, "Sigmoid", floats, x)
}

func sigmoid(x value) value { return reciprocal(onePlusExpOfMinus(x)) }

func onePlusExpOfMinus(x value) value { return x.Like(1).Add(codegen.Exp.Of(codegen.Neg.Of(x))) }

// SiLU returns x × Sigmoid(x).
func SiLU(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return siluFunction.unary(s, "SiLU", floats, x)
}

func silu(x value) value { return x.Div(onePlusExpOfMinus(x)) }

// GELU returns x × Φ(x), with the exact normal distribution.
func GELU(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return geluFunction.unary(s, "GELU", floats, x)
}

func gelu(x value) value {
	return x.Like(0.5).Mul(x).Mul(codegen.Erfc.Of(x.Like(-1 / math.Sqrt2).Mul(x)))
}

// GELUTanh returns the approximation of [GELU] that uses tanh.
func GELUTanh(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "GELUTanh", floats, ofOne(geluTanh), x)
}

// (1 + tanh(u)) ÷ 2 is Sigmoid(2u), which does not cancel where u is negative.
func geluTanh(x value) value {
	cubic := x.Add(x.Like(0.044715).Mul(x).Mul(x).Mul(x))
	return x.Div(onePlusExpOfMinus(x.Like(2 * math.Sqrt(2/math.Pi)).Mul(cubic)))
}

// Softplus returns log(1 + exp(x)).
func Softplus(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Softplus", floats, ofOne(softplus), x)
}

func softplus(x value) value {
	return relu(x).Add(codegen.Log1p.Of(codegen.Exp.Of(codegen.Neg.Of(abs(x)))))
}

// Mish returns x × Tanh(Softplus(x)).
func Mish(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Mish", floats, ofOne(mish), x)
}

func mish(x value) value { return x.Mul(codegen.Tanh.Of(softplus(x))) }

// HardSigmoid returns x ÷ 6 + ½, clamped to lie from 0 to 1.
func HardSigmoid(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "HardSigmoid", floats, ofOne(hardSigmoid), x)
}

func hardSigmoid(x value) value {
	return codegen.Min.Of(relu(x.Add(x.Like(3))), x.Like(6)).Div(x.Like(6))
}

// HardSwish returns x × HardSigmoid(x).
func HardSwish(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "HardSwish", floats, ofOne(hardSwish), x)
}

func hardSwish(x value) value { return x.Mul(hardSigmoid(x)) }

// LeakyReLU returns x where it is not negative, and slope × x elsewhere.
func LeakyReLU(s *platform.Scope, x *platform.Tensor, slope float64) *platform.Tensor {
	return withScalar(s, "LeakyReLU", floats, leakyReLU, x, slope)
}

func leakyReLU(x, slope value) value { return x.Less(x.Like(0)).Choose(slope.Mul(x), x) }

// ELU returns x where it is not negative, and alpha × (exp(x) − 1) elsewhere.
func ELU(s *platform.Scope, x *platform.Tensor, alpha float64) *platform.Tensor {
	return withScalar(s, "ELU", floats, elu, x, alpha)
}

func elu(x, alpha value) value { return x.Less(x.Like(0)).Choose(alpha.Mul(codegen.Expm1.Of(x)), x) }
