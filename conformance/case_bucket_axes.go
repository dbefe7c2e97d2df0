package conformance

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

func bucketAxesCases() []testCase {
	return []testCase{
		define("policy/bucket-axes-share-graphs", bucketAxesShareGraphs, opsKernels),
		define("policy/bucket-axes-fill-in-order", bucketAxesFillInOrder, opsKernels),
		define("policy/bucket-axes-mix-types", bucketAxesMixTypes, opsKernels),
		define("policy/bucket-axes-pad-pinned-inputs", bucketAxesPadPinnedInputs, opsKernels, mapped),
		define("policy/bucket-axes-write-back", bucketAxesWriteBack, opsKernels),
		define("policy/buckets-pad-all-at-once", bucketsPadAllAtOnce, opsKernels),
		define("policy/bad-bucket-axes-are-refused", badBucketAxesAreRefused, opsKernels),
		define("policy/prepare-bucket-axes-then-freeze", prepareBucketAxesThenFreeze, opsKernels, graphs),
	}
}

// alongDim is an axis that pads one dimension of the given inputs with one fill, and cuts nothing.
func alongDim(dim int, fill float64, sizes []int, inputs ...int) runner.Buckets {
	axis := runner.Buckets{Sizes: sizes}
	for _, index := range inputs {
		axis.Inputs = append(axis.Inputs, runner.Padding{Axis: runner.Axis{Index: index, Dim: dim}, Fill: fill})
	}
	return axis
}

func joinAxes(first runner.Buckets, others ...runner.Buckets) *runner.Buckets {
	first.Others = others
	return &first
}

// counting returns the array 1, 2, 3 and so on, which starts again after 100 so that any basic type holds it.
func counting(shape ...int) array {
	return array{shape, lo.Times(size(shape), func(i int) float64 { return float64(i%100 + 1) })}
}

// grown returns a with one dimension filled out to a greater length. It is the reference for padding: an earlier
// axis wins over a later one if it is grown afterwards.
func (a grid[T]) grown(dim, length int, fill T) grid[T] {
	shape := slices.Clone(a.shape)
	shape[dim] = length
	kept := size(a.shape[dim:])
	added := size(shape[dim:]) - kept
	var values []T
	for block := range size(shape[:dim]) {
		values = append(values, a.values[block*kept:][:kept]...)
		values = append(values, slices.Repeat([]T{fill}, added)...)
	}
	return grid[T]{shape, values}
}

func (t *caseEnv) expectArray(x *tensor, want array) {
	expectEqual(t, x.Shape(), want.shape)
	got := t.fetch(x)
	expectEqual(t, lo.Times(x.Len(), got.Load), want.float32s())
}

// echo is a step that returns its inputs, and so shows their padding.
func echo(_ *scope, in []*tensor) ([]*tensor, error) { return in, nil }

func bucketAxesShareGraphs(t *caseEnv) {
	batch := alongDim(0, 0, []int{2, 4}, 0, 1)
	batch.Outputs = []runner.Axis{{Index: 0, Dim: 0}, {Index: 1, Dim: 0}}
	length := alongDim(-1, 0, []int{3, 5}, 0)
	length.Outputs = []runner.Axis{{Index: 0, Dim: -1}}
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		return []*tensor{t.affine(s, 2, in[0], 1), t.affine(s, 3, in[1], 0)}, nil
	}).withBuckets(joinAxes(batch, length))

	for rows := range 6 {
		for columns := range 7 {
			x := counting(rows, columns)
			y := counting(rows)
			matrix := t.place(x, platform.Float32, aligned).tensor
			out := f.on(t.stream, matrix, t.place(y, platform.Float32, dense).tensor)
			t.expectArray(out[0], x.apply(func(v float64) float64 { return 2*v + 1 }))
			t.expectArray(out[1], y.apply(func(v float64) float64 { return 3 * v }))
		}
	}
	t.expectCounts(f.runner, 4, 0, 5*6-4)
	const used = (0 + 1 + 2 + 3 + 4) * (0 + 1 + 2 + 3 + 4 + 5)
	const whole = (2 + 2 + 2 + 4 + 4) * (3 + 3 + 3 + 3 + 5 + 5)
	stats := f.runner.Stats()
	t.expect(stats.Eager[runner.Oversize] == 6*7-5*6 && stats.Bucketed == used && stats.Padding == whole-used,
		"the counts are %+v", stats)
}

