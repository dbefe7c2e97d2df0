//go:build cgo && cuda && rocm

package backends_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// smallBatches returns products of 3×4 and 4×5 matrices, whose rows have gaps between them.
func smallBatches(batches, strideA, strideB int) driver.BatchedProduct {
	return driver.BatchedProduct{
		Product: driver.Product{
			DType: platform.Float32, M: 3, N: 5, K: 4,
			A: driver.Matrix{Stride: 6, Alignment: kernel.MaxAlign},
			B: driver.Matrix{Stride: 7, Alignment: kernel.MaxAlign},
		},
		Batches: batches, StrideA: strideA, StrideB: strideB,
	}
}

func withBias(p driver.BatchedProduct) driver.BatchedProduct {
	p.Bias = true
	return p
}

func planningError(r *rig.Rig, p driver.BatchedProduct) error {
	_, err := r.Stream.Capabilities().BatchedBLAS.PlanBatched(p)
	return err
}

// assertComputes has the library compute the product, and compares the result with the host's.
func assertComputes(t *testing.T, r *rig.Rig, p driver.BatchedProduct) {
	a := lo.Times(256, func(i int) float32 { return float32(i % 11) })
	b := lo.Times(256, func(i int) float32 { return float32(i % 13) })
	bias := lo.Times(p.N, func(i int) float32 { return float32(1000 * (i + 1)) })
	index := func(m driver.Matrix, row, column int) int {
		return lo.Ternary(m.ByColumns, column*m.Stride+row, row*m.Stride+column)
	}
	want := make([]float32, p.Batches*p.M*p.N)
	for i := range want {
		batch, row, column := i/(p.M*p.N), i/p.N%p.M, i%p.N
		for k := range p.K {
			want[i] += a[batch*p.StrideA+index(p.A, row, k)] * b[batch*p.StrideB+index(p.B, k, column)]
		}
		if p.Bias {
			want[i] += bias[column]
		}
	}

	plan, err := r.Stream.Capabilities().BatchedBLAS.PlanBatched(p)
	require.NoError(t, err)
	reads := []*platform.Tensor{r.Vector(a...), r.Vector(b...)}
	if p.Bias {
		reads = append(reads, r.Vector(bias...))
	}
	out := r.Vector(make([]float32, len(want))...)
	require.NoError(t, r.Do(func(s *platform.Scope) {
		s.Library("batches", reads, []*platform.Tensor{out, s.Empty(platform.Uint8, plan.Workspace)}, plan.Enqueue)
	}))
	assert.Equal(t, want, r.Read(out), "%+v", p)
}

func TestBatchesReachTheLibrary(t *testing.T) {
	products := []driver.BatchedProduct{
		smallBatches(1, 0, 0), smallBatches(3, 25, 36), smallBatches(3, 0, 36), smallBatches(3, 25, 0),
	}
	eachVendor(t, func(t *testing.T, v vendor) {
		for _, each := range blasReleases[v.name] {
			r, dir := v.withExtra(t, each.version, each.file, each.gemm)
			for _, p := range products {
				for _, byColumns := range [][2]bool{{false, false}, {true, false}, {false, true}} {
					p.A.ByColumns = byColumns[0]
					p.B.ByColumns = byColumns[1]
					assertComputes(t, r, p)
					if v.name == "cuda" {
						assertComputes(t, r, withBias(p))
					} else {
						assert.ErrorIs(t, planningError(r, withBias(p)), driver.ErrUnsupported)
					}
				}
			}
			require.NoError(t, r.Close(t.Context()))
			assert.Equal(t, "blas closed", lo.LastOrEmpty(logIn(dir)))
		}
	})
}

func TestCuBLASLtIsPromisedTheAlignmentOfEveryBatch(t *testing.T) {
	v := fakeCUDA(t)
	r, dir := v.withExtra(t, v.version, "libcublasLt.so.13", "unused")
	halves := smallBatches(2, 25, 36)
	halves.DType = platform.Float16
	misaligned := smallBatches(2, 24, 32)
	misaligned.A.Alignment = 4
	fourRows := smallBatches(2, 24, 64)
	fourRows.M = 4

	// The library's A is the product's B, and its B is the product's A. C and D are the result.
	for want, p := range map[string]driver.BatchedProduct{
		"A 16, B 16, C 16, D 16, bias 0":  fourRows,
		"A 8, B 4, C 4, D 4, bias 0":      smallBatches(2, 25, 34),
		"A 8, B 2, C 2, D 2, bias 0":      halves,
		"A 16, B 4, C 4, D 4, bias 0":     misaligned,
		"A 16, B 16, C 4, D 4, bias 16":   withBias(smallBatches(2, 0, 0)),
		"A 16, B 16, C 16, D 16, bias 16": withBias(smallBatches(1, 25, 33)),
	} {
		require.NoError(t, planningError(r, p))
		assert.Equal(t, "aligned: "+want, lo.LastOrEmpty(logIn(dir)))
	}
}

func TestTooManyBatchesAreUnsupported(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		release := blasReleases[v.name][0]
		r, _ := v.withExtra(t, release.version, release.file, release.gemm)
		assert.NoError(t, planningError(r, smallBatches(65535, 0, 0)))
		assert.ErrorIs(t, planningError(r, smallBatches(65536, 0, 0)), driver.ErrUnsupported)
	})
}

func TestCuBLASLtsRefusalsAreUnsupported(t *testing.T) {
	const invalidValue, internalError, notSupported = "7", "14", "15"
	v := fakeCUDA(t)
	r, _ := v.withExtra(t, v.version, "libcublasLt.so.13", "unused")
	for _, p := range []driver.BatchedProduct{smallBatches(2, 0, 0), withBias(smallBatches(1, 0, 0))} {
		for _, code := range []string{invalidValue, notSupported} {
			t.Setenv("FAKE_REFUSAL", code)
			assert.ErrorIs(t, planningError(r, p), driver.ErrUnsupported)
		}
		t.Setenv("FAKE_REFUSAL", internalError)
		err := planningError(r, p)
		assert.ErrorContains(t, err, "CUBLAS_STATUS_INTERNAL_ERROR")
		assert.NotErrorIs(t, err, driver.ErrUnsupported)
	}
}

func TestLibraryWithoutBatchesStillMultiplies(t *testing.T) {
	missing := map[string]string{"cuda": "cublasLtMatrixLayoutSetAttribute", "rocm": "hipblasGemmStridedBatchedEx"}
	eachVendor(t, func(t *testing.T, v vendor) {
		release := blasReleases[v.name][0]
		r, _ := v.withExtra(t, release.version, release.file, release.gemm, "-DNO_BATCHES")
		err := planningError(r, smallBatches(2, 0, 0))
		assert.ErrorIs(t, err, driver.ErrUnsupported)
		assert.ErrorContains(t, err, missing[v.name])

		single := smallBatches(1, 0, 0)
		_, err = r.Stream.Capabilities().BLAS.Plan(single.Product)
		assert.NoError(t, err)
		assertComputes(t, r, single)
	})
}
