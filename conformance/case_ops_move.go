package conformance

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func moveTables() []opTable {
	return []opTable{
		{name: "fill", rows: fillRows, driverAlone: true},
		{name: "copy", rows: copyRows, driverAlone: true},
		{name: "cast", rows: castRows, driverAlone: true},
		{name: "reshape", rows: reshapeRows, driverAlone: true},
		{name: "known-draws", rows: knownDraws, driverAlone: true},
		{name: "flip-and-concat", rows: flipAndConcatRows},
		{name: "sliding-windows", rows: slidingWindowRows},
		{name: "pad", rows: padRows},
	}
}

func fillRows() []opRow {
	return slices.Concat(
		fillsOf(f32, 0.1), fillsOf(f32, math.NaN()), fillsOf(f16, math.Inf(-1)), fillsOf(bf16, -2.7), fillsOf(f64, 0.1),
		fillsOf[int64](i32, math.MinInt32), fillsOf[int64](i64, -1<<60), fillsOf[uint64](u8, 255),
		[]opRow{
			fullRow[int64](i64, 1<<60+1, 3),
			fullRow[uint64](u64, math.MaxUint64, 3),
			fullRow[int64](i8, -128),
			fullRow[uint64](boolean, 1, 3),
			fullRow[int64](f16, 2049, 3),
		},
	)
}

func fillsOf[T number](dtype platform.DType, value T) []opRow {
	return lo.FlatMap(oddShapes, func(shape []int, _ int) []opRow {
		run := func(s *scope, _ []*tensor) *tensor {
			return writeBetweenOnes(s, dtype, shape, func(dst *tensor) { ops.Fill(s, dst, float64(value)) })
		}
		want := func() outcome { return betweenOnes(filled(value, shape...)).exactly(dtype) }
		return []opRow{newRow("Fill", run, want).needing(dtype), fullRow(dtype, value, shape...)}
	})
}

func fullRow[T number](dtype platform.DType, value T, shape ...int) opRow {
	run := func(s *scope, _ []*tensor) *tensor { return ops.Full(s, dtype, value, shape...) }
	return newRow("Full", run, func() outcome { return filled(value, shape...).exactly(dtype) }).needing(dtype)
}

// writeBetweenOnes has write fill a strided view of that shape, in which each element lies between two ones. It
// returns the tensor that has them all.
func writeBetweenOnes(s *scope, dtype platform.DType, shape []int, write func(dst *tensor)) *tensor {
	whole := ops.Full(s, dtype, 1, slices.Concat(shape, ints(3))...)
	write(s.View(whole, platform.Index(-1, 1)))
	return whole
}

// betweenOnes is the reference for writeBetweenOnes.
func betweenOnes[T number](a grid[T]) grid[T] {
	values := lo.FlatMap(a.values, func(v T, _ int) []T { return []T{1, v, 1} })
	return grid[T]{slices.Concat(a.shape, ints(3)), values}
}

func copyRows() []opRow {
	return slices.Concat(
		copiesOf[float64](f32), copiesOf[float64](f16), copiesOf[float64](bf16),
		copiesOf[int64](i32), copiesOf[int64](i64), copiesOf[uint64](u8),
	)
}

func copiesOf[T number](dtype platform.DType) []opRow {
	rows := []opRow{copyRow[T](dtype, dense, ints(5, 1), ints(3, 5, 7)), overlappingCopyRow[T](dtype)}
	for _, shape := range oddShapes {
		rows = append(rows, copyRow[T](dtype, scattered, shape, shape))
	}
	return rows
}

func copyRow[T number](dtype platform.DType, how placement, from, to []int) opRow {
	src := randomGrid[T](dtype, 1, from...).withSpecials()
	op := func(s *scope, src *tensor) *tensor {
		return writeBetweenOnes(s, dtype, to, func(dst *tensor) { ops.Copy(s, dst, src) })
	}
	return unaryRow("Copy", op, src.as(dtype, how), func() outcome {
		return betweenOnes(tabulate(to, func(i []int) T { return src.at(i...) })).exactly(dtype)
	})
}

// overlappingCopyRow transposes a matrix in place.
func overlappingCopyRow[T number](dtype platform.DType) opRow {
	x := randomGrid[T](dtype, 1, 37, 37)
	op := func(s *scope, x *tensor) *tensor {
		m := s.Empty(dtype, 37, 37)
		ops.Copy(s, m, x)
		ops.Copy(s, m, s.View(m, platform.Transpose(0, 1)))
		return m
	}
	return unaryRow("Copy", op, x.as(dtype, dense), func() outcome {
		return tabulate(x.shape, func(i []int) T { return x.at(i[1], i[0]) }).exactly(dtype)
	})
}

