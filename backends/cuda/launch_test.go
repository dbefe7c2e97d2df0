//go:build cuda && cgo

package cuda_test

import (
	_ "embed"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

//go:embed testdata/launch.cu
var launchSource string

func launchKernel(name string, params ...kernel.Param) *kernel.Kernel {
	params = append([]kernel.Param{kernel.Out("out", kernel.Float32)}, params...)
	return &kernel.Kernel{Name: name, Params: params, Code: []kernel.Code{source(launchSource)}}
}

func gridOf(blocks, threads int) kernel.Grid {
	return kernel.Grid{Blocks: kernel.Dim3{X: blocks}, Threads: kernel.Dim3{X: threads}}
}

// replayer returns a function that calls a step through a new runner, and reads its result.
func replayer(t *testing.T, r *rig.Rig, step func(*platform.Scope, *platform.Tensor) *platform.Tensor) func(
	x ...float32,
) []float32 {
	run, err := runner.New(r.Stream.Device().Platform(), runner.Config{})
	require.NoError(t, err)
	return func(x ...float32) []float32 {
		out, err := run.Run(t.Context(), r.Stream, runner.Call{
			Op: "step", Inputs: []*platform.Tensor{r.Vector(x...)},
			Func: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
				return []*platform.Tensor{step(s, in[0])}, nil
			},
		})
		require.NoError(t, err)
		defer func() { require.NoError(t, platform.Free(out...)) }()
		return r.Read(out[0])
	}
}

// checkRotation launches k once on a step's own tensors, which are patched, and once between kernels that start early.
func checkRotation(t *testing.T, r *rig.Rig, k *kernel.Kernel, blocks int) {
	for _, added := range []float32{0, 1} {
		call := replayer(t, r, func(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
			out, left := s.Empty(platform.Float32, blocks), s.Empty(platform.Float32, blocks)
			if added == 0 {
				s.Launch(k, gridOf(blocks, 1), out, x, left)
				return out
			}
			s.Launch(k, gridOf(blocks, 1), out, ops.AddScalar(s, x, 0.5), left)
			return ops.AddScalar(s, out, 0.5)
		})
		for _, v := range []float32{1, 2, 3, 4} {
			assert.Equal(t, append(lo.RangeFrom(v+added+1, blocks-1), v+added), call(v))
		}
	}
}

func TestGridSync(t *testing.T) {
	r := rig.New(t, needGPU(t))
	k := launchKernel("rotate", kernel.In("x", kernel.Float32), kernel.Out("left", kernel.Float32))
	k.Cooperative = true
	each, err := r.Stream.Device().Occupancy(t.Context(), k, 1, 0)
	require.NoError(t, err)
	checkRotation(t, r, k, each*r.Stream.Device().Info().Multiprocessors)
}

func TestClustersShareMemory(t *testing.T) {
	r := rig.New(t, needGPU(t))
	if !r.Stream.Capabilities().Clusters {
		t.Skip("this test needs sm_90 or later")
	}
	for _, blocks := range []int{2, 8, 16} {
		k := launchKernel("rotate_in_cluster", kernel.In("x", kernel.Float32), kernel.Out("left", kernel.Float32))
		k.Cluster.X = blocks
		checkRotation(t, r, k, blocks)
	}
}

func TestMisalignedStructIsRefused(t *testing.T) {
	r := rig.New(t, needGPU(t))
	first := kernel.Scalar("first", kernel.Int32)
	packed := launchKernel("sum_float4", first, kernel.Array(4, kernel.Scalar("v", kernel.Float32)))
	err := r.Stream.Device().Load(packed)
	require.ErrorIs(t, err, platform.ErrInvalid)
	assert.ErrorContains(t, err, "begin at byte 12, but begins at 16")

	out := r.Vector(0)
	aligned := launchKernel("sum_float4", first, kernel.Vector("v", kernel.Float32, 4))
	require.NoError(t, r.Do(func(s *platform.Scope) {
		s.Launch(aligned, gridOf(1, 1), out, 1, []float32{2, 4, 8, 16})
	}))
	assert.Equal(t, []float32{31}, r.Read(out))
}

// A kernel writes the symbol, so this shows that no multiprocessor keeps stale values in its constant cache.
func TestConstantsAreNeverStale(t *testing.T) {
	const length, blocks, launches = 1024, 512, 8
	r := rig.New(t, needGPU(t))
	k := launchKernel("read_table", kernel.In("table", kernel.Float32).AsSymbol())
	k.Code[0].EarlyStart = true
	call := replayer(t, r, func(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
		sum := s.Zeros(platform.Float32, length)
		for i := range launches {
			out := s.Empty(platform.Float32, blocks, length)
			s.Launch(k, gridOf(blocks, length), out, ops.AddScalar(s, x, float64(i)))
			sum = ops.Add(s, sum, ops.Sum(s, out, 0))
		}
		return sum
	})
	for first := range 200 {
		want := lo.Times(length, func(i int) float32 { return float32(blocks * (launches*(first+i) + 28)) })
		require.Equal(t, want, call(lo.RangeFrom(float32(first), length)...), "call %d", first)
	}
}
