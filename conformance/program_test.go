package conformance

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/pass"
)

func TestRandomProgramsReplayAsTheyRun(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		seed := rapid.Uint64().Draw(rt, "schedule")
		p := newProgram(func(n int) int { return rapid.IntRange(0, n-1).Draw(rt, "choice") }, true)
		passes := rapid.SampledFrom([]string{pass.Copies, pass.DeadCode, pass.Fusion})
		disabled := rapid.SliceOf(passes).Draw(rt, "disabled")
		cfg := Config{Driver: func() driver.Driver { return sim.New(sim.Config{Seed: seed}) }, Timeout: DefaultTimeout}
		compare := define("pool/program", func(t *caseEnv) { t.compareRuns(p, "the program", disabled) })
		result := cfg.runHere(t.Context(), compare, 0)
		require.Equal(rt, Result{Status: Pass}, result)
	})
}
