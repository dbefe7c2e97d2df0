package codegen

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/platform/kernel"
)

// A Function is a primitive of the expression language. functions.go has them all.
type Function struct {
	name string
	// compares says that the result is a Bool. Otherwise it has the type of the last argument.
	compares bool
	forms    [classCount]form
	// params is set for a user's kernel. Its C++ is then an expression over these names.
	params []string
}

// A class is the types that share one form of a function.
type class uint8

const (
	float32Class class = iota
	float64Class
	signedClass
	unsignedClass
	boolClass
	// bitsClass is the floats of fewer than 32 bits. They can be moved, selected and cast, and nothing else.
	bitsClass
	classCount
)

func classOf(dtype kernel.DType) class {
	switch {
	case dtype == kernel.Float32:
		return float32Class
	case dtype == kernel.Float64:
		return float64Class
	case dtype.IsFloat():
		return bitsClass
	case dtype == kernel.Bool:
		return boolClass
	case dtype.IsSigned():
		return signedClass
	default:
		return unsignedClass
	}
}

// A form is a function for one class, in both languages.
type form struct {
	// cpp has $0, $1 and $2 in place of the arguments.
	cpp string
	// eval computes a block. Each element is a value's bits, with an integer extended to 64.
	eval func(out []uint64, args [][]uint64)
}

// Of applies the function. Its arguments must have one type, except that an Int32 is widened to meet an Int64.
func (f *Function) Of(args ...Value) Value {
	p := args[0].p
	if len(args) == 2 && args[0].DType() != args[1].DType() {
		args = []Value{widenInt32(args[0]), widenInt32(args[1])}
	}
	dtype := args[len(args)-1].DType()
	mixed := slices.ContainsFunc(args, func(v Value) bool { return v.DType() != dtype })
	if f.forms[classOf(dtype)].eval == nil || mixed && f != choose {
		panic(fmt.Sprintf("codegen: %s of %v and %v", f.name, args[0].DType(), dtype))
	}
	n := node{kind: callNode, dtype: dtype, function: f}
	if f.compares {
		n.dtype = kernel.Bool
	}
	for _, arg := range args {
		n.args = append(n.args, arg.id)
	}
	return p.value(n)
}

func widenInt32(v Value) Value {
	if v.DType() == kernel.Int32 {
		return v.Cast(kernel.Int64)
	}
	return v
}

// formOf returns the form that a call, a reduction or an accumulating store uses.
func (p *Program) formOf(n *node) form {
	if n.function.params != nil {
		return n.function.forms[float32Class]
	}
	last := n.args[len(n.args)-1]
	return n.function.forms[classOf(p.nodes[last].dtype)]
}

// identity returns the bits that a reduction starts from.
func identity(n *node) uint64 {
	start := map[*Function]float64{Add: 0, Mul: 1, Max: math.Inf(-1), Min: math.Inf(1)}[n.function]
	return convert(kernel.Float64, n.dtype)(math.Float64bits(start)) // an integer saturates
}

// Add returns v + w.
func (v Value) Add(w Value) Value { return Add.Of(v, w) }

// Sub returns v − w.
func (v Value) Sub(w Value) Value { return Sub.Of(v, w) }

// Mul returns v × w.
func (v Value) Mul(w Value) Value { return Mul.Of(v, w) }

// Div returns v ÷ w.
func (v Value) Div(w Value) Value { return Div.Of(v, w) }

// Less returns v < w.
func (v Value) Less(w Value) Value { return Less.Of(v, w) }

// Equal returns v == w.
func (v Value) Equal(w Value) Value { return Equal.Of(v, w) }

// And returns whether both conditions hold. One that is none always does.
func (v Value) And(w Value) Value {
	switch {
	case v.p == nil:
		return w
	case w.p == nil:
		return v
	default:
		return And.Of(v, w)
	}
}

