package conformance

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// These tables have the elementwise operations on integers and bools, and those that take three operands.

type integerUnary struct {
	name     string
	op       unaryOp
	signed   func(x int64) int64
	unsigned func(x uint64) uint64
}

type integerBinary struct {
	name     string
	op       binaryOp
	signed   func(x, y int64) int64
	unsigned func(x, y uint64) uint64
}

var integerUnaries = []integerUnary{
	{"Neg", ops.Neg, negated[int64], negated[uint64]},
	{"Abs", ops.Abs, magnitude[int64], magnitude[uint64]},
	{"Sign", ops.Sign, signum[int64], signum[uint64]},
	{"ReLU", ops.ReLU, rectified[int64], rectified[uint64]},
	{"Not", ops.Not, bitNot[int64], bitNot[uint64]},
}

// C++ leaves these undefined for some operands, so each is taken through both widths of both signs.
var partialBinaries = []integerBinary{
	{"Div", ops.Div, quotient[int64], quotient[uint64]},
	{"Rem", ops.Rem, remainder[int64], remainder[uint64]},
	{"Mod", ops.Mod, integerModulo[int64], integerModulo[uint64]},
	{"Pow", ops.Pow, integerPower[int64], integerPower[uint64]},
	{"ShiftLeft", ops.ShiftLeft, shiftedLeft[int64], shiftedLeft[uint64]},
	{"ShiftRight", ops.ShiftRight, shiftedRight[int64], shiftedRight[uint64]},
	{"Mul", ops.Mul, times[int64], times[uint64]},
}

var integerBinaries = []integerBinary{
	{"Add", ops.Add, plus[int64], plus[uint64]},
	{"Sub", ops.Sub, minus[int64], minus[uint64]},
	{"Maximum", ops.Maximum, larger[int64], larger[uint64]},
	{"Minimum", ops.Minimum, smaller[int64], smaller[uint64]},
}

// These take bools too.
var logicalBinaries = []integerBinary{
	{"And", ops.And, bitAnd[int64], bitAnd[uint64]},
	{"Or", ops.Or, bitOr[int64], bitOr[uint64]},
	{"Xor", ops.Xor, bitXor[int64], bitXor[uint64]},
	{"Equal", ops.Equal, isEqual[int64], isEqual[uint64]},
	{"NotEqual", ops.NotEqual, isNotEqual[int64], isNotEqual[uint64]},
	{"Less", ops.Less, isLess[int64], isLess[uint64]},
	{"LessEqual", ops.LessEqual, isLessEqual[int64], isLessEqual[uint64]},
	{"Greater", ops.Greater, isGreater[int64], isGreater[uint64]},
	{"GreaterEqual", ops.GreaterEqual, isGreaterEqual[int64], isGreaterEqual[uint64]},
}

func integerTables() []opTable {
	return slices.Concat(
		numberedTables("unary-integers", integerUnaries, 20, func(f integerUnary, i int) []opRow {
			return lo.Map(integerSample(i), f.row)
		}),
		numberedTables("binary-integers", integerBinaries, 20, func(f integerBinary, i int) []opRow {
			return lo.Map(integerSample(i), f.row)
		}),
		numberedTables("integer-edges", partialBinaries, 10, func(f integerBinary, i int) []opRow {
			return lo.Map(slices.Concat(integerSample(i), integerSample(i+1)), f.row)
		}),
		numberedTables("logic", logicalBinaries, 13, func(f integerBinary, i int) []opRow {
			return lo.Map(append(integerSample(i), boolean), f.row)
		}),
		[]opTable{{name: "scalars-and-choices", rows: scalarsAndChoices}},
	)
}

// integerSample returns a type of 64 bits, and a narrower one of the other sign.
func integerSample(i int) []platform.DType {
	return []platform.DType{inTurn(i, i64, u64), inTurn(i, u8, i32, u32, i8, u16, i16)}
}

func (f integerUnary) row(dtype platform.DType, i int) opRow {
	how := inTurn(i, dense, scattered)
	if dtype.IsSigned() {
		return exactUnaryRow(f.name, f.op, f.signed, dtype, how)
	}
	return exactUnaryRow(f.name, f.op, f.unsigned, dtype, how)
}

func (f integerBinary) row(dtype platform.DType, i int) opRow {
	how := inTurn(i, dense, scattered)
	if dtype.IsSigned() {
		return exactBinaryRow(f.name, f.op, f.signed, dtype, how)
	}
	return exactBinaryRow(f.name, f.op, f.unsigned, dtype, how)
}

func exactUnaryRow[T integer](name string, op unaryOp, reference func(T) T, dtype platform.DType, how placement) opRow {
	x := edgeIntegers[T](dtype)
	return unaryRow(name, op, x.as(dtype, how), func() outcome { return x.apply(reference).exactly(dtype) })
}

