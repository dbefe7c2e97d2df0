package ops

import (
	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// A function is an elementwise operation's expression. It is given 16-bit floats as float32.
type function func(operands ...value) value

func ofOne(f func(x value) value) function {
	return func(operands ...value) value { return f(operands[0]) }
}

func ofTwo(f func(x, y value) value) function {
	return func(operands ...value) value { return f(operands[0], operands[1]) }
}

func unary(s *platform.Scope, name string, class typeClass, f function, x *platform.Tensor) *platform.Tensor {
	o := begin(s, name)
	o.take("x", x, class)
	return o.generate(x.DType(), x.Shape(), func(p *program, at []index) value { return f(p.read(x, at...)) })
}

func binary(s *platform.Scope, name string, class typeClass, f function, x, y *platform.Tensor) *platform.Tensor {
	o := begin(s, name)
	o.take("x", x, class)
	o.takeLike("y", y, x)
	return o.generate(x.DType(), o.broadcast(x, y), func(p *program, at []index) value {
		return f(p.read(x, at...), p.read(y, at...))
	})
}

var (
	addFunction      = newPrebuiltFunction("add", ofTwo(value.Add), "x", "y")
	subFunction      = newPrebuiltFunction("sub", ofTwo(value.Sub), "x", "y")
	mulFunction      = newPrebuiltFunction("mul", ofTwo(value.Mul), "x", "y")
	divFunction      = newPrebuiltFunction("div", ofTwo(value.Div), "x", "y")
	scaleAddFunction = newPrebuiltFunction("scale_add", scaleAdd, "x", "y")
)

func scaleAdd(operands ...value) value {
	x, y, a := operands[0], operands[1], operands[2]
	return a.Mul(x).Add(y)
}

// Add returns x + y. The operands of this and the other binary operations are broadcast to one shape.
func Add(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return addFunction.binary(s, "Add", numbers, 0, x, y)
}

// Sub returns x − y.
func Sub(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return subFunction.binary(s, "Sub", numbers, 0, x, y)
}

// Mul returns x × y.
func Mul(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return mulFunction.binary(s, "Mul", numbers, 0, x, y)
}

// Div returns x ÷ y. An integer is rounded toward zero, and is 0 if y is.
func Div(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return divFunction.binary(s, "Div", numbers, 0, x, y)
}

// ScaleAdd returns a×x + y, with the product rounded to float32 before the sum, unless the operands are f64.
func ScaleAdd(s *platform.Scope, a float32, x, y *platform.Tensor) *platform.Tensor {
	return scaleAddFunction.binary(s, "ScaleAdd", floats, a, x, y)
}

// Pow returns x to the power y. An integer is rounded toward zero.
func Pow(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Pow", numbers, codegen.Pow.Of, x, y)
}

// Rem returns the remainder of x ÷ y with the sign of x, like Go's %. For an integer y of 0 it is 0.
func Rem(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Rem", numbers, codegen.Rem.Of, x, y)
}

// Mod is [Rem] with the sign of y, like Python's %.
func Mod(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Mod", numbers, ofTwo(mod), x, y)
}

func mod(x, y value) value {
	rest := codegen.Rem.Of(x, y)
	zero := x.Like(0)
	signsDiffer := codegen.Xor.Of(rest.Less(zero), y.Less(zero))
	return signsDiffer.And(notEqual(rest, zero)).Choose(rest.Add(y), rest)
}

// Maximum returns the larger of x and y, or NaN if either is.
func Maximum(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Maximum", numbers, codegen.Max.Of, x, y)
}

// Minimum returns the smaller of x and y, or NaN if either is.
func Minimum(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Minimum", numbers, codegen.Min.Of, x, y)
}

// Clamp returns Minimum(Maximum(x, least), most). Either bound may be nil.
func Clamp(s *platform.Scope, x, least, most *platform.Tensor) *platform.Tensor {
	o := begin(s, "Clamp")
	o.take("x", x, numbers)
	operands := []*platform.Tensor{x}
	for _, bound := range []*platform.Tensor{least, most} {
		if bound != nil {
			o.takeLike("a bound", bound, x)
			operands = append(operands, bound)
		}
	}
	return o.generate(x.DType(), o.broadcast(operands...), func(p *program, at []index) value {
		v := p.read(x, at...)
		if least != nil {
			v = codegen.Max.Of(v, p.read(least, at...))
		}
		if most != nil {
			v = codegen.Min.Of(v, p.read(most, at...))
		}
		return v
	})
}
