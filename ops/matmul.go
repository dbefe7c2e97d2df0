package ops

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// tile must equal Tile in ops.cu.
const tile = 16

// MatMul returns the product of an m×k matrix and a k×n one. It uses cuBLASLt or hipBLAS
// where that is installed, the product is not tiny, and each operand has adjacent elements along
// its rows or its columns. Otherwise it uses a plain kernel. Float32 operands keep all their bits.
func MatMul(s *platform.Scope, a, b *platform.Tensor) *platform.Tensor {
	return matMul(s, "MatMul", a, b, false)
}

// MatMulTF32 is [MatMul], but lets float32 operands be rounded to 10 bits of fraction first, so
// that tensor cores can take them.
func MatMulTF32(s *platform.Scope, a, b *platform.Tensor) *platform.Tensor {
	return matMul(s, "MatMulTF32", a, b, a.DType() == platform.Float32)
}

func matMul(s *platform.Scope, op string, a, b *platform.Tensor, tf32 bool) *platform.Tensor {
	requireTensor(s, op, "a", a)
	requireTensor(s, op, "b", b)
	requireFloats(s, op, a, b)
	if a.Layout().Rank() != 2 || b.Layout().Rank() != 2 || a.Dim(1) != b.Dim(0) {
		refuse(s, op, "%v and %v are not m×k and k×n", a, b)
	}
	out := s.Empty(a.DType(), a.Dim(0), b.Dim(1))
	if s.Err() != nil {
		return out
	}
	done := multiplyWithBLAS(s, op, out, a, b, tf32)
	if done {
		return out
	}
	tilesDown := (out.Dim(0) + tile - 1) / tile
	tilesAcross := (out.Dim(1) + tile - 1) / tile
	grid := kernel.Grid{
		Blocks:  kernel.Dim3{X: min(tilesDown*tilesAcross, maxBlocks)},
		Threads: kernel.Dim3{X: tile, Y: tile},
	}
	s.Launch(matMulKernel, grid, out, a, b)
	return out
}

var matMulKernel = newKernel("matmul", func(c *kernel.Call) {
	// With b transposed gonum takes dot products. Its other loops skip zeros, and
	// so would lose the NaN of 0 × ∞.
	a, bT := pack(&c.Args[1], 0, 1), pack(&c.Args[2], 1, 0)
	sums := newMatrix(a.Rows, bT.Rows)
	blas32.Gemm(blas.NoTrans, blas.Trans, 1, a, bT, 0, sums)
	out := cursorOf(c, 0)
	for i := range out.Layout.Len() {
		out.set(i, sums.Data[i])
	}
}, result(), operand("a"), operand("b"))

func newMatrix(rows, columns int) blas32.General {
	stride := max(columns, 1)
	return blas32.General{Rows: rows, Cols: columns, Stride: stride, Data: make([]float32, rows*stride)}
}

// pack copies a matrix to float32, taking its dimensions in the given order.
func pack(arg *kernel.Arg, rowDim, columnDim int) blas32.General {
	m := newMatrix(arg.Layout.Dim(rowDim), arg.Layout.Dim(columnDim))
	down, across := arg.Layout.Stride(rowDim), arg.Layout.Stride(columnDim)
	for i := range m.Rows {
		for j := range m.Cols {
			m.Data[i*m.Stride+j] = arg.Load(i*down + j*across)
		}
	}
	return m
}