// exactBinaryRow takes every pair of the edge values, by broadcasting a column against a row.
func exactBinaryRow[T integer](
	name string, op binaryOp, reference func(x, y T) T, dtype platform.DType, how placement,
) opRow {
	y := edgeIntegers[T](dtype)
	x := y.reshaped(len(y.values), 1)
	want := func() outcome { return combined(x, y, reference).exactly(resultType(name, dtype)) }
	return binaryRow(name, op, x.as(dtype, how), y.as(dtype, dense), want).needing(resultType(name, dtype))
}

func scalarsAndChoices() []opRow {
	const large, largest = int64(1<<60 + 1), uint64(math.MaxUint64)
	matrix, column, row := []int{5, 7}, []int{5, 1}, []int{7}
	return []opRow{
		exactUnaryRow("Not", ops.Not, func(x uint64) uint64 { return 1 - x }, boolean, scattered),
		exactUnaryRow("AddScalar", bound(ops.AddScalar, large), func(x int64) int64 { return x + large }, i64, dense),
		exactUnaryRow("AddScalar", bound(ops.AddScalar, -3.0), func(x int64) int64 { return x - 3 }, i8, scattered),
		exactUnaryRow("MulScalar", bound(ops.MulScalar, largest), negated[uint64], u64, scattered),
		exactUnaryRow("MulScalar", bound(ops.MulScalar, -7), func(x int64) int64 { return x * -7 }, i32, dense),

		clampRow[float64](f32, scattered, matrix, column, row),
		clampRow[float64](bf16, dense, matrix, []int{}, nil),
		clampRow[float64](f64, dense, row, nil, column),
		clampRow[float64](f16, scattered, matrix, nil, nil),
		clampRow[int64](i64, dense, matrix, row, column),
		clampRow[uint64](u8, scattered, matrix, row, column),

		whereRow[float64](f32, scattered, matrix, matrix, row),
		whereRow[float64](f16, dense, column, []int{3, 1, 7}, []int{}),
		whereRow[float64](platform.Float8E5M2, dense, matrix, matrix, matrix),
		whereRow[int64](i64, scattered, row, column, matrix),
		whereRow[uint64](boolean, dense, matrix, matrix, matrix),

		rangeRow(f32, 0.1, 0.7, 1031),
		rangeRow(bf16, 300.0, -1.5, 257),
		rangeRow(f64, -0.1, 1e-9, 5),
		rangeRow(i64, large, -3, 257),
		rangeRow(u64, largest-2, 1, 5),
		rangeRow[int64](u8, 250, -7, 41),
		rangeRow[int64](i32, 1, 1, 0),
	}
}

// optionalGrid is randomGrid, but leaves the operand out if the shape is nil.
func optionalGrid[T number](dtype platform.DType, seed uint64, shape []int) grid[T] {
	if shape == nil {
		return grid[T]{}
	}
	return randomGrid[T](dtype, seed, shape...)
}

func clampRow[T number](dtype platform.DType, how placement, shape, leastShape, mostShape []int) opRow {
	x := randomGrid[T](dtype, 1, shape...).withSpecials()
	least := optionalGrid[T](dtype, 2, leastShape)
	most := optionalGrid[T](dtype, 3, mostShape)
	run := func(s *scope, in []*tensor) *tensor { return ops.Clamp(s, in[0], in[1], in[2]) }
	want := func() outcome {
		return tabulate(commonShape(shape, leastShape, mostShape), func(i []int) T {
			raised := max(x.at(i...), least.atOr(x.at(i...), i...))
			return min(raised, most.atOr(raised, i...))
		}).exactly(dtype)
	}
	return newRow("Clamp", run, want, x.as(dtype, how), least.as(dtype, dense), most.as(dtype, how))
}

func whereRow[T number](dtype platform.DType, how placement, conditionShape, xShape, yShape []int) opRow {
	condition := randomGrid[uint64](boolean, 1, conditionShape...)
	x := randomGrid[T](dtype, 2, xShape...).withSpecials()
	y := randomGrid[T](dtype, 3, yShape...)
	run := func(s *scope, in []*tensor) *tensor { return ops.Where(s, in[0], in[1], in[2]) }
	want := func() outcome {
		return tabulate(commonShape(conditionShape, xShape, yShape), func(i []int) T {
			return lo.Ternary(condition.at(i...) == 1, x.at(i...), y.at(i...))
		}).exactly(dtype)
	}
	return newRow("Where", run, want, condition.as(boolean, how), x.as(dtype, how), y.as(dtype, how))
}

func rangeRow[T number](dtype platform.DType, start, step T, n int) opRow {
	run := func(s *scope, _ []*tensor) *tensor { return ops.Range(s, dtype, start, step, n) }
	want := func() outcome {
		distances := tabulate([]int{n}, func(i []int) T { return T(i[0]) * step })
		return distances.apply(func(distance T) T { return start + distance }).exactly(dtype)
	}
	return newRow("Range", run, want).needing(dtype)
}
