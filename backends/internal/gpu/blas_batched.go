//go:build cgo && (cuda || rocm)

package gpu

// #include "blas.h"
import "C"

import (
	"fmt"

	"github.com/reprise/reprise/platform/driver"
)

// maxBatches is the most blocks in a grid's third dimension, which many of the libraries' kernels use for the batch.
// A library may plan for more, and fail only when it launches.
const maxBatches = 65535

// checkBatched refuses the batches or the bias of a product, if the library cannot be asked for them.
func checkBatched(lib *table, p driver.BatchedProduct) error {
	batchFunction := C.GPU_lt_layout_set
	isHIP := lib.has(C.GPU_blas_create)
	if isHIP {
		batchFunction = C.GPU_blas_multiply_batches
	}
	switch {
	case p.Bias && isHIP:
		return fmt.Errorf("%w: hipBLAS does not add a bias", driver.ErrUnsupported)
	case p.Batches < 1 || p.Batches > maxBatches:
		return fmt.Errorf("%w: %d batches; the library takes 1 to %d", driver.ErrUnsupported, p.Batches, maxBatches)
	case p.Batches > 1 && !lib.has(batchFunction):
		return fmt.Errorf("%w: %s has no %s", driver.ErrUnsupported, lib.path, lib.symbols[batchFunction])
	}
	return nil
}

// planFailure turns the status of planning into an error. cuBLASLt's heuristic may call a combination of features
// invalid when it does not implement it. With batches or a bias, that is taken as a refusal.
func planFailure(lib *table, p driver.BatchedProduct, status C.gpu_status) error {
	err := lib.failure(status)
	calledInvalid := status.function == C.GPU_lt_choose && status.code == C.GPU_LT_INVALID_VALUE
	if calledInvalid && (p.Batches > 1 || p.Bias) {
		return fmt.Errorf("%w: %w", driver.ErrUnsupported, err)
	}
	return err
}

// batchAlignment returns the alignment that every batch's address has, given that of the first.
func batchAlignment(first, batches, strideBytes int) int {
	if batches == 1 || strideBytes == 0 {
		return first
	}
	lowestBit := strideBytes & -strideBytes // the largest power of two that divides it
	return min(first, lowestBit)
}