func bucketAxesFillInOrder(t *caseEnv) {
	// The axes are not in the order of their dimensions, and some dimensions are on none.
	four := t.newStep(echo).withBuckets(joinAxes(alongDim(3, 101, []int{3}, 0),
		alongDim(0, 102, []int{2}, 0), alongDim(-2, 103, []int{3}, 0), alongDim(2, 104, []int{2}, 0)))
	for _, how := range []placement{dense, scattered} {
		for _, shape := range [][]int{
			{1, 2, 1, 2, 2, 2, 2}, {2, 1, 2, 3, 1, 3, 1}, {1, 2, 2, 3, 2, 3, 2}, {2, 2, 1, 0, 1, 2, 1},
		} {
			x := counting(shape...)
			got := four.call(t.place(x, platform.Float32, how).tensor)
			t.expectArray(got, x.grown(2, 2, 104).grown(5, 3, 103).grown(0, 2, 102).grown(3, 3, 101))
		}
	}

	// The last axis has the last dimension that a tensor can have.
	four.buckets.Others[2] = alongDim(7, 104, []int{3}, 0)
	deep := counting(1, 2, 1, 2, 1, 2, 2, 2)
	want := deep.grown(7, 3, 104).grown(6, 3, 103).grown(0, 2, 102).grown(3, 3, 101)
	t.expectArray(four.call(t.place(deep, platform.Float32, dense).tensor), want)

	// One axis has both dimensions of a square mask.
	length := alongDim(1, 0, []int{4}, 0)
	length.Inputs = append(length.Inputs, runner.Padding{Axis: runner.Axis{Dim: 2}})
	square := t.newStep(echo).withBuckets(joinAxes(alongDim(0, 1, []int{3}, 0), length))
	mask := counting(2, 3, 3)
	got := square.call(t.place(mask, platform.Uint8, dense).tensor)
	t.expectArray(got, mask.grown(2, 4, 0).grown(1, 4, 0).grown(0, 3, 1))

	// A dimension of length 1 may have any stride, and a broadcast has a stride of 0.
	rows := t.newStep(echo).withBuckets(joinAxes(alongDim(0, 9, []int{4}, 0)))
	column := t.view(upload(t, ramp(1, 3), 1, 3), platform.Transpose(0, 1))
	t.expectValues(rows.call(column), 1, 2, 3, 9)
	t.expectValues(rows.call(t.view(column, platform.Broadcast(3, 2))), 1, 1, 2, 2, 3, 3, 9, 9)
}

// bucketAxesMixTypes pads an input of each type in one call.
func bucketAxesMixTypes(t *caseEnv) {
	var in []*tensor
	var want [][]byte
	batch := runner.Buckets{Sizes: []int{3}}
	length := runner.Buckets{Sizes: []int{4}}
	all := t.supportedSamples()
	for i, of := range all {
		fills := lo.Filter(of.values, func(v sample, _ int) bool { return v.fitsFloat64() && !math.IsInf(v.float, 0) })
		batch.Inputs = append(batch.Inputs, runner.Padding{Axis: runner.Axis{Index: i}, Fill: fills[0].float})
		length.Inputs = append(length.Inputs, runner.Padding{Axis: runner.Axis{Index: i, Dim: 1}, Fill: fills[1].float})
		in = append(in, of.tensor(t, 0, 2, 3))
		want = append(want, slices.Concat(
			of.from(0, 3), fills[1].bytes,
			of.from(3, 3), fills[1].bytes,
			bytes.Repeat(fills[0].bytes, 4)))
	}
	f := t.newStep(echo).withBuckets(joinAxes(batch, length))
	for range 2 {
		for i, out := range f.on(t.stream, in...) {
			t.expectBytes(all[i], out, want[i])
		}
	}
}

func bucketAxesPadPinnedInputs(t *caseEnv) {
	f := t.newStep(echo).withBuckets(joinAxes(alongDim(0, -1, []int{2}, 0), alongDim(1, -2, []int{3}, 0)))
	for _, x := range []array{counting(1, 2), counting(2, 3)} {
		pinned := t.pinned(platform.Float32, x.shape...)
		t.noError(platform.Upload(t.allowed(), t.stream, pinned, x.float32s()))
		t.expectArray(f.call(pinned), x.grown(1, 3, -2).grown(0, 2, -1))
	}
	t.expectCounts(f.runner, 1, 0, 1)
}

