//go:build cgo && cuda && rocm

package backends_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/collective"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

// withExtra opens a fake machine that has testdata/extras.c under a name, and returns the folder of its log.
func (v vendor) withExtra(t *testing.T, version int, file, gemm string, flags ...string) (*rig.Rig, string) {
	dir := t.TempDir()
	suffix := strings.TrimPrefix(gemm, "hipblasGemmEx")
	args := []string{
		"-shared", "-fPIC", "-o", filepath.Join(dir, file), "testdata/extras.c",
		"-DGEMM=" + gemm, "-DBATCHED=hipblasGemmStridedBatchedEx" + suffix,
		fmt.Sprintf("-DLOG=%q", filepath.Join(dir, "log")),
	}
	output, err := exec.Command("gcc", append(args, flags...)...).CombinedOutput()
	require.NoError(t, err, string(output))
	return rig.New(t, v.driver(t, v.build(t, version, 0), dir)), dir
}

// A blasRelease is a runtime's version, with the file of its BLAS library and the name under which hipBLAS multiplies.
type blasRelease struct {
	version    int
	file, gemm string
}

var blasReleases = map[string][]blasRelease{
	"cuda": {{13000, "libcublasLt.so.13", "unused"}, {12040, "libcublasLt.so.12", "unused"}},
	"rocm": {{60342134, "libhipblas.so.2", "hipblasGemmEx_v2"}, {70051831, "libhipblas.so.3", "hipblasGemmEx"}},
}

func TestProductsReachTheLibrary(t *testing.T) {
	const m, k, n = 40, 50, 60
	eachVendor(t, func(t *testing.T, v vendor) {
		for _, each := range blasReleases[v.name] {
			r, dir := v.withExtra(t, each.version, each.file, each.gemm)
			values := lo.Times(64*64, func(i int) float32 { return float32(i % 11) })
			square := r.View(r.Vector(values...), platform.Reshape(64, 64))
			for _, strides := range [][2][2]int{{{64, 1}, {64, 1}}, {{1, 64}, {64, 1}}, {{64, 1}, {1, 64}}} {
				corner := func(operand, rows, columns int) *platform.Tensor {
					order := platform.Transpose(0, lo.Ternary(strides[operand][0] == 1, 1, 0))
					return r.View(square, order, platform.Slice(0, 0, rows), platform.Slice(1, 0, columns))
				}
				at := func(operand, i, j int) float32 { return values[i*strides[operand][0]+j*strides[operand][1]] }
				var product *platform.Tensor
				require.NoError(t, r.Do(func(s *platform.Scope) {
					product = s.Keep(ops.MatMul(s, corner(0, m, k), corner(1, k, n)))
				}))
				assert.Equal(t, lo.Times(m*n, func(i int) float32 {
					return lo.Sum(lo.Times(k, func(l int) float32 { return at(0, i/n, l) * at(1, l, i%n) }))
				}), r.Read(product), "%s, with strides %v", each.file, strides)
			}
			require.NoError(t, r.Close(t.Context()))
			assert.Equal(t, []string{"blas open", "blas closed"}, logIn(dir))
		}
	})
}

func TestPlansDoNotPileUp(t *testing.T) {
	v := fakeCUDA(t)
	r, _ := v.withExtra(t, v.version, "libcublasLt.so.13", "unused")
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heap()
	library := r.Stream.Capabilities().BLAS
	row := driver.Matrix{Stride: 1}
	for rows := range 50_000 {
		lo.Must(library.Plan(driver.Product{DType: platform.Float32, M: rows + 1, N: 1, K: 1, A: row, B: row}))
	}
	assert.Less(t, heap()-before, 4<<20)
}

func TestCollectivesReachTheLibrary(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		r, dir := v.withExtra(t, v.version, lo.Ternary(v.name == "cuda", "libnccl.so.2", "librccl.so.1"), "unused")
		c := lo.Must(collective.Join(t.Context(), r.Stream, collective.Config{Size: 1}))
		x := r.Vector(1, 2)
		require.NoError(t, r.Do(func(s *platform.Scope) {
			x = s.Keep(c.Broadcast(s, c.AllGather(s, c.AllReduce(s, x, collective.Sum)), 0))
		}))
		assert.Equal(t, []float32{1, 2}, r.Read(x))

		t.Setenv("NCCL_COMM_ID", "the host's")
		_, err := collective.Join(t.Context(), r.Stream, collective.Config{Size: 1, Address: freeAddress()})
		require.NoError(t, err)
		assert.Equal(t, "the host's", os.Getenv("NCCL_COMM_ID"))
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err = collective.Join(ctx, r.Stream, collective.Config{Size: 2})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = collective.Join(t.Context(), r.Stream, collective.Config{Size: 2, ID: []byte("short")})
		require.ErrorIs(t, err, platform.ErrInvalid)

		require.NoError(t, r.Close(t.Context()))
		want := []string{
			"joined by id 1", "joined by id 2", "joined by the host's",
			"aborted", "destroyed", "destroyed",
		}
		assert.Equal(t, want, logIn(dir))
	})
}

func TestMissingExtrasSayWhereTheyWereSought(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		dir := v.build(t, v.version, 0)
		d := v.driver(t, dir)
		installed := func(name string) bool { return surveyed(d, name).Path != "" }
		if lo.SomeBy([]string{"cuBLASLt", "hipBLAS", "NCCL", "RCCL"}, installed) {
			t.Skip("this test needs a machine without those libraries")
		}
		r := rig.New(t, d)
		_, joinErr := collective.Join(t.Context(), r.Stream, collective.Config{Size: 1})
		_, planErr := r.Stream.Capabilities().BLAS.Plan(driver.Product{})
		_, batchErr := r.Stream.Capabilities().BatchedBLAS.PlanBatched(driver.BatchedProduct{Batches: 2})
		for _, err := range []error{joinErr, planErr, batchErr} {
			require.ErrorIs(t, err, platform.ErrUnsupported)
			assert.ErrorContains(t, err, filepath.Join(dir, "lib"))
		}
		square := r.View(r.Vector(make([]float32, 64*64)...), platform.Reshape(64, 64))
		assert.NoError(t, r.Do(func(s *platform.Scope) { ops.MatMul(s, square, square) }), "the plain kernel remains")
	})
}
