package runner_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// overhead returns one call of lanes × depth operations, on a driver that costs nothing.
func overhead(t testing.TB, capture platform.Switch, lanes, depth int) func() {
	r := rig.New(t, rig.Null())
	vector := func(int) *platform.Tensor { return r.Vector(make([]float32, 1024)...) }
	w := vector(0)
	step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		for i := range in {
			for range depth {
				in[i] = ops.ScaleAdd(s, 0.5, in[i], w)
			}
		}
		return in, nil
	}
	return repeatable(t, r, capture, runner.Call{Op: "step", Inputs: lo.Times(lanes, vector), Func: step})
}

func repeatable(t testing.TB, r *rig.Rig, capture platform.Switch, call runner.Call) func() {
	run, err := runner.New(r, runner.Config{Capture: capture, Logger: r.Log.Logger()})
	require.NoError(t, err)
	return func() {
		out, err := run.Run(context.Background(), r.Stream, call)
		if err != nil || platform.Free(out...) != nil {
			t.Fatal(err)
		}
	}
}

func BenchmarkOverhead(b *testing.B) {
	for name, call := range map[string]func(){
		"single/replay": overhead(b, platform.On, 1, 1),
		"wide/replay":   overhead(b, platform.On, 8, 4),
		"single/eager":  overhead(b, platform.Off, 1, 1),
		"chain/eager":   overhead(b, platform.Off, 1, 32),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				call()
			}
		})
	}
}

func BenchmarkBuckets(b *testing.B) {
	for _, count := range []int{1, 3, 8} {
		b.Run(fmt.Sprintf("inputs=%d", count), func(b *testing.B) {
			r := rig.New(b, rig.Null())
			buckets := &runner.Buckets{Sizes: []int{4}, Outputs: []runner.Axis{{}}}
			call := runner.Call{Op: "twice", Func: twice, Buckets: buckets}
			for i := range count {
				call.Inputs = append(call.Inputs, r.Vector(1, 2, 3))
				buckets.Inputs = append(buckets.Inputs, runner.Padding{Axis: runner.Axis{Index: i}})
			}
			run := repeatable(b, r, platform.On, call)
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}