func bucketAxesWriteBack(t *caseEnv) {
	inner := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		for i, x := range in {
			t.addInPlace(s, x, float32(i+1))
		}
		return nil, nil
	}).withBuckets(joinAxes(alongDim(0, 0, []int{4}, 0, 1, 2, 3), alongDim(1, 0, []int{5}, 0, 2)))
	outer := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		return inner.try(s.Context(), s.Stream(), in...)
	})
	for _, f := range []runnerStep{inner, outer} {
		for _, columns := range []int{2, 0} {
			arrays := []array{counting(3, columns, 2), counting(3), counting(3, columns), counting(3, 70)}
			var places []placed
			for i, a := range arrays {
				places = append(places, t.place(a, platform.Float32, []placement{scattered, dense}[i%2]))
			}
			in := lo.Map(places, func(p placed, _ int) *tensor { return p.tensor })
			for round := 1; round <= 3; round++ {
				f.on(t.stream, in...)
				for i, a := range arrays {
					t.expectArray(in[i], a.apply(func(v float64) float64 { return v + float64(round*(i+1)) }))
					t.expectGuardsIntact(places[i])
				}
			}
		}
	}

	matrix := upload(t, ramp(0, 2), 1, 2)
	t.errorIs(inner.callError(matrix, t.vector(0), matrix, t.vector(0)), platform.ErrInvalid, "overlaps")

	// An input that cannot take its writes is an error, and the others still get theirs.
	first := upload(t, ramp(0, 2), 2, 1)
	broadcast := t.view(t.vector(0), platform.Broadcast(2))
	t.errorIs(inner.callError(first, broadcast, upload(t, ramp(0, 2), 2, 1), t.vector(0, 0)), platform.ErrInvalid)
	t.expectValues(first, 1, 2)
}

// paddingLaunches returns the bytes of parameters in each launch that the runner makes for buckets while f runs.
func (t *caseEnv) paddingLaunches(f func()) (paramBytes []int) {
	t.spy.rewrite = func(c driver.Command) driver.Command {
		launch, ok := c.(*driver.Launch)
		if ok && strings.HasPrefix(launch.Kernel.Name, "runner_") {
			paramBytes = append(paramBytes, launch.Kernel.ParamBytes())
		}
		return c
	}
	defer func() { t.spy.rewrite = nil }()
	f()
	return paramBytes
}

func bucketsPadAllAtOnce(t *caseEnv) {
	for count, launches := range map[int]int{1: 1, 2: 1, 3: 1, 4: 1, 8: 1, 9: 2, 17: 3} {
		all := lo.Range(count)
		buckets := joinAxes(alongDim(0, -1, []int{4}, all...), alongDim(1, -2, []int{8}, all...))
		arrays := lo.Times(count, func(i int) array { return counting(3, 5, 2*i+1) })
		in := lo.Map(arrays, func(a array, _ int) *tensor { return upload(t, a.float32s(), a.shape...) })

		var out []*tensor
		reader := t.newStep(echo).withBuckets(buckets).prime(in...)
		got := t.paddingLaunches(func() { out = reader.on(t.stream, in...) })
		t.expect(len(got) == launches, "%d inputs took %d launches to pad, want %d", count, len(got), launches)
		limit := lo.Ternary(count == 1, 350, kernel.PortableParamBytes)
		t.expect(slices.Max(got) <= limit, "%d inputs took %v bytes of parameters", count, got)
		for i, a := range arrays {
			t.expectArray(out[i], a.grown(1, 8, -2).grown(0, 4, -1))
		}

		writer := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
			for _, x := range in {
				t.addInPlace(s, x, 1)
			}
			return nil, nil
		}).withBuckets(buckets).prime(in...)
		got = t.paddingLaunches(func() { writer.on(t.stream, in...) })
		t.expect(len(got) == 2*launches, "%d inputs took %d launches there and back", count, len(got))
		for i, a := range arrays {
			t.expectArray(in[i], a.apply(func(v float64) float64 { return v + 2 }))
		}
	}

	exact := upload(t, ramp(0, 6), 2, 3)
	f := t.newStep(echo).withBuckets(joinAxes(alongDim(0, 0, []int{2}, 0), alongDim(1, 0, []int{3}, 0)))
	got := t.paddingLaunches(func() { f.call(exact) })
	t.expect(len(got) == 0, "an input that fits exactly took %d launches", len(got))
}

