package platform_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

func TestBoolsRoundTrip(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	mask := []bool{true, false, true}
	x := lo.Must(platform.FromSlice(t.Context(), r.Stream, kernel.FromBools(mask)))
	assert.Equal(t, platform.Bool, x.DType())

	got := make([]kernel.Bool8, 3)
	require.NoError(t, platform.Download(t.Context(), r.Stream, x, got))
	assert.Equal(t, mask, kernel.ToBools(got))

	err := platform.Download(t.Context(), r.Stream, r.Vector(0, 0, 0), got)
	assert.ErrorContains(t, err, "the slice has 3 of bool, but the tensor is f32[3]")
	assert.Equal(t, mask, kernel.ToBools(got))
}

// The null driver declares no types, as one that was written for the basic six does not.
func TestUndeclaredTypesNeverReachADriver(t *testing.T) {
	r := rig.New(t, rig.Null())
	_, err := r.Stream.Pinned(t.Context(), platform.Int8, 1)
	assert.ErrorContains(t, err, "does not declare the element type i8")
	_, err = r.Stream.Wrap(t.Context(), platform.Borrowed{Addr: 256, DType: platform.Uint64})
	assert.ErrorContains(t, err, "does not declare the element type u64")

	k := &kernel.Kernel{Name: "k", Params: []kernel.Param{kernel.Scalar("a", kernel.Float64)}}
	err = r.Do(func(s *platform.Scope) { s.Launch(k, platform.Cover(1), 0.1) })
	assert.ErrorIs(t, err, platform.ErrUnsupported)
	assert.ErrorContains(t, err, "does not declare the element type f64")
}

// Fused kernels compute in float32, so they must leave wider elements alone.
func TestFloat64IsNotFused(t *testing.T) {
	twice := &kernel.Kernel{
		Name:        "twice",
		Params:      []kernel.Param{kernel.Out("out", kernel.Float64), kernel.In("x", kernel.Float64)},
		Elementwise: &kernel.Elementwise{Func: func(v []float32) float32 { return 2 * v[0] }},
		Body:        func(c *kernel.Call) { c.Args[0].StoreFloat64(0, 2*c.Args[1].LoadFloat64(0)) },
	}
	step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		middle, out := s.Empty(platform.Float64, 1), s.Empty(platform.Float64, 1)
		s.Launch(twice, platform.Cover(1), middle, in[0])
		s.Launch(twice, platform.Cover(1), out, middle)
		return []*platform.Tensor{out}, nil
	}
	r := rig.New(t, sim.New(sim.Config{}))
	run := lo.Must(runner.New(r, runner.Config{}))
	x := lo.Must(platform.FromSlice(t.Context(), r.Stream, []float64{0.1}))
	for range 2 {
		out := lo.Must(run.Run(t.Context(), r.Stream, runner.Call{Op: "f", Inputs: []*platform.Tensor{x}, Func: step}))
		assert.Equal(t, 0.4, lo.Must(platform.Item[float64](t.Context(), r.Stream, out[0])))
	}
	assert.Equal(t, 1, run.Stats().Hits)
}
