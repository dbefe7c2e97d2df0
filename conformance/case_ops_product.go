package conformance

import (
	"math"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

func productTables() []opTable {
	tables := []opTable{
		{name: "matmul", rows: plainProducts, driverAlone: true},
		{name: "products-as-reductions", rows: untiledProducts, hide: hideBLAS},
		{name: "batched-products", rows: batchedProducts, hide: hideBLAS},
		{name: "linear", rows: linearRows, hide: hideBLAS},
		{name: "products-for-a-library", rows: libraryProducts},
	}
	for _, dtype := range floatTypes {
		rows := func() []opRow { return tiledProducts(dtype) }
		tables = append(tables, opTable{name: "product-tiles-in-" + dtype.String(), rows: rows, hide: hideBLAS})
	}
	for _, dtype := range []platform.DType{f16, bf16} {
		rows := func() []opRow { return directProducts(dtype) }
		tables = append(tables, opTable{name: "direct-products-in-" + dtype.String(), rows: rows, hide: hideBLAS})
	}
	return tables
}

// hideBLAS sends every product to a generated kernel, whatever its size.
func hideBLAS(caps *driver.Capabilities) {
	caps.BLAS = nil
	caps.BatchedBLAS = nil
}

// A factor is the shape and the placement of one side of a product.
type factor struct {
	how   placement
	shape []int
}

func laid(how placement, shape ...int) factor { return factor{how, shape} }

// These are too small for a library.
func plainProducts() []opRow {
	return []opRow{
		matMulRow[float64](f32, laid(dense, 17, 33), laid(scattered, 33, 19)),
		matMulRow[float64](f32, laid(dense, 1, 1), laid(dense, 1, 1)),
		matMulRow[float64](f32, laid(dense, 3, 0), laid(dense, 0, 2)),
		matMulRow[float64](f32, laid(dense, 0, 3), laid(dense, 3, 2)),
		matMulRow[float64](f16, laid(scattered, 1, 67), laid(dense, 67, 35)),
		matMulRow[float64](bf16, laid(scattered, 7, 5), laid(scattered, 5, 9)),
	}
}

// tiledProducts lays each operand out each way, both for the widest loads and for loads of one element. Every shape
// has several tiles and ragged edges. Short sums get square tiles, and long ones deep tiles.
func tiledProducts(dtype platform.DType) []opRow {
	return []opRow{
		matMulRow[float64](dtype, laid(aligned, 72, 24), laid(aligned, 24, 80)),
		matMulRow[float64](dtype, laid(columnMajor, 72, 24), laid(columnMajor, 24, 80)),
		matMulRow[float64](dtype, laid(dense, 67, 19), laid(columnMajor, 19, 69)),
		matMulRow[float64](dtype, laid(columnMajor, 67, 19), laid(dense, 19, 69)),

		matMulRow[float64](dtype, laid(aligned, 40, 264), laid(columnMajor, 264, 24)),
		matMulRow[float64](dtype, laid(columnMajor, 40, 264), laid(aligned, 264, 24)),
		matMulRow[float64](dtype, laid(dense, 35, 261), laid(dense, 261, 19)),
		matMulRow[float64](dtype, laid(columnMajor, 35, 261), laid(columnMajor, 261, 19)),

		// With 96 tiles or more, long sums get square tiles too.
		matMulRow[float64](dtype, laid(aligned, 97, 5, 72), laid(columnMajor, 97, 72, 6)),
	}
}

// A small product of 16-bit operands goes straight to registers, if both have their terms adjacent. These have tiles of
// 16×8, 32×8, 32×16, 32×32 and 32×64 in turn, with ragged edges. Some have more terms than a block loads at once.
func directProducts(dtype platform.DType) []opRow {
	row := func(rows, terms, columns int) opRow {
		return matMulRow[float64](dtype, laid(aligned, rows, terms), laid(columnMajor, terms, columns))
	}
	if dtype == bf16 {
		return []opRow{row(5, 8, 7), row(65, 72, 372)}
	}
	return []opRow{row(19, 1576, 13), row(65, 200, 187), row(65, 40, 372), row(130, 24, 360), row(260, 264, 328)}
}

// A product with fewer than four rows, columns or terms is a reduction, and so is one of f64 or integers.
func untiledProducts() []opRow {
	return []opRow{
		matMulRow[float64](f32, laid(dense, 261), laid(dense, 261, 35)),
		matMulRow[float64](f32, laid(dense, 35, 261), laid(scattered, 261)),
		matMulRow[float64](f32, laid(dense, 1031), laid(dense, 1031)),
		matMulRow[float64](f32, laid(dense, 7), laid(dense, 3, 7, 5)),
		matMulRow[float64](f16, laid(aligned, 3, 264), laid(columnMajor, 264, 37)),
		matMulRow[float64](bf16, laid(scattered, 17, 3), laid(dense, 3, 19)),
		matMulRow[float64](f64, laid(dense, 2, 17, 33), laid(columnMajor, 33, 19)),
		matMulRow[int64](i64, laid(dense, 7, 33), laid(scattered, 33, 9)),
		matMulRow[int64](i8, laid(scattered, 2, 5, 7), laid(dense, 2, 7, 9)),
		matMulRow[uint64](u32, laid(dense, 5, 67), laid(dense, 67)),
	}
}

func batchedProducts() []opRow {
	return []opRow{
		matMulRow[float64](f32, laid(dense, 3, 1, 9, 7), laid(dense, 5, 7, 11)),
		matMulRow[float64](f32, laid(dense, 2, 0, 9, 7), laid(dense, 7, 11)),
		matMulRow[float64](f16, laid(scattered, 5, 3, 17, 20), laid(dense, 20, 6)),
		matMulRow[float64](bf16, laid(dense, 9, 133), laid(scattered, 2, 3, 133, 5)),
		// The batches share b, and so make enough rows for a tile.
		matMulRow[float64](f32, laid(dense, 37, 1, 12), laid(dense, 1, 12, 9)),
	}
}

func linearRows() []opRow {
	const biased, unbiased = true, false
	return []opRow{
		linearCall{f32, laid(dense, 3, 23, 19), 69, biased, nil}.row(),
		linearCall{f32, laid(scattered, 33), 7, biased, ops.Tanh}.row(),
		linearCall{f32, laid(dense, 5, 0), 7, biased, nil}.row(),
		linearCall{f16, laid(aligned, 40, 264), 24, biased, nil}.row(),
		linearCall{bf16, laid(columnMajor, 72, 24), 80, biased, nil}.row(),
		linearCall{bf16, laid(aligned, 2, 264), 37, unbiased, nil}.row(),
		linearCall{f64, laid(dense, 5, 7), 9, biased, nil}.row(),
		integerLinearRow(),
	}
}

// Where there is a library it takes these, unless it refuses them. Without one the same results are due.
func libraryProducts() []opRow {
	const biased = true
	return []opRow{
		matMulRow[float64](f32, laid(dense, 3, 23, 67), laid(columnMajor, 67, 35)),
		matMulRow[float64](f16, laid(aligned, 3, 24, 72), laid(columnMajor, 3, 72, 16)),
		matMulRow[float64](bf16, laid(columnMajor, 23, 67), laid(dense, 2, 3, 67, 19)),
		linearCall{f32, laid(aligned, 2, 24, 64), 40, biased, nil}.libraryRow(),
		linearCall{f16, laid(dense, 37, 67), 35, biased, nil}.libraryRow(),
		linearCall{bf16, laid(aligned, 48, 64), 40, biased, nil}.libraryRow(),
		tf32Row(f32),
		tf32Row(bf16),
	}
}

// productTolerance is for a sum of products of values from randomGrid. Tensor cores round their sums toward zero, so
// it is twice that of other sums.
func productTolerance(terms int) tolerance { return sumTolerance(terms, 2*4) }

// leftFactor has NaN and infinities if there are rows enough for most to stay finite.
func leftFactor[T number](dtype platform.DType, shape []int) grid[T] {
	return rowValues[T](dtype, along(-1, shape...))
}

func matMulRow[T number](dtype platform.DType, left, right factor) opRow {
	a := leftFactor[T](dtype, left.shape)
	b := randomGrid[T](dtype, 2, right.shape...)
	want := func() outcome { return matrixProduct(a, b).within(productTolerance(a.dim(-1)), dtype) }
	return binaryRow("MatMul", ops.MatMul, a.as(dtype, left.how), b.as(dtype, right.how), want)
}

// The operands have no more bits than TF32 keeps.
func tf32Row(dtype platform.DType) opRow {
	a := randomGrid[float64](bf16, 1, 48, 64)
	b := randomGrid[float64](bf16, 2, 64, 40)
	want := func() outcome { return matrixProduct(a, b).within(productTolerance(a.dim(-1)), dtype) }
	return binaryRow("MatMulTF32", ops.MatMulTF32, a.as(dtype, aligned), b.as(dtype, aligned), want)
}

type linearCall struct {
	dtype   platform.DType
	x       factor
	outputs int
	biased  bool
	// tanh is nil or ops.Tanh.
	tanh ops.Activation
}

func (c linearCall) inputs() int { return lo.LastOrEmpty(c.x.shape) }

func (c linearCall) row() opRow { return c.rowWithin(productTolerance(c.inputs() + 1)) }

// A library may round the sum before the bias is added. The sum is then at most the bias away from the result.
func (c linearCall) libraryRow() opRow {
	if c.dtype == f32 {
		return c.row()
	}
	return c.rowWithin(tolerance{ulps: float64(2 * c.inputs()), roundings: 2, floor: 8})
}

func (c linearCall) rowWithin(tol tolerance) opRow {
	x := leftFactor[float64](c.dtype, c.x.shape)
	// Small weights keep an activation from saturating.
	weight := randomFloats(c.dtype, 2, lo.Ternary(c.tanh == nil, 4, 0.125), c.outputs, c.inputs())
	bias := optionalGrid[float64](c.dtype, 3, lo.Ternary(c.biased, []int{c.outputs}, nil))
	run := func(s *scope, in []*tensor) *tensor { return ops.Linear(s, in[0], in[1], in[2], c.tanh) }
	want := func() outcome {
		y := linear(x, weight, bias)
		if c.tanh != nil {
			y = y.apply(math.Tanh)
		}
		return y.within(tol, c.dtype)
	}
	how := c.x.how
	return newRow("Linear", run, want, x.as(c.dtype, how), weight.as(c.dtype, how), bias.as(c.dtype, how))
}

func integerLinearRow() opRow {
	x := randomGrid[int64](i32, 1, 5, 7)
	weight := randomGrid[int64](i32, 2, 9, 7)
	bias := randomGrid[int64](i32, 3, 9)
	run := func(s *scope, in []*tensor) *tensor { return ops.Linear(s, in[0], in[1], in[2], nil) }
	want := func() outcome { return linear(x, weight, bias).exactly(i32) }
	return newRow("Linear", run, want, x.as(i32, dense), weight.as(i32, scattered), bias.as(i32, dense))
}
