package runner_test

import (
	"errors"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

type tensors = []*platform.Tensor

func identity(_ *platform.Scope, in tensors) (tensors, error) { return in, nil }

func TestFailedKeysTakeNoSlots(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	cfg := runner.Config{Capture: platform.On, MaxGraphs: 1, FallBackToEager: true, Logger: r.Log.Logger()}
	run := lo.Must(runner.New(r, cfg))
	for i := range 3 {
		lo.Must(run.Run(t.Context(), r.Stream, runner.Call{Op: "bad", Constants: i, Inputs: tensors{r.Vector(1)},
			Func: func(s *platform.Scope, in tensors) (tensors, error) {
				return in, lo.Ternary(platform.Recording(s.Context()), errors.New("no"), nil)
			}}))
	}
	lo.Must(run.Run(t.Context(), r.Stream, runner.Call{Op: "good", Inputs: tensors{r.Vector(1)}, Func: identity}))
	stats := run.Stats()
	assert.Equal(t, [4]int{1, 3, 1, 0}, [4]int{stats.Captures, stats.Failed, stats.Graphs, len(stats.Eager)})
}

func TestAnotherPlatformsStreamDoesNotFailTheRunner(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	other := rig.New(t, sim.New(sim.Config{}))
	run := lo.Must(runner.New(r, runner.Config{Capture: platform.On}))
	call := runner.Call{Op: "step", Inputs: tensors{other.Vector(1)}, Func: identity}
	_, err := run.Run(t.Context(), other.Stream, call)
	require.ErrorIs(t, err, platform.ErrInvalid)
	assert.NoError(t, run.Err())
}

func TestKeyStillCountsAfterARunOfHits(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	run := lo.Must(runner.New(r, runner.Config{Capture: platform.On, Logger: r.Log.Logger()}))
	other := r.NewStream(1)
	usual := runner.Call{Op: "step", Constants: 1, Inputs: tensors{r.Vector(1)}, Func: identity}
	for i, change := range []func(*runner.Call, **platform.Stream){
		func(c *runner.Call, _ **platform.Stream) { c.Op = "other" },
		func(c *runner.Call, _ **platform.Stream) { c.Constants = 2 },
		func(c *runner.Call, _ **platform.Stream) { c.Inputs = tensors{r.Vector(1, 2)} },
		func(c *runner.Call, _ **platform.Stream) { c.Resident = c.Inputs },
		func(c *runner.Call, s **platform.Stream) {
			c.Inputs = tensors{lo.Must(other.Empty(t.Context(), platform.Float32, 1))}
			*s = other
		},
	} {
		for range 4 {
			lo.Must(run.Run(t.Context(), r.Stream, usual))
		}
		call, stream := usual, r.Stream
		change(&call, &stream)
		lo.Must(run.Run(t.Context(), stream, call))
		assert.Equal(t, 2+i, run.Stats().Captures)
	}
}

func TestCaptureSetting(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	t.Setenv("REPRISE_CAPTURE", "Off ")
	for field, captures := range map[platform.Switch]int{"": 0, platform.On: 1} {
		run := lo.Must(runner.New(r, runner.Config{Capture: field, Logger: r.Log.Logger()}))
		lo.Must(run.Run(t.Context(), r.Stream, runner.Call{Op: "step", Inputs: tensors{r.Vector(1)}, Func: identity}))
		assert.Equal(t, captures, run.Stats().Captures)
	}
}

func TestBadPoolSettingsAreRefused(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	for complaint, cfg := range map[string]runner.Config{
		"Concurrency is -1":     {Concurrency: -1},
		"Concurrency is 257":    {Concurrency: platform.MaxConcurrency + 1},
		"both Pool and OwnPool": {Pool: r.NewPool(), OwnPool: true},
	} {
		_, err := runner.New(r, cfg)
		require.ErrorIs(t, err, platform.ErrInvalid)
		assert.ErrorContains(t, err, complaint)
	}
}
