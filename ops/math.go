package ops

import (
	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// Exp returns e to the power x.
func Exp(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Exp", floats, codegen.Exp.Of, x)
}

// Expm1 returns exp(x) − 1, accurately near 0.
func Expm1(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Expm1", floats, codegen.Expm1.Of, x)
}

// Log returns the natural logarithm of x.
func Log(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Log", floats, codegen.Log.Of, x)
}

// Log1p returns log(1 + x), accurately near 0.
func Log1p(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Log1p", floats, codegen.Log1p.Of, x)
}

// Sqrt returns the square root of x.
func Sqrt(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Sqrt", floats, codegen.Sqrt.Of, x)
}

// Rsqrt returns 1 ÷ Sqrt(x).
func Rsqrt(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Rsqrt", floats, ofOne(rsqrt), x)
}

// Reciprocal returns 1 ÷ x.
func Reciprocal(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Reciprocal", floats, ofOne(reciprocal), x)
}

// Sin returns the sine of x.
func Sin(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Sin", floats, codegen.Sin.Of, x)
}

// Cos returns the cosine of x.
func Cos(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Cos", floats, codegen.Cos.Of, x)
}

// Tan returns the tangent of x.
func Tan(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Tan", floats, codegen.Tan.Of, x)
}

// Asin returns the inverse sine of x.
func Asin(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Asin", floats, codegen.Asin.Of, x)
}

// Acos returns the inverse cosine of x.
func Acos(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Acos", floats, codegen.Acos.Of, x)
}

// Atan returns the inverse tangent of x.
func Atan(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Atan", floats, codegen.Atan.Of, x)
}

// Sinh returns the hyperbolic sine of x.
func Sinh(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Sinh", floats, codegen.Sinh.Of, x)
}

// Cosh returns the hyperbolic cosine of x.
func Cosh(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Cosh", floats, codegen.Cosh.Of, x)
}

// Asinh returns the inverse hyperbolic sine of x.
func Asinh(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Asinh", floats, codegen.Asinh.Of, x)
}

// Acosh returns the inverse hyperbolic cosine of x.
func Acosh(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Acosh", floats, codegen.Acosh.Of, x)
}

// Atanh returns the inverse hyperbolic tangent of x.
func Atanh(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Atanh", floats, codegen.Atanh.Of, x)
}

// Erf returns the error function of x.
func Erf(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Erf", floats, codegen.Erf.Of, x)
}

// Floor returns x rounded down.
func Floor(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Floor", floats, codegen.Floor.Of, x)
}

// Ceil returns x rounded up.
func Ceil(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Ceil", floats, codegen.Ceil.Of, x)
}

// Trunc returns x rounded toward zero.
func Trunc(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Trunc", floats, codegen.Trunc.Of, x)
}

// Round returns the whole number nearest to x, or the even one of two.
func Round(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Round", floats, codegen.Round.Of, x)
}

// Neg returns −x.
func Neg(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Neg", numbers, codegen.Neg.Of, x)
}

// Abs returns the magnitude of x.
func Abs(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Abs", numbers, ofOne(abs), x)
}

// Sign returns −1, 0 or 1. A NaN stays one.
func Sign(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Sign", numbers, ofOne(sign), x)
}

func reciprocal(x value) value { return x.Like(1).Div(x) }

func rsqrt(x value) value { return reciprocal(codegen.Sqrt.Of(x)) }

func abs(x value) value {
	if x.DType().IsFloat() {
		return codegen.Abs.Of(x)
	}
	return x.Less(x.Like(0)).Choose(codegen.Neg.Of(x), x)
}

func sign(x value) value {
	zero, one := x.Like(0), x.Like(1)
	return zero.Less(x).Choose(one, x.Less(zero).Choose(codegen.Neg.Of(one), x))
}
