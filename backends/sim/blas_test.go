package sim_test

import (
	"math"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// twoScalarProducts returns two batches of 1×1 matrices, with a bias.
func twoScalarProducts() driver.BatchedProduct {
	m := driver.Matrix{Stride: 1, Alignment: kernel.MaxAlign}
	return driver.BatchedProduct{
		Product: driver.Product{DType: kernel.Float32, M: 1, N: 1, K: 1, A: m, B: m},
		Batches: 2, StrideA: 1, StrideB: 1, Bias: true,
	}
}

func runTwoScalarProducts(r *rig.Rig, out *platform.Tensor, reads ...*platform.Tensor) error {
	plan := lo.Must(r.Stream.Capabilities().BatchedBLAS.PlanBatched(twoScalarProducts()))
	return r.Do(func(s *platform.Scope) {
		s.Library("batches", reads, []*platform.Tensor{out, s.Empty(platform.Uint8, plan.Workspace)}, plan.Enqueue)
	})
}

func TestZeroTimesInfinityIsNaN(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	infinity := float32(math.Inf(1))
	out := r.Vector(0, 0)
	require.NoError(t, runTwoScalarProducts(r, out, r.Vector(0, infinity), r.Vector(infinity, 0), r.Vector(1)))
	for _, v := range r.Read(out) {
		assert.True(t, math.IsNaN(float64(v)), "got %v", v)
	}
}

func TestBatchesInsistOnTheirAlignment(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	for i, name := range []string{"the result", "A", "B", "the bias"} {
		tensors := lo.Times(4, func(int) *platform.Tensor { return r.Vector(1, 2, 3) })
		tensors[i] = r.View(tensors[i], platform.Slice(0, 1, 3))
		assert.ErrorContains(t, runTwoScalarProducts(r, tensors[0], tensors[1:]...), "not aligned", name)
	}
}

func TestBatchesOutsideTheContractAreInvalid(t *testing.T) {
	library := newBare().Capabilities().BatchedBLAS
	for name, spoil := range map[string]func(*driver.BatchedProduct){
		"no batch":          func(p *driver.BatchedProduct) { p.Batches = 0 },
		"negative stride A": func(p *driver.BatchedProduct) { p.StrideA = -1 },
		"negative stride B": func(p *driver.BatchedProduct) { p.StrideB = -1 },
	} {
		p := twoScalarProducts()
		spoil(&p)
		_, err := library.PlanBatched(p)
		assert.ErrorIs(t, err, kernel.ErrInvalid, name)
	}
}
