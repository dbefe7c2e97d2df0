package ops

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// A contraction writes a sum of products: a product of matrices, or a convolution. A matrix with only a few rows or
// columns would leave most of a tile empty, so that becomes a reduction instead. So do the types that tiles lack.
type contraction struct {
	*program
	tiled bool
}

// fewLines is the least number of rows, columns and terms that is worth a tile.
const fewLines = 4

func (p *program) contraction(dtype platform.DType, rows, columns, terms int) contraction {
	return contraction{p, dtype.IsBasicFloat() && min(rows, columns, terms) >= fewLines}
}

// loop adds a loop with the role that it has in a product.
func (c contraction) loop(role codegen.Role, length int) index {
	if !c.tiled && role != codegen.Inner {
		role = codegen.Outer
	}
	return c.Loop(role, length)
}

func (c contraction) loops(role codegen.Role, lengths ...int) []index {
	counters := make([]index, len(lengths))
	for i, length := range lengths {
		counters[i] = c.loop(role, length)
	}
	return counters
}

// sum returns the sum of a × b over the Inner loops, in the type that sumType gives. a is of the rows, and b of the
// columns.
func (c contraction) sum(a, b value) value {
	if c.tiled {
		return c.Dot(a, b, multiplyInGo)
	}
	dtype := sumType(a.DType())
	return a.Cast(dtype).Mul(b.Cast(dtype)).Reduce(codegen.Add)
}

// plusBias adds an element of bias, unless that is nil.
func (p *program) plusBias(sum value, bias *platform.Tensor, at index) value {
	if bias == nil {
		return sum
	}
	return sum.Add(p.read(bias, at).Cast(sum.DType()))
}

func multiplyInGo(out, a, b []float32, m, n, k int) {
	matrix := func(data []float32, rows, columns int) blas32.General {
		return blas32.General{Rows: rows, Cols: columns, Stride: columns, Data: data}
	}
	// With b transposed gonum takes dot products. Its other loops skip zeros, and so would lose the NaN of 0 × ∞.
	blas32.Gemm(blas.NoTrans, blas.Trans, 1, matrix(a, m, k), matrix(b, n, k), 0, matrix(out, m, n))
}
