package conformance

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func indexTables() []opTable {
	return []opTable{
		{name: "gather", rows: gatherRows, driverAlone: true},
		{name: "gathers-along-any-dimension", rows: otherGatherRows},
		{name: "scatters", rows: scatterRows},
	}
}

// An indexCall describes the operands of a gather or a scatter.
type indexCall[T number] struct {
	dtype, indexType platform.DType
	how              placement
	shape            []int
	indices          grid[int64]
}

// indicesWithin returns random indices that are valid for a dimension of that length. Half count from its end.
func indicesWithin(length int64, shape ...int) grid[int64] {
	return randomGrid[int64](i64, 9, shape...).apply(func(v int64) int64 { return integerModulo(v, 2*length) - length })
}

func listedIndices(shape []int, values ...int64) grid[int64] { return grid[int64]{shape, values} }

func gatherRows() []opRow {
	return slices.Concat(
		gathersOf[float64](f32), gathersOf[float64](f16), gathersOf[float64](bf16),
		gathersOf[int64](i32), gathersOf[int64](i64), gathersOf[uint64](u8),
	)
}

func gathersOf[T number](dtype platform.DType) []opRow {
	rows := listedIndices(ints(2, 3), 4, 0, 2, 2, 1, 3)
	return []opRow{
		indexCall[T]{dtype, i32, dense, ints(5, 3, 7), rows}.gather(),
		indexCall[T]{dtype, i64, scattered, ints(5, 3, 7), rows}.gather(),
		indexCall[T]{dtype, i32, scattered, ints(5), listedIndices(ints(), 3)}.gather(),
		indexCall[T]{dtype, i64, dense, ints(5, 3), listedIndices(ints(0))}.gather(),
	}
}

func otherGatherRows() []opRow {
	type floats = indexCall[float64]
	return []opRow{
		floats{f32, i32, scattered, ints(3, 5, 7), indicesWithin(5, 2, 9)}.take(1),
		floats{f32, i64, dense, ints(3, 5), indicesWithin(5)}.take(-1),
		floats{f32, i64, dense, ints(3, 5), indicesWithin(3, 0)}.take(0),
		floats{f16, i64, aligned, ints(7, 264), indicesWithin(7, 249)}.take(0),
		floats{bf16, i32, aligned, ints(249, 7), indicesWithin(7, 264)}.take(1),
		indexCall[int64]{i64, i32, dense, ints(257), indicesWithin(257, 259)}.take(0),

		floats{f32, i64, scattered, ints(3, 5, 7), indicesWithin(5, 2, 9, 6)}.gatherElements(1),
		floats{bf16, i32, dense, ints(5, 7), indicesWithin(7, 5, 3)}.gatherElements(-1),
		indexCall[uint64]{boolean, i32, dense, ints(5, 7), indicesWithin(5, 1, 7)}.gatherElements(0),

		floats{f32, i64, scattered, ints(3, 5, 7), indicesWithin(3, 4, 3, 2)}.gatherND(0),
		floats{f16, i32, dense, ints(3, 5, 7, 2), indicesWithin(5, 3, 4, 2)}.gatherND(1),
		indexCall[uint64]{u64, i64, dense, ints(3, 5, 7), indicesWithin(3, 3)}.gatherND(0),
	}
}

// With ScatterReplace no two indices name one element. With the other modes many do.
func scatterRows() []opRow {
	type floats = indexCall[float64]
	distinct := listedIndices(ints(2, 3), 4, -1, 0, -7, 2, 5)
	repeated := indicesWithin(5, 2, 19, 6)
	tuples := indicesWithin(3, 37, 2)
	return []opRow{
		floats{f32, i64, scattered, ints(3, 7), distinct}.scatterElements(-1, ops.ScatterReplace),
		floats{f16, i32, dense, ints(3, 7), distinct}.scatterElements(1, ops.ScatterReplace),
		floats{f32, i32, dense, ints(3, 5, 7), repeated}.scatterElements(1, ops.ScatterAdd),
		floats{bf16, i64, scattered, ints(3, 5, 7), repeated}.scatterElements(1, ops.ScatterAdd),
		floats{f32, i32, dense, ints(3, 5, 7), repeated}.scatterElements(1, ops.ScatterMul),
		floats{f32, i32, dense, ints(5, 300), indicesWithin(5, 8, 300)}.scatterElements(0, ops.ScatterMax),
		floats{f64, i32, dense, ints(3, 5, 7), repeated}.scatterElements(1, ops.ScatterMin),
		floats{f32, i32, dense, ints(3, 5), indicesWithin(5, 3, 0)}.scatterElements(1, ops.ScatterAdd),
		indexCall[int64]{i64, i64, dense, ints(5), indicesWithin(5, 1031)}.scatterElements(0, ops.ScatterAdd),
		indexCall[uint64]{u8, i32, dense, ints(3, 5, 7), repeated}.scatterElements(1, ops.ScatterMax),

		floats{f32, i32, scattered, ints(7, 7, 3), distinct.reshaped(3, 2)}.scatterND(ops.ScatterReplace),
		floats{f16, i64, aligned, ints(3, 1<<15), listedIndices(ints(2, 1), -1, 0)}.scatterND(ops.ScatterReplace),
		floats{f32, i64, dense, ints(3, 5, 7), tuples}.scatterND(ops.ScatterAdd),
		floats{f16, i32, scattered, ints(3, 5), tuples}.scatterND(ops.ScatterMax),
		indexCall[int64]{i32, i32, dense, ints(3, 5, 7), indicesWithin(3, 2, 3, 1)}.scatterND(ops.ScatterMul),
		indexCall[int64]{i8, i64, dense, ints(3, 5, 7), tuples}.scatterND(ops.ScatterMin),
		indexCall[uint64]{boolean, i64, dense, ints(7, 7), distinct.reshaped(3, 2)}.scatterND(ops.ScatterReplace),
	}
}

