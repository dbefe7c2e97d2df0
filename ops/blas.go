package ops

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// multiplyWithLibrary returns the result, or nil if the vendor's library is not the one to compute it.
func (o *operation) multiplyWithLibrary(m matrixProduct) *platform.Tensor {
	p, ok := m.describe()
	if !ok || !o.libraryWins(p) {
		return nil
	}
	if m.bias != nil {
		p.Bias = m.bias.Layout().Contiguous() && m.bias.Alignment() == kernel.MaxAlign && !m.bias.IsPinned()
		if p.Bias && o.callLibrary(p, m) {
			return m.out
		}
		p.Bias = false
	}
	unbiased := m
	unbiased.bias = nil
	switch {
	case !o.callLibrary(p, unbiased):
		return nil
	case m.bias != nil:
		return Add(o.s, m.out, m.bias)
	default:
		return m.out
	}
}

// libraryWins chooses by shape alone, so a step does the same eagerly and under capture. A generated kernel has a head
// start: a graph can point it at the caller's tensors instead of copying them, fuse it with what follows, and start it
// early.
func (o *operation) libraryWins(p driver.BatchedProduct) bool {
	const tiny, largeVector, shortSum = 1 << 16, 1 << 22, 64
	const fewRows, smallWeights, wide, longSum = 64, 1 << 21, 128, 4096
	multiplications := float64(p.Batches) * float64(p.M) * float64(p.N) * float64(p.K)
	switch {
	case multiplications <= tiny:
		return false
	case !o.generates():
		return true
	case min(p.M, p.N) < fewLines:
		return multiplications > largeVector
	case p.Batches > 1:
		return p.K > shortSum
	default:
		// Such a product is over in microseconds, and tensor cores hide the generated kernel's plainness.
		isBrief := p.DType != platform.Float32 && p.M <= fewRows && p.N*p.K <= smallWeights
		return !isBrief || min(p.N, p.K) < wide || p.K > longSum
	}
}

// describe returns the product as a library would take it, if one can. It leaves the bias out.
func (m matrixProduct) describe() (_ driver.BatchedProduct, ok bool) {
	if !m.a.DType().IsBasicFloat() || m.a.Len() == 0 || m.a.IsPinned() || m.b.IsPinned() {
		return driver.BatchedProduct{}, false
	}
	batches := batchesOf(m.out)
	p := driver.BatchedProduct{
		Product: driver.Product{DType: m.a.DType(), TF32: m.tf32, M: m.a.Dim(-2), N: m.b.Dim(-1), K: m.a.Dim(-1)},
		Batches: product(batches),
	}
	a, okA := stacked(m.a, batches)
	b, okB := stacked(m.b, batches)
	if !okA || !okB {
		return p, false
	}
	// If every batch has the same b, their rows may make one matrix.
	tall, err := a.Reshape(1, -1, p.K)
	if err == nil && b.Stride(0) == 0 {
		a = tall
		p.M *= p.Batches
		p.Batches = 1
	}
	if p.Batches > 1 {
		p.StrideA, p.StrideB = a.Stride(0), b.Stride(0)
	}
	p.A, okA = matrixOf(a, m.a.Alignment())
	p.B, okB = matrixOf(b, m.b.Alignment())
	return p, okA && okB
}

// stacked returns the layout of t as batches × rows × columns, if its batches are evenly spaced.
func stacked(t *platform.Tensor, batches []int) (_ kernel.Layout, ok bool) {
	broadcast, err := t.Layout().Broadcast(slices.Concat(batches, []int{t.Dim(-2), t.Dim(-1)})...)
	if err != nil {
		return kernel.Layout{}, false
	}
	layout, err := broadcast.Reshape(-1, t.Dim(-2), t.Dim(-1))
	return layout, err == nil
}

// matrixOf describes the last two dimensions of l, if a library can take them.
func matrixOf(l kernel.Layout, alignment int) (_ driver.Matrix, ok bool) {
	for _, dims := range [][2]int{{-2, -1}, {-1, -2}} {
		outer, inner := dims[0], dims[1]
		stride := l.Stride(outer)
		if l.Dim(outer) == 1 {
			stride = l.Dim(inner)
		}
		adjacent := l.Stride(inner) == 1 || l.Dim(inner) == 1
		if adjacent && stride >= l.Dim(inner) && max(stride, l.Dim(outer)) <= math.MaxInt32 {
			return driver.Matrix{ByColumns: outer == -1, Stride: stride, Alignment: alignment}, true
		}
	}
	return driver.Matrix{}, false
}

// callLibrary enqueues the product, unless the library cannot compute it.
func (o *operation) callLibrary(p driver.BatchedProduct, m matrixProduct) (done bool) {
	s := o.s
	plan, err := planProduct(s.Stream(), p)
	if errors.Is(err, platform.ErrUnsupported) {
		return false
	}
	if err != nil {
		s.Fail(fmt.Errorf("ops.%s at %v: %w", o.name, kernel.Here(), err))
	}

	reads := lo.Compact([]*platform.Tensor{m.a, m.b, m.bias})
	writes := []*platform.Tensor{m.out}
	if plan.Workspace > 0 {
		workspace := s.Empty(platform.Uint8, plan.Workspace)
		// Free it now. Otherwise an eager step would hold a workspace for each product until it ends.
		defer func() { s.Fail(platform.Free(workspace)) }()
		writes = append(writes, workspace)
	}
	if !platform.Recording(s.Context()) || s.Err() != nil {
		s.Library("ops."+o.name, reads, writes, plan.Enqueue)
		return true
	}
	// The node keeps the product's program, so that a pass can find attention in it.
	ctx := callctx.Define(s.Context(), m.definition(reads))
	_, err = s.Stream().Run(ctx, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		s.Library("ops."+o.name, reads, writes, plan.Enqueue)
		return nil, nil
	})
	s.Fail(err)
	return true
}

// definition describes a library's call, whose arguments are the given tensors and then the result.
func (m matrixProduct) definition(reads []*platform.Tensor) kernel.Definition {
	p := &program{Program: codegen.New("ops_matmul"), tensors: slices.Clone(reads)}
	m.write(p, p.tensor(m.out))
	return p.Describe()
}

// planProduct asks the library for a plan, with the device's context current.
func planProduct(stream *platform.Stream, p driver.BatchedProduct) (plan driver.Plan, err error) {
	caps := stream.Capabilities()
	plain := p.Batches == 1 && !p.Bias
	if plain && caps.BLAS == nil || !plain && caps.BatchedBLAS == nil {
		return plan, platform.ErrUnsupported
	}
	err = stream.Device().Do(func() (err error) {
		if plain {
			plan, err = caps.BLAS.Plan(p.Product)
		} else {
			plan, err = caps.BatchedBLAS.PlanBatched(p)
		}
		return err
	})
	return plan, err
}
