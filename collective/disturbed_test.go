package collective_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

// If this rank carried on, it would capture the collective again while its peers replayed it.
func TestDisturbanceInAPoolWithCollectivesStopsTheRunner(t *testing.T) {
	machine := sim.New(sim.Config{})
	rank := newRanks(t, machine, 1, 0)[0]
	run := lo.Must(runner.New(rank, runner.Config{Logger: rank.Log.Logger(), Pool: rank.NewPool()}))
	disturbing := false
	plain := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		scratch := s.Zeros(platform.Float32, 1) // so that the graph is captured again when the pool moves
		s.Foreign("library", nil, []*platform.Tensor{scratch}, func(kernel.Native) error {
			if disturbing {
				_ = rank.Do(func(s *platform.Scope) { s.Foreign("bystander", nil, nil, machine.Synchronize) })
			}
			return nil
		})
		return in, nil
	}
	growsThePool := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		large := s.Zeros(platform.Float32, 2<<20)
		s.Foreign("use", nil, []*platform.Tensor{large}, func(kernel.Native) error { return nil })
		return rank.sum(s, in)
	}
	lo.Must(run.Run(t.Context(), rank.Stream, runner.Call{Op: "plain", Inputs: rank.x, Func: plain}))

	disturbing = true
	_, err := run.Run(t.Context(), rank.Stream, runner.Call{Op: "sum", Inputs: rank.x, Func: growsThePool})
	require.ErrorIs(t, err, runner.ErrCaptureFailed)
}

// The step's queue fills after its request has given up. Failing then would put the rank out of step.
func TestStepWithACollectiveOutlastsItsContext(t *testing.T) {
	rank := newRanks(t, sim.New(sim.Config{}), 1, 0)[0]
	var lifted atomic.Bool
	stall := &kernel.Kernel{Name: "stall", Body: func(c *kernel.Call) { c.Again = !lifted.Load() }}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := rank.Stream.Run(ctx, func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		out, err := rank.sum(s, in)
		s.Launch(stall, platform.Cover(1))
		cancel()
		time.AfterFunc(200*time.Millisecond, func() { lifted.Store(true) })
		for range rank.Stream.Capabilities().QueueDepth {
			s.Zeros(platform.Uint8, 1)
		}
		return out, err
	}, rank.x...)
	require.NoError(t, err)
}
