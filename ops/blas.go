package ops

import (
	"errors"
	"fmt"
	"math"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Up to this many multiplications the plain kernel is the better choice: a graph can point it at
// the caller's tensors instead of copying them, and no library has to be loaded.
const tinyProduct = 1 << 16

// multiplyWithBLAS sets out to a × b, or reports that the library is not the one to do it.
func multiplyWithBLAS(s *platform.Scope, op string, out, a, b *platform.Tensor, tf32 bool) bool {
	library := s.Stream().Capabilities().BLAS
	if library == nil || a.Len() == 0 || b.Dim(1) <= tinyProduct/a.Len() {
		return false
	}
	matrixA, okA := matrixOf(a)
	matrixB, okB := matrixOf(b)
	if !okA || !okB {
		return false
	}
	product := driver.Product{
		DType: a.DType(), TF32: tf32,
		M: a.Dim(0), N: b.Dim(1), K: a.Dim(1),
		A: matrixA, B: matrixB,
	}
	plan, err := planProduct(s.Stream().Device(), library, product)
	if errors.Is(err, platform.ErrUnsupported) {
		return false
	}
	if err != nil {
		s.Fail(fmt.Errorf("ops.%s at %v: %w", op, kernel.Here(), err))
	}

	writes := []*platform.Tensor{out}
	if plan.Workspace > 0 {
		workspace := s.Empty(platform.Uint8, plan.Workspace)
		// Free it now. Otherwise an eager step would hold a workspace for each product until it ends.
		defer func() { s.Fail(platform.Free(workspace)) }()
		writes = append(writes, workspace)
	}
	s.Library("ops."+op, []*platform.Tensor{a, b}, writes, plan.Enqueue)
	return true
}

// planProduct asks the library for a plan, with the device's context current.
func planProduct(device *platform.Device, library driver.BLAS, product driver.Product) (driver.Plan, error) {
	var plan driver.Plan
	err := device.Do(func() (err error) {
		plan, err = library.Plan(product)
		return err
	})
	return plan, err
}

// matrixOf describes t as the library would take it, if it can.
func matrixOf(t *platform.Tensor) (_ driver.Matrix, ok bool) {
	l := t.Layout()
	for outer, inner := range []int{1, 0} {
		stride := l.Stride(outer)
		if l.Dim(outer) == 1 {
			stride = l.Dim(inner)
		}
		adjacent := l.Stride(inner) == 1 || l.Dim(inner) == 1
		if adjacent && stride >= l.Dim(inner) && max(stride, l.Dim(outer)) <= math.MaxInt32 {
			return driver.Matrix{ByColumns: outer == 1, Stride: stride, Alignment: t.Alignment()}, !t.IsPinned()
		}
	}
	return driver.Matrix{}, false
}
