package driver

import "github.com/reprise/reprise/platform/kernel"

// BLAS is the ability to multiply matrices with a vendor's library.
type BLAS interface {
	// Plan chooses how to compute a product, and the same way every time. It is called for each
	// product, with the device's context current, so it is cheap for one that it has seen. If the
	// library is missing or cannot do this one, the error is of the kind [ErrUnsupported].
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

// A Plan computes one [Product], for as long as its device is open.
type Plan struct {
	// Workspace is the bytes of scratch memory that it needs.
	Workspace int
	// Enqueue reads A and B. It writes the result, which is contiguous and aligned to
	// [kernel.MaxAlign], and then any workspace, which is aligned to [Alignment].
	Enqueue kernel.Foreign
}
