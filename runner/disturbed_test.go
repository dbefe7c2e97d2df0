package runner_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

// doubling returns a call that doubles 1, and runs f as a foreign function only while it is lowered.
func doubling(r *rig.Rig, f kernel.Foreign) runner.Call {
	step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		if platform.Recording(s.Context()) {
			s.Foreign("library", nil, nil, f)
		}
		return []*platform.Tensor{ops.Add(s, in[0], in[0])}, nil
	}
	return runner.Call{Op: "double", Inputs: []*platform.Tensor{r.Vector(1)}, Func: step}
}

func TestAnotherThreadsSyncDoesNotStopTheRunner(t *testing.T) {
	for name, c := range map[string]struct{ syncs, failed int }{
		"once":               {1, 0},
		"for a whole call":   {5, 1},
		"for a second round": {12, 2},
	} {
		t.Run(name, func(t *testing.T) {
			machine := sim.New(sim.Config{})
			r := rig.New(t, machine)
			syncs := 0
			call := doubling(r, func(kernel.Native) error {
				if syncs < c.syncs {
					syncs++
					err := r.Do(func(s *platform.Scope) { s.Foreign("bystander", nil, nil, machine.Synchronize) })
					assert.ErrorIs(t, err, driver.ErrCaptureInvalidated)
				}
				return nil
			})
			run := lo.Must(runner.New(r, runner.Config{Logger: r.Log.Logger()}))
			for range 4 {
				out, err := run.Run(t.Context(), r.Stream, call)
				require.NoError(t, err)
				assert.Equal(t, []float32{2}, r.Read(out[0]))
			}
			stats := run.Stats()
			assert.Equal(t, []int{1, c.failed, 3 - c.failed}, []int{stats.Captures, stats.Failed, stats.Hits})
		})
	}
}

func TestAFunctionThatAlwaysInvalidatesItsCaptureStopsTheRunner(t *testing.T) {
	r := rig.New(t, sim.New(sim.Config{}))
	run := lo.Must(runner.New(r, runner.Config{Logger: r.Log.Logger()}))
	call := doubling(r, func(kernel.Native) error { return driver.ErrCaptureInvalidated })
	_, err := run.Run(t.Context(), r.Stream, call)
	require.ErrorIs(t, err, runner.ErrCaptureFailed)
	assert.ErrorIs(t, run.Err(), runner.ErrRefused)
}

// A library's C function may sync the device and return nothing, which looks just like another thread's sync.
func TestAKeyThatIsAlwaysDisturbedStaysEager(t *testing.T) {
	machine := sim.New(sim.Config{})
	r := rig.New(t, machine)
	call := doubling(r, func(kernel.Native) error {
		_ = r.Do(func(s *platform.Scope) { s.Foreign("sync", nil, nil, machine.Synchronize) })
		return nil
	})
	run := lo.Must(runner.New(r, runner.Config{Logger: r.Log.Logger()}))
	for range 10 {
		out := lo.Must(run.Run(t.Context(), r.Stream, call))
		assert.Equal(t, []float32{2}, r.Read(out[0]))
	}
	assert.Equal(t, 3, run.Stats().Failed)
	assert.Equal(t, 7, run.Stats().Eager[runner.Fallback])
}