func badBucketAxesAreRefused(t *caseEnv) {
	sizes := []int{4}
	rows := alongDim(0, 0, sizes, 0)
	columns := alongDim(1, 0, sizes, 0)
	cutting := func(axis runner.Buckets, index, dim int) runner.Buckets {
		axis.Outputs = []runner.Axis{{Index: index, Dim: dim}}
		return axis
	}
	twoFills := runner.Buckets{Sizes: sizes, Inputs: slices.Concat(rows.Inputs, alongDim(1, 5, sizes, 0).Inputs)}
	f := t.newStep(t.affineStep(1, 0))
	x := upload(t, ramp(0, 4), 2, 2)
	for _, bad := range []struct {
		buckets *runner.Buckets
		words   []string
	}{
		{joinAxes(rows, *joinAxes(columns, columns)), []string{"Others[0]", "Others of its own"}},
		{joinAxes(rows, columns, columns, columns, columns), []string{"5 axes", "limit is 4"}},
		{joinAxes(rows, rows), []string{"Others[0]", "input 0 twice along dimension 0"}},
		{joinAxes(columns, alongDim(-1, 0, sizes, 0)), []string{"input 0 twice along dimension 1"}},
		{joinAxes(rows, columns, runner.Buckets{}), []string{"Others[1]", "an input to pad"}},
		{joinAxes(rows, alongDim(1, 0, []int{8, 4}, 0)), []string{"Others[0]", "sizes that rise"}},
		{joinAxes(rows, alongDim(2, 0, sizes, 0)), []string{"Others[0]", "dimension 2"}},
		{joinAxes(rows, alongDim(0, 0.5, sizes, 1)), []string{"Others[0]", "cannot hold 0.5"}},
		{joinAxes(rows, alongDim(-1, 0, sizes, 0, 1)), []string{"Others[0]", "are 2 and 1 long"}},
		{joinAxes(twoFills), []string{"two fills"}},
		{joinAxes(cutting(rows, 0, 0), cutting(columns, 0, 0)), []string{"cut output 0 twice"}},
		{joinAxes(cutting(rows, 0, 0), cutting(columns, 0, -2)), []string{"cut output 0 twice"}},
		{joinAxes(rows, cutting(columns, 1, 0)), []string{"Others[0]", "tensor 1 of 1"}},
		{joinAxes(rows, cutting(alongDim(1, 0, []int{8}, 0), 0, 0)), []string{"Others[0]", "not the bucket's 8"}},
		{joinAxes(rows, alongDim(1, 0, []int{math.MaxInt}, 0)), []string{"larger than the limit"}},
	} {
		t.errorIs(f.withBuckets(bad.buckets).callError(x, upload(t, []int32{1})), platform.ErrInvalid, bad.words...)
	}
	stats := f.runner.Stats()
	t.expect(stats.Bucketed >= 0 && stats.Padding >= 0, "the counts overflowed: %+v", stats)

	calls := []runner.Call{f.withBuckets(joinAxes(rows, alongDim(1, 0, []int{1}, 0))).request(x)}
	err := f.runner.Prepare(t.ctx, t.stream, runner.Preparation{Calls: calls})
	t.errorIs(err, platform.ErrInvalid, "Others[0]", "2 long, which fits none")
}

func prepareBucketAxesThenFreeze(t *caseEnv) {
	batch := alongDim(0, 0, []int{1, 2, 2, 4}, 0)
	batch.Outputs = []runner.Axis{{Dim: 0}}
	length := alongDim(1, 0, []int{1, 3, 7}, 0)
	length.Outputs = []runner.Axis{{Dim: 1}}
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return ops.Add(s, x, x) }))
	f.buckets = joinAxes(batch, length)
	f.runner.Freeze()

	var steps []string
	t.noError(f.runner.Prepare(t.ctx, t.stream, runner.Preparation{
		Calls: []runner.Call{f.request(upload(t, ramp(0, 2), 1, 2))},
		Progress: func(p runner.Progress) {
			steps = append(steps, fmt.Sprintf("%d/%d %v", p.Done, p.Total, p.Shapes[0]))
		},
	}))
	expectEqual(t, steps, []string{"1/6 [4 7]", "2/6 [2 7]", "3/6 [4 3]", "4/6 [1 7]", "5/6 [2 3]", "6/6 [1 3]"})
	for rows := 1; rows <= 4; rows++ {
		for columns := 2; columns <= 7; columns++ {
			x := counting(rows, columns)
			got := f.call(t.place(x, platform.Float32, placement(columns%3)).tensor)
			t.expectArray(got, x.apply(func(v float64) float64 { return 2 * v }))
		}
	}
	t.expectCounts(f.runner, 6, 0, 4*6)
	t.expect(len(f.runner.Stats().Eager) == 0, "some calls ran eagerly: %v", f.runner.Stats().Eager)

	// Traffic needs a kernel for each number of inputs, though this example needs none.
	const count = 8
	many := f.sibling("many", echo).withBuckets(joinAxes(alongDim(0, 0, []int{2}, lo.Range(count)...)))
	in := lo.Times(count, func(int) *tensor { return t.vector(1, 2) })
	t.noError(many.runner.Prepare(t.ctx, t.stream, runner.Preparation{Calls: []runner.Call{many.request(in...)}}))
	for i := range in {
		in[i] = t.view(t.vector(0, 1, 2), platform.Slice(0, 1, 3)) // misaligned, so it is copied
		calls := t.spy.during(func() { t.expectValues(many.on(t.stream, in...)[i], 1, 2) })
		t.expect(calls[intercept.Load]+calls[intercept.Function] == 0, "padding %d inputs loaded code: %v", i+1, calls)
	}
}
