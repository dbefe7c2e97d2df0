package conformance

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// A rowShape is an operand's shape, and the dimensions that an operation works along. The elements along those are
// a row, and the threads that share a row are its lanes.
type rowShape struct {
	shape []int
	dims  []int
}

func along(dim int, shape ...int) rowShape { return rowShape{shape, []int{dim}} }

// Each of these gives a reduction's kernel another form, unless the operand is scattered. Where a name has "across",
// adjacent threads take adjacent rows. A streamed row is too long for registers.
var (
	oneElement      = along(1, 1, 1)
	oneLane         = along(-1, 37, 13)
	oneWideLane     = along(-1, 300, 12)
	eightWideLanes  = along(1, 37, 20)
	aWarpOfLanes    = along(-1, 11, 101)
	twoWarpsOfLanes = along(-1, 1025, 131)
	manyLanes       = along(-1, 5, 259)
	aBlockOfLanes   = along(0, 1031)
	streamed        = along(-1, 2, 9001)
	streamedTwice   = along(-1, 33001) // for an operation that makes several passes
	acrossOneLane   = along(1, 3, 5, 7)
	acrossSomeLanes = along(0, 67, 37)
	acrossStreamed  = along(0, 1100, 17)
	evenParts       = along(-1, 2, 1<<15)
	unevenParts     = along(0, 40001)
	stridedParts    = along(0, 33001, 2)
	noRows          = along(1, 0, 4)
	emptyRows       = along(1, 3, 0)

	twoDimensions = rowShape{[]int{5, 7, 3, 9}, []int{-1, 1}}
	allDimensions = rowShape{[]int{3, 5, 7}, nil}
	noDimensions  = rowShape{[]int{}, nil}
	partsOfTwo    = rowShape{[]int{131, 257}, []int{0, 1}}
)

func (r rowShape) length() int {
	axes := axesOf(array{shape: r.shape}, r.dims)
	return size(lo.Map(axes, func(d, _ int) int { return r.shape[d] }))
}

// rowValues returns random values. They have NaN and infinities if there are rows enough for most to stay finite.
func rowValues[T number](dtype platform.DType, r rowShape) grid[T] {
	x := randomGrid[T](dtype, 1, r.shape...)
	if len(x.values) >= 5*r.length() {
		return x.withSpecials()
	}
	return x
}

func reduceTables() []opTable {
	return []opTable{
		{name: "sum", rows: plainLaneRows(sumRow[float64]), driverAlone: true},
		{name: "max", rows: plainLaneRows(maxRow[float64]), driverAlone: true},
		{name: "argmax", rows: plainLaneRows(argMaxRow[float64]), driverAlone: true},
		{name: "softmax", rows: plainLaneRows(softmaxRow), driverAlone: true},
		{name: "reduction-forms", rows: reductionForms},
		{name: "reductions-in-parts", rows: reductionsInParts},
		{name: "integer-reductions", rows: integerReductions},
		{name: "running-sums", rows: runningSumRows},
		{name: "top-k", rows: rankingRows},
	}
}

func plainLaneRows(row func(platform.DType, placement, rowShape) opRow) func() []opRow {
	return func() []opRow {
		return []opRow{
			row(f32, dense, manyLanes),
			row(f32, scattered, oneLane),
			row(f32, dense, oneElement),
			row(f32, dense, noRows),
			row(f16, dense, acrossOneLane),
			row(f16, scattered, aBlockOfLanes),
			row(bf16, dense, aWarpOfLanes),
		}
	}
}

func reductionForms() []opRow {
	return []opRow{
		reduceSumRow[float64](f32, scattered, twoDimensions),
		reduceSumRow[float64](f32, aligned, oneWideLane),
		reduceSumRow[float64](bf16, aligned, eightWideLanes),
		reduceSumRow[float64](f32, dense, eightWideLanes),
		reduceSumRow[float64](f32, dense, streamed),
		reduceSumRow[float64](f32, dense, acrossSomeLanes),
		reduceSumRow[float64](f64, dense, acrossStreamed),
		reduceSumRow[float64](f32, dense, noDimensions),
		sumRow[float64](f32, dense, emptyRows),
		reduceMeanRow[float64](f32, dense, twoDimensions),
		reduceMeanRow[float64](f16, scattered, allDimensions),
		reduceMeanRow[float64](f32, dense, emptyRows),
		reduceProdRow[float64](f32, dense, aWarpOfLanes),
		reduceProdRow[float64](f16, scattered, acrossOneLane),
		reduceProdRow[float64](f32, dense, emptyRows),
		reduceMaxRow[float64](f32, dense, acrossSomeLanes),
		reduceMaxRow[float64](bf16, scattered, twoDimensions),
		reduceMinRow[float64](f32, dense, aWarpOfLanes),
		reduceMinRow[float64](f16, dense, allDimensions),
		reduceMinRow[float64](f64, dense, manyLanes),
		argMaxRow[float64](bf16, dense, streamedTwice),
		argMaxRow[float64](f64, dense, acrossSomeLanes),
		argMinRow[float64](f32, aligned, eightWideLanes),
		argMinRow[float64](bf16, dense, acrossStreamed),
	}
}

// A few rows of 32,768 elements or more are cut into parts, which a second kernel combines.
func reductionsInParts() []opRow {
	return []opRow{
		reduceSumRow[float64](f32, aligned, evenParts),
		reduceSumRow[float64](f32, dense, unevenParts),
		reduceMeanRow[float64](f16, scattered, partsOfTwo),
		reduceProdRow[float64](f32, dense, unevenParts),
		reduceMaxRow[float64](bf16, dense, stridedParts),
		reduceMinRow[uint64](u64, dense, unevenParts),
		reduceMaxRow[int64](i16, dense, unevenParts),
		reduceMeanRow[int64](i8, dense, unevenParts),
	}
}

