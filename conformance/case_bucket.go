package conformance

import (
	"fmt"
	"log/slog"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func bucketCases() []testCase {
	return []testCase{
		define("policy/buckets-share-graphs", bucketsShareGraphs, opsKernels),
		define("policy/buckets-fill-any-dimension", bucketsFillAnyDimension, opsKernels),
		define("policy/buckets-write-back", bucketsWriteBack, opsKernels),
		define("policy/bad-buckets-are-refused", badBucketsAreRefused, opsKernels),
		define("policy/prepare-then-freeze", prepareThenFreeze, opsKernels, graphs),
		define("policy/prepare-needs-room", prepareNeedsRoom, graphs),
	}
}

// byRows pads the first input, and cuts the first output, along dimension 0.
func byRows(sizes ...int) *runner.Buckets {
	return &runner.Buckets{Sizes: sizes, Inputs: []runner.Padding{{}}, Outputs: []runner.Axis{{}}}
}

func (f runnerStep) withBuckets(b *runner.Buckets) runnerStep {
	f.buckets = b
	return f
}

func bucketsShareGraphs(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 1)).withBuckets(byRows(4, 8))
	var out []*tensor
	for n := range 10 {
		out = append(out, f.call(upload(t, ramp(float32(n), n))))
	}
	for n, y := range out {
		t.expectValues(y, lo.Map(ramp(float32(n), n), func(v float32, _ int) float32 { return 2*v + 1 })...)
	}
	t.expectCounts(f.runner, 2, 0, 7)
	stats := f.runner.Stats()
	t.expect(stats.Eager[runner.Oversize] == 1 && stats.Bucketed == 36 && stats.Padding == 16,
		"the counts are %+v", stats)
}

func bucketsFillAnyDimension(t *caseEnv) {
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		return []*tensor{in[1], ops.Cast(s, in[0], platform.Float32), ops.Cast(s, in[2], platform.Float32)}, nil
	}).withBuckets(&runner.Buckets{
		Sizes: []int{3},
		Inputs: []runner.Padding{
			{Axis: runner.Axis{Index: 0, Dim: -1}, Fill: 7},
			{Axis: runner.Axis{Index: 2}, Fill: -1.5},
		},
	})
	for _, dtype := range allTypes {
		x := t.place(array{[]int{2, 2}, []float64{1, 2, 3, 4}}, dtype, scattered)
		for range 2 {
			out := f.on(t.stream, x.tensor, t.vector(9), t.vector(5, 6))
			t.expectValues(out[0], 9)
			t.expectValues(out[1], 1, 2, 7, 3, 4, 7)
			t.expectValues(out[2], 5, 6, -1.5)
		}
	}
}

func bucketsWriteBack(t *caseEnv) {
	step := single(func(s *scope, x *tensor) *tensor { return t.affine(s, 10, t.addInPlace(s, x, 1), 0) })
	inner := t.newStep(step).withBuckets(byRows(4))
	outer := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		return inner.try(s.Context(), s.Stream(), in...)
	})
	for _, f := range []runnerStep{inner, outer} {
		whole := t.vector(0, 1, 5)
		for _, round := range ramp(0, 3) {
			t.expectValues(f.call(t.view(whole, platform.Slice(0, 0, 2))), 10*round+10, 10*round+20)
			t.expectValues(whole, round+1, round+2, 5)
		}
	}

	// An input that is only read is not written back, so it may be a broadcast, or be given twice.
	x := t.view(t.vector(3), platform.Broadcast(3))
	both := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		return []*tensor{t.affine(s, 2, in[0], 0), in[1]}, nil
	}).withBuckets(byRows(4))
	t.expectValues(both.call(x, x), 6, 6, 6)
	y := t.vector(1)
	t.errorIs(inner.callError(y, y), platform.ErrInvalid, "overlaps")
}

func badBucketsAreRefused(t *caseEnv) {
	f := t.newStep(t.affineStep(1, 0))
	pads := []runner.Padding{{}}
	for want, b := range map[string]runner.Buckets{
		"sizes that rise":  {Sizes: []int{8, 4}, Inputs: pads},
		"an input to pad":  {Sizes: []int{4}},
		"tensor 3 of 2":    {Sizes: []int{4}, Inputs: []runner.Padding{{Axis: runner.Axis{Index: 3}}}},
		"dimension 1":      {Sizes: []int{4}, Inputs: []runner.Padding{{Axis: runner.Axis{Dim: 1}}}},
		"cannot hold 0.5":  {Sizes: []int{4}, Inputs: []runner.Padding{{Axis: runner.Axis{Index: 1}, Fill: 0.5}}},
		"are 2 and 1 long": {Sizes: []int{4}, Inputs: []runner.Padding{{}, {Axis: runner.Axis{Index: 1}}}},
		"input 0 twice":    {Sizes: []int{4}, Inputs: []runner.Padding{{}, {}}},
		"tensor 1 of 1":    {Sizes: []int{4}, Inputs: pads, Outputs: []runner.Axis{{Index: 1}}},
		"not the bucket's 4": {
			Sizes:   []int{4},
			Inputs:  []runner.Padding{{Axis: runner.Axis{Index: 1}}},
			Outputs: []runner.Axis{{}},
		},
	} {
		t.errorIs(f.withBuckets(&b).callError(t.vector(1, 2), upload(t, []int32{1})), platform.ErrInvalid, want)
	}
}

func prepareThenFreeze(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 0)).withBuckets(byRows(1, 2, 4, 16))
	other := f.sibling("other", t.affineStep(3, 0))
	var steps []string
	calls := []runner.Call{other.request(upload(t, ramp(0, 8))), f.request(t.vector(1))}
	f.runner.Freeze()
	t.noError(f.runner.Prepare(t.ctx, t.stream, runner.Preparation{Calls: calls, Progress: func(p runner.Progress) {
		steps = append(steps, fmt.Sprintf("%d/%d %s%v", p.Done, p.Total, p.Op, p.Shapes))
	}}))
	expectEqual(t, steps, []string{
		"1/5 step[[16]]",
		"2/5 other[[8]]",
		"3/5 step[[4]]",
		"4/5 step[[2]]",
		"5/5 step[[1]]",
	})

	// Whatever its alignment, an input lands in a graph that is ready.
	whole := upload(t, ramp(0, 17))
	for n := 1; n <= 16; n++ {
		x := t.view(whole, platform.Slice(0, 1, n+1))
		t.expectValues(f.call(x), lo.Times(n, func(i int) float32 { return float32(2*i + 2) })...)
	}
	t.expectValues(other.call(t.vector(1)), 3)
	t.expectValues(other.call(t.vector(2)), 6)
	t.expectCounts(f.runner, 5, 0, 16)
	t.expect(f.runner.Stats().Eager[runner.Frozen] == 2 && len(t.logs.at(slog.LevelWarn)) == 1,
		"want two eager calls and one warning: %+v", f.runner.Stats())
}

func prepareNeedsRoom(t *caseEnv) {
	f := t.stepOn(t.newRunner(runner.Config{MaxGraphs: 1, Evict: true}), t.affineStep(2, 0))
	calls := []runner.Call{f.request(t.vector(1)), f.request(t.vector(1, 2))}
	err := f.runner.Prepare(t.ctx, t.stream, runner.Preparation{Calls: calls})
	t.errorIs(err, platform.ErrInvalid, "MaxGraphs", "[[1]]")
	t.expectValues(f.call(t.vector(3, 4)), 6, 8)
	t.expectCounts(f.runner, 1, 0, 1)
}