// Choose returns yes where the condition v holds, and no elsewhere. A condition that is none always holds.
func (v Value) Choose(yes, no Value) Value {
	if v.p == nil {
		return yes
	}
	if yes.DType() != no.DType() {
		yes, no = widenInt32(yes), widenInt32(no)
	}
	return choose.Of(v, yes, no)
}

// The rest of this file turns Go's functions of numbers into those of blocks of bits.

func fromFloat32(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits))) }

func toFloat32(v float64) uint64 { return uint64(math.Float32bits(float32(v))) }

func toBool(v bool) uint64 {
	if v {
		return 1
	}
	return 0
}

// onBits returns the form of a function of one or two arguments, which works on their bits.
func onBits[T int64 | uint64](cpp string, f func(x, y T) T) form {
	return form{cpp, func(out []uint64, args [][]uint64) {
		x, y := args[0], args[len(args)-1]
		for i := range out {
			out[i] = uint64(f(T(x[i]), T(y[i])))
		}
	}}
}

// floats gives a function of one or two arguments its forms for float32 and float64. Go works in float64 and then
// rounds, which for arithmetic gives exactly what float32 would.
func (f *Function) floats(cpp32, cpp64 string, eval func(x, y float64) float64) *Function {
	f.forms[float32Class] = form{cpp32, func(out []uint64, args [][]uint64) {
		x, y := args[0], args[len(args)-1]
		for i := range out {
			out[i] = toFloat32(eval(fromFloat32(x[i]), fromFloat32(y[i])))
		}
	}}
	f.forms[float64Class] = onBits(cpp64, func(x, y uint64) uint64 {
		return math.Float64bits(eval(math.Float64frombits(x), math.Float64frombits(y)))
	})
	return f
}

// integers gives a function its forms for signed and unsigned integers. The result keeps its low bits.
func (f *Function) integers(cpp string, signed func(x, y int64) int64, unsigned func(x, y uint64) uint64) *Function {
	f.forms[signedClass] = onBits(cpp, signed)
	f.forms[unsignedClass] = onBits(cpp, unsigned)
	return f
}

// bitwise is integers for a function to which signs make no difference.
func (f *Function) bitwise(cpp string, eval func(x, y uint64) uint64) *Function {
	f.forms[signedClass] = onBits(cpp, eval)
	f.forms[unsignedClass] = f.forms[signedClass]
	return f
}

// bools gives a function its form for Bool. Any byte but zero is true.
func (f *Function) bools(cpp string, eval func(x, y bool) bool) *Function {
	f.forms[boolClass] = onBits(cpp, func(x, y uint64) uint64 { return toBool(eval(x != 0, y != 0)) })
	return f
}

func named(name string) *Function { return &Function{name: name} }

// libm returns the function that the C library has under that name.
func libm(name string, eval func(float64) float64) *Function {
	return named(name).floats(name+"f($0)", name+"($0)", func(x, _ float64) float64 { return eval(x) })
}

// comparison returns the function for a C++ operator. holds is given -1, 0 or 1 as x is below, at or above y. Nothing
// holds of a NaN.
func comparison(name, operator string, holds func(order int) bool) *Function {
	cpp := "$0 " + operator + " $1"
	onFloats := func(decode func(uint64) float64) form {
		return onBits(cpp, func(xBits, yBits uint64) uint64 {
			x, y := decode(xBits), decode(yBits)
			return toBool(!math.IsNaN(x) && !math.IsNaN(y) && holds(cmp.Compare(x, y)))
		})
	}
	f := &Function{name: name, compares: true}
	f.forms[float32Class] = onFloats(fromFloat32)
	f.forms[float64Class] = onFloats(math.Float64frombits)
	return f.integers(cpp,
		func(x, y int64) int64 { return int64(toBool(holds(cmp.Compare(x, y)))) },
		func(x, y uint64) uint64 { return toBool(holds(cmp.Compare(x, y))) })
}