func integerReductions() []opRow {
	return []opRow{
		sumRow[int64](i64, dense, manyLanes),
		reduceSumRow[uint64](u8, scattered, twoDimensions),
		reduceMeanRow[int64](i32, dense, aWarpOfLanes),
		reduceMeanRow[uint64](u64, dense, oneLane),
		reduceProdRow[int64](i64, dense, acrossSomeLanes),
		reduceProdRow[uint64](u16, dense, aWarpOfLanes),
		maxRow[uint64](u64, dense, aWarpOfLanes),
		reduceMaxRow[int64](i8, scattered, acrossOneLane),
		reduceMaxRow[uint64](boolean, dense, along(1, 37, 2)),
		reduceMinRow[int64](i64, dense, oneLane),
		reduceMinRow[uint64](u32, aligned, eightWideLanes),
		reduceMinRow[uint64](boolean, scattered, along(0, 2, 37)),
		argMaxRow[uint64](u64, dense, oneLane),
		argMaxRow[uint64](boolean, dense, aWarpOfLanes),
		argMinRow[int64](i8, dense, aBlockOfLanes),
		argMinRow[int64](i64, scattered, acrossOneLane),
	}
}

// over fixes the dimensions that an operation works along.
func over(op func(*scope, *tensor, ...int) *tensor, dims []int) unaryOp {
	return func(s *scope, x *tensor) *tensor { return op(s, x, dims...) }
}

// A reduction is an operation that makes one U of each row.
type reduction[T, U number] struct {
	name      string
	op        unaryOp
	reference func(row []T) U
	tolerance tolerance
}

func (f reduction[T, U]) row(dtype platform.DType, how placement, r rowShape) opRow {
	return f.rowOf(rowValues[T](dtype, r), dtype, how, r)
}

func (f reduction[T, U]) rowOf(x grid[T], dtype platform.DType, how placement, r rowShape) opRow {
	result := lo.Ternary(f.name == "ArgMax" || f.name == "ArgMin", i64, dtype)
	want := func() outcome { return reduced(x, r.dims, f.reference).within(f.tolerance, result) }
	return unaryRow(f.name, f.op, x.as(dtype, how), want)
}

func sumRow[T number](dtype platform.DType, how placement, r rowShape) opRow {
	f := reduction[T, T]{"Sum", bound(ops.Sum, r.dims[0]), lo.Sum[T], sumTolerance(r.length(), 2)}
	return f.row(dtype, how, r)
}

func reduceSumRow[T number](dtype platform.DType, how placement, r rowShape) opRow {
	f := reduction[T, T]{"ReduceSum", over(ops.ReduceSum, r.dims), lo.Sum[T], sumTolerance(r.length(), 2)}
	return f.row(dtype, how, r)
}

func reduceMeanRow[T number](dtype platform.DType, how placement, r rowShape) opRow {
	f := reduction[T, T]{"ReduceMean", over(ops.ReduceMean, r.dims), meanOf[T], sumTolerance(1, 2)}
	return f.row(dtype, how, r)
}

// The factors are such that a long product stays in range: floats are near 1, and integers are odd.
func reduceProdRow[T number](dtype platform.DType, how placement, r rowShape) opRow {
	x := rowValues[T](dtype, r).apply(func(v T) T { return lo.Ternary(dtype.IsFloat(), 1+v/128, 2*v+1) })
	tol := ulps(2 * math.Sqrt(float64(r.length())))
	f := reduction[T, T]{"ReduceProd", over(ops.ReduceProd, r.dims), productOf[T], tol}
	return f.rowOf(x.heldIn(dtype), dtype, how, r)
}

func maxRow[T number](dtype platform.DType, how placement, r rowShape) opRow {
	f := reduction[T, T]{"Max", bound(ops.Max, r.dims[0]), slices.Max[[]T], correctlyRounded}
	return f.row(dtype, how, r)
}

// Signed values are all negative, so that a stray zero would be the largest.
func reduceMaxRow[T number](dtype platform.DType, how placement, r rowShape) opRow {
	x := rowValues[T](dtype, r)
	if dtype.IsFloat() || dtype.IsSigned() {
		x = x.apply(func(v T) T { return -max(magnitude(v), 1) })
	}
	f := reduction[T, T]{"ReduceMax", over(ops.ReduceMax, r.dims), slices.Max[[]T], correctlyRounded}
	return f.rowOf(x, dtype, how, r)
}

func reduceMinRow[T number](dtype platform.DType, how placement, r rowShape) opRow {
	f := reduction[T, T]{"ReduceMin", over(ops.ReduceMin, r.dims), slices.Min[[]T], correctlyRounded}
	return f.row(dtype, how, r)
}

func argMaxRow[T number](dtype platform.DType, how placement, r rowShape) opRow {
	f := reduction[T, int64]{"ArgMax", bound(ops.ArgMax, r.dims[0]), placeOfMax[T], correctlyRounded}
	return f.row(dtype, how, r)
}

func argMinRow[T number](dtype platform.DType, how placement, r rowShape) opRow {
	f := reduction[T, int64]{"ArgMin", bound(ops.ArgMin, r.dims[0]), placeOfMin[T], correctlyRounded}
	return f.row(dtype, how, r)
}
