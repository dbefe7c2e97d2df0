package collective_test

import (
	"testing"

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
		s.Foreign("library", nil, nil, func(kernel.Native) error {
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
