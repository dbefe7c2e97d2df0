package conformance

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func randomCases() []testCase {
	return []testCase{
		define("clone/random-draws-advance", randomDrawsAdvance, opsKernels),
		define("ops/uniform", uniformDraws, opsKernels),
		define("ops/normal", normalDraws, opsKernels),
	}
}

type distribution func(*scope, *tensor, platform.DType, ...int) *tensor

func (t *caseEnv) seed(seed int64) *tensor {
	return t.resultOf(func(s *scope) *tensor { return ops.Seed(s, seed) })
}

func (t *caseEnv) sample(from distribution, state *tensor, dtype platform.DType, n int) []float32 {
	return read[float32](t, t.stream, t.eagerly(t.stream, func(s *scope, state *tensor) *tensor {
		return ops.Cast(s, from(s, state, dtype, n), platform.Float32)
	}, state))
}

func randomDrawsAdvance(t *caseEnv) {
	for _, from := range []distribution{ops.Uniform, ops.Normal} {
		state := t.seed(7)
		x := t.vector(0, 0, 0, 0, 0)
		want := lo.Times(3, func(int) []float32 { return t.sample(from, state, platform.Float32, 5) })
		t.expect(len(lo.Uniq(slices.Concat(want...))) == 15, "the draws repeat: %v", want)

		f := t.newStep(single(func(s *scope, x *tensor) *tensor {
			return ops.Add(s, x, from(s, state, platform.Float32, 5))
		}))
		for range 2 {
			t.noError(t.do(t.stream, func(s *scope) { s.Copy(state, ops.Seed(s, 7)) }))
			for i, y := range lo.Times(3, func(int) *tensor { return f.on(t.newStream(), x)[0] }) {
				t.expectValues(y, want[i]...)
			}
		}
		t.expectCounts(f.runner, 1, 0, 5)
	}
}

// expectMoment expects the mean of f to be within five standard errors of want.
func (t *caseEnv) expectMoment(values []float32, what string, want, variance float64, f func(float64) float64) {
	got := lo.MeanBy(values, func(v float32) float64 { return f(float64(v)) })
	t.expect(math.Abs(got-want) < 5*math.Sqrt(variance/float64(len(values))), "%s is %v, want %v", what, got, want)
}

func uniformDraws(t *caseEnv) {
	for _, dtype := range floatTypes {
		values := t.sample(ops.Uniform, t.seed(-3), dtype, 20_001)
		t.expect(slices.Min(values) >= 0 && slices.Max(values) < 1,
			"%v draws run from %v to %v", dtype, slices.Min(values), slices.Max(values))
		t.expectMoment(values, "the share below a quarter", 0.25, 3.0/16, func(v float64) float64 {
			return lo.Ternary(v < 0.25, 1.0, 0)
		})
	}
	badState := func(s *scope) { ops.Uniform(s, s.Zeros(platform.Int64, 1), platform.Float32, 1) }
	t.errorIs(t.do(t.stream, badState), platform.ErrInvalid, "ops.Seed")
	badType := func(s *scope) { ops.Uniform(s, ops.Seed(s, 1), platform.Int32, 1) }
	t.errorIs(t.do(t.stream, badType), platform.ErrInvalid, "f32")
}

func normalDraws(t *caseEnv) {
	for _, dtype := range floatTypes {
		values := t.sample(ops.Normal, t.seed(1<<40), dtype, 50_003)
		t.expectMoment(values, "the mean", 0, 1, func(v float64) float64 { return v })
		t.expectMoment(values, "the variance", 1, 2, func(v float64) float64 { return v * v })
		t.expectMoment(values, "the fourth moment", 3, 96, func(v float64) float64 { return v * v * v * v })
	}
}
