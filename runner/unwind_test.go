package runner_test

import (
	"runtime"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// If this fails, the process dies with "found pointer to free object". See the comment in Run.
func TestCollectingGarbageDuringAStepsPanic(t *testing.T) {
	step := func(*platform.Scope, tensors) (tensors, error) {
		runtime.GC()
		runtime.GC()
		panic(assert.AnError)
	}
	r := rig.New(t, sim.New(sim.Config{}))
	x := r.Vector(1, 2)
	for _, capture := range []platform.Switch{platform.On, platform.Off} {
		run := lo.Must(runner.New(r, runner.Config{Capture: capture}))
		for _, size := range []int{0, 1, 2, 4} {
			call := func() {
				defer runtime.GC()
				c := runner.Call{Op: "panic", Inputs: append(make(tensors, 0, 37), x), Func: step}
				if size > 0 {
					c.Buckets = &runner.Buckets{Sizes: []int{size}, Inputs: []runner.Padding{{}}}
				}
				_, _ = run.Run(t.Context(), r.Stream, c)
			}
			for range 10 {
				assert.Panics(t, call)
			}
		}
	}
}
