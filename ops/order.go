package ops

import (
	"cmp"
	_ "embed"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// Running sums and sorting are not expressions over elements, so they have kernels of their own.

//go:embed order.cu
var orderSource string

// orderKernels has the kernels for each type that sumType gives.
var orderKernels = map[platform.DType]struct{ cumSum, rank *kernel.Kernel }{
	platform.Float32: {cumSumKernel[float32, float64](), rankKernel[float32]()},
	platform.Float64: {cumSumKernel[float64, float64](), rankKernel[float64]()},
	platform.Int64:   {cumSumKernel[int64, int64](), rankKernel[int64]()},
	platform.Uint64:  {cumSumKernel[uint64, uint64](), rankKernel[uint64]()},
}

type wideNumber interface {
	float32 | float64 | int64 | uint64
}

func orderKernel(name string, out, in platform.DType, body func(*kernel.Call), scalars ...string) *kernel.Kernel {
	params := []kernel.Param{kernel.Out("out", out), kernel.In("in", in)}
	for _, scalar := range scalars {
		params = append(params, count(scalar))
	}
	code := codegen.Handwritten("ops/order.cu", orderSource)
	return &kernel.Kernel{Name: "ops_" + name + "_" + in.String(), Params: params, Code: code, Body: body}
}

// CumSum returns the running sum of x along a dimension. Each sum includes its own element.
func CumSum(s *platform.Scope, x *platform.Tensor, dim int) *platform.Tensor {
	o := begin(s, "CumSum")
	o.take("x", x, numbers)
	axis := o.axis(x, dim)
	if o.refused {
		return nil
	}
	dtype := sumType(x.DType())
	out := s.Empty(dtype, x.Shape()...)
	if out.Len() > 0 {
		const longRow, manyRows = 256, 1 << 14
		n := x.Dim(axis)
		rows, lanes := x.Len()/n, 1
		if n >= longRow && rows < manyRows {
			lanes = blockThreads
		}
		inner := product(x.Shape()[axis+1:])
		s.Launch(orderKernels[dtype].cumSum, cover(rows*lanes), out, packed(s, x, dtype), rows, n, inner, lanes)
	}
	return packed(s, out, x.DType())
}

func cumSumKernel[T, Sum wideNumber]() *kernel.Kernel {
	body := func(c *kernel.Call) {
		out, in := kernel.Tensor[T](c, 0), kernel.Tensor[T](c, 1)
		rows, n, inner := c.Int(2), c.Int(3), c.Int(4)
		for row := range rows {
			start := row/inner*n*inner + row%inner
			var sum Sum
			for j := range n {
				sum += Sum(in[start+j*inner])
				out[start+j*inner] = T(sum)
			}
		}
	}
	dtype := kernel.DTypeOf[T]()
	return orderKernel("cumsum", dtype, dtype, body, "rows", "n", "inner", "lanes")
}

// TopK returns the k largest values along a dimension, the largest first, and their indices as i64. NaN counts as the
// largest of all, and the earlier of equals comes first. With k as the dimension's length, it sorts.
func TopK(s *platform.Scope, x *platform.Tensor, k, dim int) (values, indices *platform.Tensor) {
	return begin(s, "TopK").rank(x, k, dim, true)
}

// BottomK is [TopK] for the smallest values, the smallest first.
func BottomK(s *platform.Scope, x *platform.Tensor, k, dim int) (values, indices *platform.Tensor) {
	return begin(s, "BottomK").rank(x, k, dim, false)
}

func (o *operation) rank(x *platform.Tensor, k, dim int, largestFirst bool) (values, indices *platform.Tensor) {
	o.take("x", x, numbers)
	axis := o.axis(x, dim)
	n := x.Dim(axis)
	if k < 0 || k > n {
		o.refuse("dimension %d of %v does not have %d elements", dim, x, k)
	}
	if o.refused {
		return nil, nil
	}
	found := k
	const fewerThanSorting = 128 // the kernel makes a pass for each element that it finds, unless it sorts them all
	if k > fewerThanSorting {
		found = n
	}
	s, dtype := o.s, sumType(x.DType())
	rows := s.View(x, platform.Transpose(axis, -1))
	places := s.Empty(platform.Int64, with(rows.Shape(), rankOf(x)-1, found)...)
	if places.Len() > 0 {
		rowCount := x.Len() / n
		s.Launch(orderKernels[dtype].rank, blockEach(rowCount),
			places, packed(s, rows, dtype), rowCount, n, found, lo.Ternary(largestFirst, 1, 0))
	}
	indices = packed(s, s.View(places, platform.Slice(-1, 0, k), platform.Transpose(axis, -1)), platform.Int64)
	values = o.generate(x.DType(), indices.Shape(), func(p *program, at []index) value {
		return p.tensor(x).At(with(at, axis, index{})...).Along(axis, p.read(indices, at...)).Load()
	})
	return values, indices
}

func rankKernel[T wideNumber]() *kernel.Kernel {
	body := func(c *kernel.Call) {
		out, in := kernel.Tensor[int64](c, 0), kernel.Tensor[T](c, 1)
		n, k, largestFirst := c.Int(3), c.Int(4), c.Int(5) != 0
		for r := range c.Int(2) {
			row := in[r*n:][:n]
			places := lo.RangeFrom(int64(0), n)
			slices.SortStableFunc(places, func(i, j int64) int {
				if largestFirst {
					i, j = j, i
				}
				return compareWithNaNLast(row[i], row[j])
			})
			copy(out[r*k:][:k], places)
		}
	}
	return orderKernel("rank", platform.Int64, kernel.DTypeOf[T](), body, "rows", "n", "k", "largest_first")
}

func compareWithNaNLast[T wideNumber](a, b T) int {
	if math.IsNaN(float64(a)) || math.IsNaN(float64(b)) {
		return cmp.Compare(b, a) // which puts NaN first
	}
	return cmp.Compare(a, b)
}