// These have the layouts. The case ops/casts-every-type has the extreme values of every pair of types.
func castRows() []opRow {
	return inEveryForm(allTypes, func(from platform.DType, how placement) []opRow {
		x := drawFor(from, 1, 3, 5, 7)
		return lo.Map(allTypes, func(to platform.DType, _ int) opRow {
			op := func(s *scope, x *tensor) *tensor { return ops.Cast(s, x, to) }
			return unaryRow("Cast", op, x.as(from, how), func() outcome {
				if to.IsFloat() || !from.IsFloat() {
					return x.exactly(to)
				}
				saturated := tabulate(x.shape, func(i []int) int64 { return clamped(x.at(i...), to).Int64() })
				return saturated.exactly(to)
			})
		})
	})
}

func reshapeRows() []opRow {
	return []opRow{
		reshapeRow[float64](f32, dense, ints(3, 5, 7), ints(-1, 7), ints(15, 7)),
		reshapeRow[float64](f32, scattered, ints(3, 5, 7), ints(7, -1), ints(7, 15)),
		reshapeRow[float64](bf16, scattered, ints(6, 7), ints(2, 3, 1, 7), ints(2, 3, 1, 7)),
		reshapeRow[float64](f32, scattered, ints(0, 3), ints(5, 0), ints(5, 0)),
		reshapeRow[int64](i64, columnMajor, ints(5, 7), ints(-1), ints(35)),
		reshapeRow[uint64](boolean, dense, ints(1, 1), nil, nil),
	}
}

func reshapeRow[T number](dtype platform.DType, how placement, from, asked, to []int) opRow {
	x := randomGrid[T](dtype, 1, from...)
	want := func() outcome { return x.reshaped(to...).exactly(dtype) }
	return unaryRow("Reshape", over(ops.Reshape, asked), x.as(dtype, how), want)
}

// knownDraws has the first draws from a seed of 0. The cases ops/uniform and ops/normal check the distributions.
func knownDraws() []opRow {
	// These are the generator's published words for a zero key and counter.
	words := []uint32{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}
	fractions := func(bits int) array {
		return tabulate(ints(4), func(i []int) float64 { return math.Ldexp(float64(words[i[0]]>>(32-bits)), -bits) })
	}
	// This is the Box-Muller transform, with the first of each pair moved up a step so that it is never 0.
	normals := tabulate(ints(4), func(i []int) float64 {
		pair := fractions(24).values[i[0]/2*2:]
		wave := inTurn(i[0], math.Sin, math.Cos)
		return math.Sqrt(-2*math.Log(pair[0]+0x1p-24)) * wave(2*math.Pi*pair[1])
	})
	row := func(name string, from distribution, dtype platform.DType, want outcome) opRow {
		run := func(s *scope, _ []*tensor) *tensor { return from(s, ops.Seed(s, 0), dtype, 4) }
		return newRow(name, run, func() outcome { return want })
	}
	seed := func(s *scope, _ []*tensor) *tensor { return ops.Seed(s, -1<<60-1) }
	return []opRow{
		newRow("Seed", seed, func() outcome { return grid[int64]{ints(2), []int64{-1<<60 - 1, 0}}.exactly(i64) }),
		row("Uniform", ops.Uniform, f32, fractions(24).exactly(f32)),
		row("Uniform", ops.Uniform, f16, fractions(11).exactly(f16)),
		row("Uniform", ops.Uniform, bf16, fractions(8).exactly(bf16)),
		row("Normal", ops.Normal, f32, normals.within(tolerance{ulps: 8, floor: 1}, f32)),
		row("Normal", ops.Normal, bf16, normals.within(tolerance{ulps: 8, floor: 1}, bf16)),
	}
}

