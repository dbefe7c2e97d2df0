package ops

import (
	"math"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// Equal returns x == y, as bools. A NaN equals nothing, and false is less than true.
func Equal(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return compare(s, "Equal", value.Equal, x, y)
}

// NotEqual returns x ≠ y.
func NotEqual(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return compare(s, "NotEqual", notEqual, x, y)
}

// Less returns x < y.
func Less(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return compare(s, "Less", value.Less, x, y)
}

// LessEqual returns x ≤ y.
func LessEqual(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return compare(s, "LessEqual", lessEqual, x, y)
}

// Greater returns x > y.
func Greater(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return compare(s, "Greater", greater, x, y)
}

// GreaterEqual returns x ≥ y.
func GreaterEqual(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return compare(s, "GreaterEqual", greaterEqual, x, y)
}

func notEqual(x, y value) value { return codegen.Not.Of(x.Equal(y)) }

func lessEqual(x, y value) value { return codegen.LessEqual.Of(x, y) }

func greater(x, y value) value { return y.Less(x) }

func greaterEqual(x, y value) value { return lessEqual(y, x) }

func compare(s *platform.Scope, name string, holds func(x, y value) value, x, y *platform.Tensor) *platform.Tensor {
	o := begin(s, name)
	o.take("x", x, ordered)
	o.takeLike("y", y, x)
	dtype := arithmeticType(x.DType())
	if dtype == platform.Bool {
		dtype = platform.Uint8
	}
	return o.generate(platform.Bool, o.broadcast(x, y), func(p *program, at []index) value {
		return holds(p.read(x, at...).Cast(dtype), p.read(y, at...).Cast(dtype))
	})
}

// IsNaN returns, as bools, which elements are NaN.
func IsNaN(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return classify(s, "IsNaN", isNaN, x)
}

// IsInf returns, as bools, which elements are +∞ or −∞.
func IsInf(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return classify(s, "IsInf", func(x value) value { return abs(x).Equal(x.Like(math.Inf(1))) }, x)
}

func isNaN(x value) value { return notEqual(x, x) }

func classify(s *platform.Scope, name string, holds func(value) value, x *platform.Tensor) *platform.Tensor {
	o := begin(s, name)
	o.take("x", x, floats)
	return o.generate(platform.Bool, x.Shape(), func(p *program, at []index) value { return holds(p.read(x, at...)) })
}

// And returns x and y, of bools or of each bit of integers.
func And(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "And", logical, codegen.And.Of, x, y)
}

// Or returns x or y, of bools or of each bit of integers.
func Or(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Or", logical, codegen.Or.Of, x, y)
}

// Xor returns x or y but not both, of bools or of each bit of integers.
func Xor(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "Xor", logical, codegen.Xor.Of, x, y)
}

// Not returns the opposite of a bool, or of each bit of an integer.
func Not(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return unary(s, "Not", logical, codegen.Not.Of, x)
}

// ShiftLeft returns x << y. A count that is negative, or is the width or more, shifts every bit out.
func ShiftLeft(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "ShiftLeft", integers, codegen.ShiftLeft.Of, x, y)
}

// ShiftRight returns x >> y, with counts as for [ShiftLeft]. A signed integer keeps its sign.
func ShiftRight(s *platform.Scope, x, y *platform.Tensor) *platform.Tensor {
	return binary(s, "ShiftRight", integers, codegen.ShiftRight.Of, x, y)
}

// Where returns x where the bool condition is true, and y elsewhere. The three are broadcast to one shape.
func Where(s *platform.Scope, condition, x, y *platform.Tensor) *platform.Tensor {
	o := begin(s, "Where")
	o.take("condition", condition, bools)
	o.take("x", x, everyType)
	o.takeLike("y", y, x)
	return o.generate(x.DType(), o.broadcast(condition, x, y), func(p *program, at []index) value {
		yes := p.tensor(x).Broadcast(at...).Load()
		no := p.tensor(y).Broadcast(at...).Load()
		return p.read(condition, at...).Choose(yes, no)
	})
}
