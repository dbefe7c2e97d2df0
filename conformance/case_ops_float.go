package conformance

import (
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// These tables have the elementwise operations on floats. A function of the C library has the error, in units in the
// last place, that CUDA's programming guide gives for it.

type (
	unaryOp  = func(s *scope, x *tensor) *tensor
	binaryOp = func(s *scope, x, y *tensor) *tensor
)

type floatUnary struct {
	name      string
	op        unaryOp
	reference func(x float64) float64
	tolerance tolerance
}

type floatBinary struct {
	name      string
	op        binaryOp
	reference func(x, y float64) float64
	tolerance tolerance
}

func ulps(n float64) tolerance { return tolerance{ulps: n} }

var (
	correctlyRounded = tolerance{}
	// Far below zero, GELU magnifies the rounding of its argument.
	geluTolerance = tolerance{ulps: 10, floor: 1.0 / 16}
)

var floatUnaries = []floatUnary{
	{"Exp", ops.Exp, math.Exp, ulps(2)},
	{"Expm1", ops.Expm1, math.Expm1, ulps(2)},
	{"Log", ops.Log, math.Log, ulps(2)},
	{"Log1p", ops.Log1p, math.Log1p, ulps(2)},
	{"Sqrt", ops.Sqrt, math.Sqrt, correctlyRounded},
	{"Rsqrt", ops.Rsqrt, func(x float64) float64 { return 1 / math.Sqrt(x) }, ulps(2)},
	{"Reciprocal", ops.Reciprocal, func(x float64) float64 { return 1 / x }, correctlyRounded},
	{"Sin", ops.Sin, math.Sin, ulps(2)},
	{"Cos", ops.Cos, math.Cos, ulps(2)},
	{"Tan", ops.Tan, math.Tan, ulps(4)},
	{"Asin", ops.Asin, math.Asin, ulps(4)},
	{"Acos", ops.Acos, math.Acos, ulps(3)},
	{"Atan", ops.Atan, math.Atan, ulps(2)},
	{"Sinh", ops.Sinh, math.Sinh, ulps(3)},
	{"Cosh", ops.Cosh, math.Cosh, ulps(2)},
	{"Asinh", ops.Asinh, math.Asinh, ulps(3)},
	{"Acosh", ops.Acosh, math.Acosh, ulps(4)},
	{"Atanh", ops.Atanh, math.Atanh, ulps(3)},
	{"Erf", ops.Erf, math.Erf, ulps(2)},
	{"Floor", ops.Floor, math.Floor, correctlyRounded},
	{"Ceil", ops.Ceil, math.Ceil, correctlyRounded},
	{"Round", ops.Round, math.RoundToEven, correctlyRounded},
	{"Trunc", ops.Trunc, math.Trunc, correctlyRounded},
	{"Neg", ops.Neg, negated[float64], correctlyRounded},
	{"Abs", ops.Abs, math.Abs, correctlyRounded},
	{"Sign", ops.Sign, signum[float64], correctlyRounded},
	{"IsNaN", ops.IsNaN, func(x float64) float64 { return oneIf[float64](math.IsNaN(x)) }, correctlyRounded},
	{"IsInf", ops.IsInf, func(x float64) float64 { return oneIf[float64](math.IsInf(x, 0)) }, correctlyRounded},
	{"Softplus", ops.Softplus, softplus, ulps(4)},
	{"Mish", ops.Mish, func(x float64) float64 { return x * math.Tanh(softplus(x)) }, tolerance{ulps: 8, floor: 1e-30}},
	{"GELUTanh", ops.GELUTanh, approximateGELU, geluTolerance},
	{"HardSigmoid", ops.HardSigmoid, hardLogistic, tolerance{ulps: 1, floor: 1}},
	{"HardSwish", ops.HardSwish, func(x float64) float64 { return x * hardLogistic(x) }, tolerance{ulps: 2, floor: 2}},
	{"LeakyReLU", bound(ops.LeakyReLU, 0.3), func(x float64) float64 { return max(x, 0.3*x) }, ulps(1)},
	{"ELU", bound(ops.ELU, 1.7), func(x float64) float64 { return lo.Ternary(x < 0, 1.7*math.Expm1(x), x) }, ulps(3)},
	{"AddScalar", bound(ops.AddScalar, -2.9), func(x float64) float64 { return x - 2.9 }, tolerance{ulps: 1, floor: 3}},
	{"MulScalar", bound(ops.MulScalar, 0.1), func(x float64) float64 { return x * 0.1 }, ulps(1)},
}

var floatBinaries = []floatBinary{
	{"Pow", ops.Pow, math.Pow, ulps(8)},
	{"Maximum", ops.Maximum, larger[float64], correctlyRounded},
	{"Minimum", ops.Minimum, smaller[float64], correctlyRounded},
	{"Mod", ops.Mod, floatModulo, correctlyRounded},
	{"Rem", ops.Rem, math.Mod, correctlyRounded},
	{"Equal", ops.Equal, isEqual[float64], correctlyRounded},
	{"NotEqual", ops.NotEqual, isNotEqual[float64], correctlyRounded},
	{"Less", ops.Less, isLess[float64], correctlyRounded},
	{"LessEqual", ops.LessEqual, isLessEqual[float64], correctlyRounded},
	{"Greater", ops.Greater, isGreater[float64], correctlyRounded},
	{"GreaterEqual", ops.GreaterEqual, isGreaterEqual[float64], correctlyRounded},
}

// These have prebuilt kernels for f32, f16 and bf16, so more rows cost no more compilation.
var (
	prebuiltUnaries = []floatUnary{
		{"ReLU", ops.ReLU, rectified[float64], correctlyRounded},
		{"Tanh", ops.Tanh, math.Tanh, ulps(2)},
		{"Sigmoid", ops.Sigmoid, logistic, ulps(3)},
		{"SiLU", ops.SiLU, func(x float64) float64 { return x * logistic(x) }, ulps(4)},
		{"GELU", ops.GELU, exactGELU, geluTolerance},
	}
	prebuiltBinaries = []floatBinary{
		{"Add", ops.Add, plus[float64], correctlyRounded},
		{"Sub", ops.Sub, minus[float64], correctlyRounded},
		{"Mul", ops.Mul, times[float64], correctlyRounded},
		{"Div", ops.Div, func(x, y float64) float64 { return x / y }, correctlyRounded},
	}
)

// bound fixes an operation's last argument.
func bound[T ops.Number](op func(*scope, *tensor, T) *tensor, last T) unaryOp {
	return func(s *scope, x *tensor) *tensor { return op(s, x, last) }
}

// scaleAdd rounds its product to the given type.
func scaleAdd(product platform.DType) floatBinary {
	const a = float32(-0.7)
	op := func(s *scope, x, y *tensor) *tensor { return ops.ScaleAdd(s, a, x, y) }
	reference := func(x, y float64) float64 { return filled(float64(a)*x).heldIn(product).at() + y }
	return floatBinary{"ScaleAdd", op, reference, correctlyRounded}
}

func floatTables() []opTable {
	tables := slices.Concat(
		numberedTables("unary-floats", floatUnaries, 13, floatUnary.sampledRows),
		numberedTables("binary-floats", floatBinaries, 13, floatBinary.sampledRows),
		[]opTable{
			{name: "scale-add", rows: scaleAdd(f32).everyRow, driverAlone: true},
			{name: "arithmetic-in-f64", rows: arithmeticInF64},
			{name: "elementwise-layouts", rows: elementwiseLayouts},
		},
	)
	for _, f := range prebuiltUnaries {
		tables = append(tables, opTable{name: strings.ToLower(f.name), rows: f.everyRow, driverAlone: true})
	}
	for _, f := range prebuiltBinaries {
		tables = append(tables, opTable{name: strings.ToLower(f.name), rows: f.everyRow, driverAlone: true})
	}
	return tables
}

// resultType returns the type that an elementwise operation makes of its operands'.
func resultType(op string, operands platform.DType) platform.DType {
	predicates := []string{"IsNaN", "IsInf", "Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"}
	return lo.Ternary(slices.Contains(predicates, op), boolean, operands)
}

func unaryRow(name string, op unaryOp, x operand, want func() outcome) opRow {
	return newRow(name, func(s *scope, in []*tensor) *tensor { return op(s, in[0]) }, want, x)
}

func binaryRow(name string, op binaryOp, x, y operand, want func() outcome) opRow {
	return newRow(name, func(s *scope, in []*tensor) *tensor { return op(s, in[0], in[1]) }, want, x, y)
}

func (f floatUnary) row(dtype platform.DType, how placement, x array) opRow {
	want := func() outcome { return x.apply(f.reference).within(f.tolerance, resultType(f.name, dtype)) }
	return unaryRow(f.name, f.op, x.as(dtype, how), want).needing(resultType(f.name, dtype))
}

// row places x as it is told to, and y densely unless x is aligned.
func (f floatBinary) row(dtype platform.DType, how placement, x, y array) opRow {
	want := func() outcome { return combined(x, y, f.reference).within(f.tolerance, resultType(f.name, dtype)) }
	second := y.as(dtype, lo.Ternary(how == aligned, aligned, dense))
	return binaryRow(f.name, f.op, x.as(dtype, how), second, want).needing(resultType(f.name, dtype))
}

func (f floatUnary) edgeRow(dtype platform.DType, how placement) opRow {
	return f.row(dtype, how, edgeFloats(dtype, 288).reshaped(5, 7, 9))
}

// edgeRow takes every pair of the edge values, by broadcasting a column against a row.
func (f floatBinary) edgeRow(dtype platform.DType, how placement) opRow {
	edges := edgeFloats(dtype, 10)
	return f.row(dtype, how, edges.reshaped(len(edges.values), 1), edges)
}

// sampled returns the rows for the i-th operation of a table: f32, one 16-bit type, and f64 for every third.
func sampled(i int, row func(platform.DType, placement) opRow) []opRow {
	rows := []opRow{row(f32, inTurn(i, dense, scattered)), row(inTurn(i/2, f16, bf16), inTurn(i, scattered, dense))}
	if i%3 == 0 {
		rows = append(rows, row(f64, dense))
	}
	return rows
}

func (f floatUnary) sampledRows(i int) []opRow  { return sampled(i, f.edgeRow) }
func (f floatBinary) sampledRows(i int) []opRow { return sampled(i, f.edgeRow) }

var oddShapes = [][]int{{}, {0, 3}, {1}, {257}, {3, 5, 7}}

// inEveryForm returns the rows for each of the types, both dense and scattered.
func inEveryForm(dtypes []platform.DType, rows func(platform.DType, placement) []opRow) []opRow {
	return lo.FlatMap(dtypes, func(dtype platform.DType, _ int) []opRow {
		return slices.Concat(rows(dtype, dense), rows(dtype, scattered))
	})
}

func (f floatUnary) everyRow() []opRow {
	return inEveryForm(floatTypes, func(dtype platform.DType, how placement) []opRow {
		rows := []opRow{f.edgeRow(dtype, how)}
		for _, shape := range oddShapes {
			rows = append(rows, f.row(dtype, how, randomFloats(dtype, 1, 4, shape...)))
		}
		return rows
	})
}

func (f floatBinary) everyRow() []opRow {
	return inEveryForm(floatTypes, func(dtype platform.DType, how placement) []opRow {
		rows := []opRow{f.edgeRow(dtype, how), f.randomRow(dtype, how, []int{5, 1}, []int{3, 1, 7})}
		for _, shape := range oddShapes {
			rows = append(rows, f.randomRow(dtype, how, shape, shape))
		}
		return rows
	})
}

func (f floatBinary) randomRow(dtype platform.DType, how placement, xShape, yShape []int) opRow {
	return f.row(dtype, how, randomFloats(dtype, 1, 4, xShape...), randomFloats(dtype, 2, 4, yShape...))
}

func arithmeticInF64() []opRow {
	rows := []opRow{scaleAdd(f64).edgeRow(f64, dense)}
	for _, f := range prebuiltUnaries {
		rows = append(rows, f.edgeRow(f64, scattered))
	}
	for _, f := range prebuiltBinaries {
		rows = append(rows, f.edgeRow(f64, dense))
	}
	return rows
}

// elementwiseLayouts takes a few operations through the forms of an elementwise kernel. From 65,536 elements on, each
// thread takes as many adjacent ones as divide the last dimension, and moves them together if they are aligned.
func elementwiseLayouts() []opRow {
	neg := floatUnary{"Neg", ops.Neg, negated[float64], correctlyRounded}
	maximum := floatBinary{"Maximum", ops.Maximum, larger[float64], correctlyRounded}
	less := floatBinary{"Less", ops.Less, isLess[float64], correctlyRounded}
	return []opRow{
		neg.row(f32, dense, randomFloats(f32, 1, 4)),
		neg.row(f16, scattered, randomFloats(f16, 1, 4, 0, 3)),
		neg.row(f32, scattered, randomFloats(f32, 1, 4, 2, 3, 1, 2, 3, 2, 3)),
		maximum.randomRow(bf16, scattered, []int{5, 1}, []int{3, 1, 7}),
		maximum.randomRow(f32, dense, []int{}, []int{257}),
		maximum.randomRow(f32, dense, []int{3, 1}, []int{0}),

		neg.row(f32, aligned, randomFloats(f32, 1, 4, 1<<16+4)),
		neg.row(f16, dense, randomFloats(f16, 1, 4, 1<<16+8)),
		neg.row(f64, aligned, randomFloats(f64, 1, 4, 1<<16+2)),
		maximum.randomRow(bf16, aligned, []int{249, 264}, []int{264}),
		maximum.randomRow(f32, scattered, []int{255, 258}, []int{255, 1}),
		less.randomRow(f32, aligned, []int{249, 1}, []int{264}),
		whereRow[uint64](u8, aligned, []int{249, 264}, []int{264}, []int{249, 1}),
	}
}
