package runner_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/collective"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func TestProfileIsOfTheBucketAndLeavesTheRunnerAlone(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	run := lo.Must(runner.New(r, runner.Config{Capture: platform.On}))
	run.Freeze()
	buckets := &runner.Buckets{Sizes: []int{2, 8}, Inputs: []runner.Padding{{}}}
	inUse := r.Memory().InUse
	for length, size := range map[int]int{2: 2, 3: 8} {
		x := r.Vector(make([]float32, length)...)
		call := runner.Call{Op: "twice", Inputs: tensors{x}, Func: twice, Buckets: buckets}
		profile, err := run.Profile(t.Context(), r.Stream, call)
		require.NoError(t, err)
		require.Len(t, profile.Nodes, 1)
		assert.Equal(t, 2*4*size, profile.Nodes[0].Bytes)
		assert.Same(t, x, call.Inputs[0])
		require.NoError(t, platform.Free(x))
	}
	assert.Equal(t, inUse, r.Memory().InUse)
	assert.Zero(t, run.Stats().Captures)

	long := runner.Call{Op: "twice", Inputs: tensors{r.Vector(make([]float32, 9)...)}, Func: twice, Buckets: buckets}
	_, err := run.Profile(t.Context(), r.Stream, long)
	assert.ErrorIs(t, err, platform.ErrUnsupported)
	assert.ErrorContains(t, err, string(runner.Oversize))
}

func TestProfileNeedsGraphs(t *testing.T) {
	r := rig.New(t, cpu.New())
	run := lo.Must(runner.New(r, runner.Config{Capture: platform.On}))
	_, err := run.Profile(t.Context(), r.Stream, runner.Call{Op: "twice", Inputs: tensors{r.Vector(1)}, Func: twice})
	assert.ErrorIs(t, err, platform.ErrUnsupported)
}

func TestProfileRefusesCollectives(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	group := lo.Must(collective.Join(t.Context(), r.Stream, collective.Config{Size: 1}))
	step := func(s *platform.Scope, in tensors) (tensors, error) {
		return tensors{group.AllGather(s, in[0])}, nil
	}
	x := tensors{r.Vector(1)}
	run := lo.Must(runner.New(r, runner.Config{Capture: platform.On, OwnPool: true}))
	_, err := run.Profile(t.Context(), r.Stream, runner.Call{Op: "gather", Inputs: x, Func: step})
	assert.ErrorIs(t, err, platform.ErrUnsupported)
	assert.ErrorContains(t, err, "cannot profile a step that has collectives")
	assert.NoError(t, run.Err())

	graph := lo.Must(r.Capture(t.Context(), r.Stream, platform.CaptureConfig{Step: step, Inputs: x, Pool: r.NewPool()}))
	_, err = graph.Profile(t.Context(), r.Stream, x, nil)
	assert.ErrorIs(t, err, platform.ErrUnsupported)
	assert.ErrorContains(t, err, "it has collectives")
}