func flipAndConcatRows() []opRow {
	return []opRow{
		flipRow[float64](f32, scattered, ints(3, 5, 7), -1, 0),
		flipRow[float64](f32, dense, ints()),
		flipRow[float64](f32, dense, ints(0, 3), 1),
		flipRow[float64](f16, aligned, ints(249, 264), 1),
		flipRow[float64](platform.Float8E5M2, dense, ints(5, 7), 0),
		flipRow[int64](i64, dense, ints(3, 5, 7)),

		concatRow[float64](f32, scattered, ints(3, 0, 7), 1, 5, 0, 1, 2),
		concatRow[float64](f32, dense, ints(0), 0, 257),
		concatRow[float64](f32, dense, ints(0, 0), 1, 2, 3),
		// Wide loads must not straddle two parts.
		concatRow[float64](bf16, aligned, ints(249, 0), -1, 128, 136),
		concatRow[float64](f16, aligned, ints(249, 0), -1, 131, 133),
		// One kernel takes no more than eight parts.
		concatRow[int64](i64, dense, ints(3, 0), -1, 1, 2, 3, 1, 2, 3, 1, 2, 3, 4),
		concatRow[uint64](boolean, dense, ints(0, 5), 0, 2, 3),
	}
}

func flipRow[T number](dtype platform.DType, how placement, shape []int, dims ...int) opRow {
	x := randomGrid[T](dtype, 1, shape...).withSpecials()
	want := func() outcome { return flipped(x, dims).exactly(dtype) }
	return unaryRow("Flip", over(ops.Flip, dims), x.as(dtype, how), want)
}

// concatRow joins parts of one shape, apart from their lengths along dim.
func concatRow[T number](dtype platform.DType, how placement, shape []int, dim int, lengths ...int) opRow {
	axis := array{shape: shape}.axis(dim)
	parts := lo.Map(lengths, func(length, i int) grid[T] {
		return randomGrid[T](dtype, uint64(i), replaced(shape, axis, length)...).withSpecials()
	})
	run := func(s *scope, in []*tensor) *tensor { return ops.Concat(s, dim, in...) }
	want := func() outcome { return concatenated(dim, parts).exactly(dtype) }
	operands := lo.Map(parts, func(part grid[T], _ int) operand { return part.as(dtype, how) })
	return newRow("Concat", run, want, operands...)
}

func slidingWindowRows() []opRow {
	return []opRow{
		slidingWindowRow[float64](f32, dense, ints(3, 35), -1, 33, 1),
		slidingWindowRow[float64](f16, aligned, ints(249, 262), 1, 8, 3),
		slidingWindowRow[int64](i64, scattered, ints(2, 11, 3), 1, 2, 4),
	}
}

func slidingWindowRow[T number](dtype platform.DType, how placement, shape []int, dim, size, step int) opRow {
	x := randomGrid[T](dtype, 1, shape...).withSpecials()
	run := func(s *scope, x *tensor) *tensor { return ops.SlidingWindows(s, x, dim, size, step) }
	want := func() outcome { return slidingWindows(x, dim, size, step).exactly(dtype) }
	return unaryRow("SlidingWindows", run, x.as(dtype, how), want)
}

func padRows() []opRow {
	type config = ops.PadConfig
	rows := []opRow{
		padRow[float64](f32, dense, config{Before: ints(1, 0, 2), After: ints(3), Value: -0.1}, 3, 5, 7),
		padRow[float64](f32, dense, config{Before: ints(2, 1), Value: math.Inf(-1)}, 0, 3),
		padRow[float64](f32, dense, config{Before: ints(-2), After: ints(-3)}, 3, 5),
		padRow[float64](f16, aligned, config{Before: ints(1, 3), After: ints(0, 5)}, 249, 256),
		padRow[int64](i64, scattered, config{Before: ints(-1, 2), After: ints(2, -3), Value: -1 << 60}, 5, 7),
		padRow[uint64](boolean, dense, config{After: ints(3), Value: 1}, 5),
	}
	for i, mode := range []ops.PadMode{ops.PadReflect, ops.PadEdge, ops.PadWrap} {
		// This is longer than the tensor itself.
		long := config{Before: ints(2, 1, 9), After: ints(0, 4, 11), Mode: mode}
		// This takes as much off one end as it adds to the other.
		shifted := config{Before: ints(-2, 2), After: ints(2, -2), Mode: mode}
		rows = append(rows,
			padRow[float64](f32, scattered, long, 3, 1, 4),
			padRow[float64](inTurn(i, f16, bf16), dense, shifted, 6, 7),
		)
	}
	return rows
}

func padRow[T number](dtype platform.DType, how placement, cfg ops.PadConfig, shape ...int) opRow {
	x := randomGrid[T](dtype, 1, shape...).withSpecials()
	op := func(s *scope, x *tensor) *tensor { return ops.Pad(s, x, cfg) }
	return unaryRow("Pad", op, x.as(dtype, how), func() outcome { return paddedGrid(x, cfg).exactly(dtype) })
}
