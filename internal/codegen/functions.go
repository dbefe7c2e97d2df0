package codegen

import "math"

// The C library's functions of one float.
var (
	Abs   = libm("fabs", math.Abs)
	Acos  = libm("acos", math.Acos)
	Acosh = libm("acosh", math.Acosh)
	Asin  = libm("asin", math.Asin)
	Asinh = libm("asinh", math.Asinh)
	Atan  = libm("atan", math.Atan)
	Atanh = libm("atanh", math.Atanh)
	Ceil  = libm("ceil", math.Ceil)
	Cos   = libm("cos", math.Cos)
	Cosh  = libm("cosh", math.Cosh)
	Erf   = libm("erf", math.Erf)
	Erfc  = libm("erfc", math.Erfc)
	Exp   = libm("exp", math.Exp)
	Expm1 = libm("expm1", math.Expm1)
	Floor = libm("floor", math.Floor)
	Log   = libm("log", math.Log)
	Log1p = libm("log1p", math.Log1p)
	Round = libm("rint", math.RoundToEven)
	Sin   = libm("sin", math.Sin)
	Sinh  = libm("sinh", math.Sinh)
	Sqrt  = libm("sqrt", math.Sqrt)
	Tan   = libm("tan", math.Tan)
	Tanh  = libm("tanh", math.Tanh)
	Trunc = libm("trunc", math.Trunc)
)

// Arithmetic. A float is rounded as written, and never contracted into a fused multiply-add. An integer wraps around.
var (
	Add = named("add").
		floats("add($0, $1)", "gen::add($0, $1)", func(x, y float64) float64 { return x + y }).
		bitwise("(gen::u64)$0 + (gen::u64)$1", func(x, y uint64) uint64 { return x + y })
	Sub = named("sub").
		floats("sub($0, $1)", "gen::add($0, -$1)", func(x, y float64) float64 { return x - y }).
		bitwise("(gen::u64)$0 - (gen::u64)$1", func(x, y uint64) uint64 { return x - y })
	Mul = named("mul").
		floats("mul($0, $1)", "gen::mul($0, $1)", func(x, y float64) float64 { return x * y }).
		bitwise("(gen::u64)$0 * (gen::u64)$1", func(x, y uint64) uint64 { return x * y })
	Neg = named("neg").
		floats("-$0", "-$0", func(x, _ float64) float64 { return -x }).
		bitwise("0 - (gen::u64)$0", func(x, _ uint64) uint64 { return -x })
	// Div rounds an integer toward zero, and Rem has the sign of x. Both give 0 for an integer divisor of 0.
	Div = named("div").
		floats("__fdiv_rn($0, $1)", "$0 / $1", func(x, y float64) float64 { return x / y }).
		integers("gen::quotient($0, $1)", quotient[int64], quotient[uint64])
	Rem = named("rem").
		floats("fmodf($0, $1)", "fmod($0, $1)", math.Mod).
		integers("gen::remainder($0, $1)", remainder[int64], remainder[uint64])
	Pow = named("pow").
		floats("powf($0, $1)", "pow($0, $1)", math.Pow).
		integers("gen::power($0, $1)", power[int64], power[uint64])
	// Max and Min give NaN if either argument is one.
	Max = named("max").
		floats("gen::larger($0, $1)", "gen::larger($0, $1)", larger[float64]).
		integers("gen::larger($0, $1)", larger[int64], larger[uint64])
	Min = named("min").
		floats("gen::smaller($0, $1)", "gen::smaller($0, $1)", smaller[float64]).
		integers("gen::smaller($0, $1)", smaller[int64], smaller[uint64])
)

// Comparisons.
var (
	Less      = comparison("less", "<", func(order int) bool { return order < 0 })
	LessEqual = comparison("less_equal", "<=", func(order int) bool { return order <= 0 })
	Equal     = comparison("equal", "==", func(order int) bool { return order == 0 })
)

// Logic, on the bits of integers and on bools. A shift by a negative count, or by the width or more, shifts every bit
// out.
var (
	And = named("and").
		bitwise("$0 & $1", func(x, y uint64) uint64 { return x & y }).
		bools("$0 && $1", func(x, y bool) bool { return x && y })
	Or = named("or").
		bitwise("$0 | $1", func(x, y uint64) uint64 { return x | y }).
		bools("$0 || $1", func(x, y bool) bool { return x || y })
	Xor = named("xor").
		bitwise("$0 ^ $1", func(x, y uint64) uint64 { return x ^ y }).
		bools("!$0 != !$1", func(x, y bool) bool { return x != y })
	Not = named("not").
		bitwise("~$0", func(x, _ uint64) uint64 { return ^x }).
		bools("!$0", func(x, _ bool) bool { return !x })
	ShiftLeft = named("shift_left").
			bitwise("gen::shift_left($0, $1)", func(x, y uint64) uint64 { return x << y })
	ShiftRight = named("shift_right").
			integers("gen::shift_right($0, $1)", shiftRight[int64], shiftRight[uint64])
)

// choose takes a condition, and two values of any one type.
var choose = func() *Function {
	f := named("choose")
	for c := range f.forms {
		f.forms[c] = form{"$0 ? $1 : $2", func(out []uint64, args [][]uint64) {
			for i, condition := range args[0][:len(out)] {
				out[i] = args[2-toBool(condition != 0)][i]
			}
		}}
	}
	return f
}()

// multiplyAdd is x × y + z in float32, without the rounding of the product.
var multiplyAdd = &Function{name: "multiply_add", forms: [classCount]form{
	float32Class: {"fmaf($0, $1, $2)", func(out []uint64, args [][]uint64) {
		for i := range out {
			out[i] = toFloat32(math.FMA(fromFloat32(args[0][i]), fromFloat32(args[1][i]), fromFloat32(args[2][i])))
		}
	}},
}}

type integer interface{ int64 | uint64 }

func quotient[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	return x / y
}

func remainder[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	return x % y
}

// power rounds toward zero, so a negative exponent gives 0 unless x is 1 or -1.
func power[T integer](x, y T) T {
	if y < 0 && x != 1 && x+1 != 0 {
		return 0
	}
	result := T(1)
	for bits := uint64(y); bits != 0; bits >>= 1 {
		if bits&1 != 0 {
			result *= x
		}
		x *= x
	}
	return result
}

func shiftRight[T integer](x, y T) T { return x >> uint64(y) }

func larger[T integer | float64](x, y T) T {
	if x >= y || math.IsNaN(float64(x)) {
		return x
	}
	return y
}

func smaller[T integer | float64](x, y T) T {
	if x <= y || math.IsNaN(float64(x)) {
		return x
	}
	return y
}
