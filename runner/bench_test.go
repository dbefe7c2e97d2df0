package runner_test

import (
	"context"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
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
	return repeatable(t, r, capture, runner.Call{Op: "step", Inputs: lo.Times(lanes, vector), Func: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		for i := range in {
			for range depth {
				in[i] = ops.ScaleAdd(s, 0.5, in[i], w)
			}
		}
		return in, nil
	}})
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

func TestHitAllocatesOnlyItsOutputs(t *testing.T) {
	// The slice of outputs, and for each one its handle and its storage; under the race
	// detector, which drops some of what a sync.Pool is given, now and then a cleanup too.
	for _, lanes := range []int{1, 8} {
		assert.LessOrEqual(t, testing.AllocsPerRun(100, overhead(t, platform.On, lanes, 4)), float64(1+3*lanes))
	}
}

func TestAssertionsAddNoAllocationToAHit(t *testing.T) {
	r := rig.New(t, rig.Null())
	table := lo.Must(platform.FromSlice(t.Context(), r.Stream, make([]float32, 8), 4, 2))
	rows := lo.Must(platform.FromSlice(t.Context(), r.Stream, []int32{0}))
	gather := repeatable(t, r, platform.On, runner.Call{Op: "gather", Inputs: []*platform.Tensor{table, rows},
		Func: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
			return []*platform.Tensor{ops.Gather(s, in[0], in[1])}, nil
		}})
	// The least of many, since tickets are made as they are first needed, and a sync.Pool may drop a lease.
	allocations := func(call func()) float64 {
		return lo.Min(lo.Times(500, func(int) float64 { return testing.AllocsPerRun(1, call) }))
	}
	assert.InDelta(t, allocations(overhead(t, platform.On, 1, 1)), allocations(gather), 0)
}
