package conformance

import (
	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// One thread sums a row of fewer than 256 elements, and a block shares a longer one.
func runningSumRows() []opRow {
	return []opRow{
		cumSumRow[float64](f32, dense, oneLane),
		cumSumRow[float64](f32, scattered, manyLanes),
		cumSumRow[float64](f32, dense, along(1, 2, 1031, 3)),
		cumSumRow[float64](f32, dense, along(0, 255, 259)),
		cumSumRow[float64](f32, dense, emptyRows),
		cumSumRow[float64](f16, dense, acrossOneLane),
		cumSumRow[float64](bf16, scattered, aBlockOfLanes),
		cumSumRow[float64](f64, dense, along(0, 256)),
		cumSumRow[int64](i64, dense, manyLanes),
		cumSumRow[int64](i8, scattered, acrossOneLane),
		cumSumRow[uint64](u64, dense, oneLane),
		cumSumRow[uint64](u32, dense, aBlockOfLanes),
	}
}

func cumSumRow[T number](dtype platform.DType, how placement, r rowShape) opRow {
	x := rowValues[T](dtype, r)
	return unaryRow("CumSum", bound(ops.CumSum, r.dims[0]), x.as(dtype, how), func() outcome {
		return mapLanes(x, r.dims[0], r.length(), runningSums[T]).within(sumTolerance(r.length(), 2), dtype)
	})
}

// Up to 128 elements are selected one by one. For more, or for all, the row is sorted. The narrow types have many ties.
func rankingRows() []opRow {
	const top, bottom = true, false
	return []opRow{
		rankRow[float64](top, 5, f32, dense, manyLanes),
		rankRow[float64](top, 129, f32, dense, manyLanes),
		rankRow[float64](top, 13, f32, scattered, oneLane),
		rankRow[float64](top, 1, f32, dense, oneElement),
		rankRow[float64](top, 0, f32, dense, oneLane),
		rankRow[float64](top, 2, f32, dense, noRows),
		rankRow[float64](top, 128, bf16, dense, aBlockOfLanes),
		rankRow[float64](top, 3, f64, dense, acrossOneLane),
		rankRow[float64](bottom, 4, f32, scattered, acrossOneLane),
		rankRow[float64](bottom, 259, f32, dense, manyLanes),
		rankRow[float64](bottom, 1031, bf16, dense, aBlockOfLanes),
		rankRow[float64](bottom, 200, f16, dense, along(0, 256, 3)),
		rankRow[int64](top, 7, i64, dense, aWarpOfLanes),
		rankRow[int64](bottom, 40, i8, dense, aBlockOfLanes),
		rankRow[uint64](top, 600, u8, scattered, aBlockOfLanes),
		rankRow[uint64](bottom, 13, u64, dense, oneLane),
	}
}

func rankRow[T number](largestFirst bool, k int, dtype platform.DType, how placement, r rowShape) opRow {
	x := rowValues[T](dtype, r)
	dim := r.dims[0]
	op := lo.Ternary(largestFirst, ops.TopK, ops.BottomK)
	return opRow{
		op:       lo.Ternary(largestFirst, "TopK", "BottomK"),
		operands: []operand{x.as(dtype, how)},
		run: func(s *scope, in []*tensor) []*tensor {
			values, indices := op(s, in[0], k, dim)
			return []*tensor{values, indices}
		},
		want: func() []outcome {
			places := mapLanes(x, dim, k, func(lane []T) []int64 { return ranked(lane, largestFirst)[:k] })
			return []outcome{gatheredElements(x, dim, places).exactly(dtype), places.exactly(i64)}
		},
	}
}
