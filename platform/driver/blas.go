package driver

import "github.com/reprise/reprise/platform/kernel"

// BLAS is the ability to multiply matrices with a vendor's library.
type BLAS interface {
	// Plan chooses how to compute a product, and the same way every time. It is called for each
	// product, with the device's context current, so it is cheap for one that it has seen. If the
	// library is missing or cannot do this one, the error wraps [ErrUnsupported].
	Plan(Product) (Plan, error)
}

// A Product is that of an M×K matrix and a K×N one, of f32, f16 or bf16. Every sum is made
// in float32, and rounded once. No size is 0, and sizes and strides fit in 32 bits.
type Product struct {
	DType   kernel.DType
	M, N, K int
	A, B    Matrix
	// TF32 allows float32 operands to be rounded to 10 bits of fraction first.
	TF32 bool
}

// A Matrix says how an operand of a [Product] lies in memory.
type Matrix struct {
	// ByColumns means that the elements of a column are adjacent, instead of those of a row.
	ByColumns bool
	// Stride counts the elements from one such column or row to the next.
	Stride int
	// Alignment is all that may be assumed of its address, and at most [kernel.MaxAlign].
	Alignment int
}

// BatchedBLAS is the ability to compute many products of one shape in one call to a vendor's library, and to add a
// bias to them.
type BatchedBLAS interface {
	// PlanBatched is like [BLAS.Plan], and is called in the same way. Libraries differ in which layouts they take, in
	// how many batches, and in whether they add a bias. So a caller needs another way to compute any product for
	// which the error wraps [ErrUnsupported]. A driver that has its library takes at least a few packed,
	// aligned batches of f32 with no bias.
	PlanBatched(BatchedProduct) (Plan, error)
}

// A BatchedProduct is one [Product] computed for several pairs of matrices. Each pair is called a batch.
//
// [Matrix.Alignment] is that of the first batch's address. The driver works out from the strides how the later
// batches are aligned, and from M and N how the later results are.
type BatchedProduct struct {
	Product
	// Batches is at least 1. The results follow one another, contiguously.
	Batches int
	// StrideA and StrideB count the elements from one batch's matrix to the next's, and are not negative. With 0,
	// every batch uses the same matrix.
	StrideA, StrideB int
	// Bias adds one vector to every row of every result, in float32, before the one rounding. The vector has N
	// elements of the product's type, and is contiguous and aligned to [kernel.MaxAlign]. [Plan.Enqueue] gets it as
	// its third read.
	Bias bool
}

// A Plan computes one [Product] or [BatchedProduct], for as long as its device is open.
type Plan struct {
	// Workspace is the bytes of scratch memory that it needs.
	Workspace int
	// Enqueue reads A, B and any bias. It writes the result, which is contiguous and aligned to
	// [kernel.MaxAlign], and then any workspace, which is aligned to [Alignment].
	Enqueue kernel.Foreign
}