func (c indexCall[T]) gather() opRow {
	return c.gatherRow("Gather", ops.Gather, rowIndexing(c.shape, c.indices))
}

func (c indexCall[T]) take(dim int) opRow {
	op := func(s *scope, x, indices *tensor) *tensor { return ops.Take(s, x, dim, indices) }
	return c.gatherRow("Take", op, takeIndexing(c.shape, dim, c.indices))
}

func (c indexCall[T]) gatherElements(dim int) opRow {
	op := func(s *scope, x, indices *tensor) *tensor { return ops.GatherElements(s, x, dim, indices) }
	return c.gatherRow("GatherElements", op, elementIndexing(c.shape, dim, c.indices))
}

func (c indexCall[T]) gatherND(batchDims int) opRow {
	op := func(s *scope, x, indices *tensor) *tensor { return ops.GatherND(s, x, indices, batchDims) }
	return c.gatherRow("GatherND", op, tupleIndexing(c.shape, c.indices, batchDims))
}

func (c indexCall[T]) gatherRow(name string, op binaryOp, by indexing) opRow {
	x := randomGrid[T](c.dtype, 1, c.shape...).withSpecials()
	want := func() outcome { return gathered(x, by).exactly(c.dtype) }
	return binaryRow(name, op, x.as(c.dtype, c.how), c.indices.as(c.indexType, c.how), want)
}

func (c indexCall[T]) scatterElements(dim int, mode ops.ScatterMode) opRow {
	run := func(s *scope, in []*tensor) *tensor { return ops.ScatterElements(s, in[0], dim, in[1], in[2], mode) }
	return c.scatterRow("ScatterElements", run, elementIndexing(c.shape, dim, c.indices), mode)
}

func (c indexCall[T]) scatterND(mode ops.ScatterMode) opRow {
	run := func(s *scope, in []*tensor) *tensor { return ops.ScatterND(s, in[0], in[1], in[2], mode) }
	return c.scatterRow("ScatterND", run, tupleIndexing(c.shape, c.indices, 0), mode)
}

func (c indexCall[T]) scatterRow(
	name string, run func(*scope, []*tensor) *tensor, by indexing, mode ops.ScatterMode,
) opRow {
	const mostUpdates = 12 // to one float
	x := randomGrid[T](c.dtype, 1, c.shape...)
	updates := randomGrid[T](c.dtype, 2, by.shape...).withSpecials()
	tol := map[ops.ScatterMode]tolerance{
		ops.ScatterAdd: sumTolerance(mostUpdates, 2),
		ops.ScatterMul: ulps(mostUpdates / 2),
	}[mode]
	want := func() outcome { return updated(x, updates, by, mode).within(tol, c.dtype) }
	return newRow(name, run, want, x.as(c.dtype, c.how), c.indices.as(c.indexType, c.how), updates.as(c.dtype, c.how))
}

// badIndexRows each have one index that is out of range for a dimension of 5.
func badIndexRows() []opRow {
	// The low 32 bits of the large ones are a valid index.
	rows := lo.FlatMap([]int64{5, -6, 1<<32 + 1, math.MinInt64}, func(bad int64, _ int) []opRow {
		call := func(shape []int, indexShape ...int) indexCall[float64] {
			return indexCall[float64]{f32, i64, dense, shape, listedIndices(indexShape, 1, 0, bad, 3)}
		}
		return []opRow{
			call(ints(5, 7), 4).gather(),
			call(ints(3, 5, 7), 4).take(1),
			call(ints(2, 5), 2, 2).gatherElements(1),
			call(ints(5, 5, 7), 2, 2).gatherND(0),
			call(ints(2, 5), 2, 2).scatterElements(1, ops.ScatterReplace),
			call(ints(2, 5), 2, 2).scatterElements(1, ops.ScatterAdd),
			call(ints(5, 5, 7), 2, 2).scatterND(ops.ScatterReplace),
			call(ints(5, 5, 7), 2, 2).scatterND(ops.ScatterMax),
		}
	})
	wide := indexCall[float64]{f16, i32, aligned, ints(5, 1<<15), listedIndices(ints(2), math.MinInt32, 4)}
	return append(rows,
		wide.take(0),
		// In Gather alone, no index counts from the end.
		indexCall[float64]{f32, i32, dense, ints(5, 7), listedIndices(ints(2), -1, 4)}.gather(),
		// A tensor with no elements has no valid index.
		indexCall[float64]{f32, i32, dense, ints(0, 7), listedIndices(ints(1), 0)}.take(0),
		indexCall[float64]{f32, i32, dense, ints(0, 7), listedIndices(ints(1, 1), 0)}.scatterND(ops.ScatterAdd),
	)
}

func badIndexFailsOnce(t *caseEnv) {
	rows := t.placeRows(badIndexRows())
	t.captureRows(rows)
	guards := t.newGuardArea()
	for _, row := range rows {
		result := t.own(t.stream.Run(t.ctx, row.step))[0]
		t.expectAssertions(t.stream.Sync(t.ctx), 1, "the index is out of range", "case_ops")
		// Reading the result itself would report the failure again.
		copied := t.resultOf(func(s *scope) *tensor { return ops.Cast(s, result, result.DType()) })
		t.expectOutcomes(row, []*tensor{copied})

		t.own(guards.run(row.step))
		t.expectAssertions(t.stream.Sync(t.ctx), 2) // each launch is made twice
		t.noErrorIn(row, guards.check())
	}
}
