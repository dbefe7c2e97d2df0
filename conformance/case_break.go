package conformance

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

func breakCases() []testCase {
	return []testCase{
		define("policy/break-runs-every-time", breakRunsEveryTime),
		define("policy/break-values-are-outside-the-pool", breakValuesAreOutsideThePool, graphs),
		define("policy/break-holds-no-lock", breakHoldsNoLock, graphs),
		define("policy/break-fails-once", breakFailsOnce, graphs),
		define("policy/break-goes-stale-as-a-whole", breakGoesStaleAsAWhole, graphs),
		define("policy/break-is-gated", breakIsGated, graphs, async),
		define("policy/break-keeps-assertions", breakKeepsAssertions, graphs, opsKernels, reportsAssertions),
	}
}

// stepWithBreak returns the step 3·f(2x) + (x+1), with f in a break and x+1 crossing it unseen.
func (t *caseEnv) stepWithBreak(f func(s *scope, doubled *tensor) error) platform.Step {
	return single(func(s *scope, x *tensor) *tensor {
		doubled := t.affine(s, 2, x, 0)
		next := t.affine(s, 1, x, 1)
		s.Break("middle", func(s *scope, in []*tensor) error { return f(s, in[0]) }, doubled)
		return t.sum(s, t.affine(s, 3, doubled, 0), next)
	})
}

func sortOnHost(s *scope, x *tensor) error {
	ctx := syncgate.Allow(s.Context())
	values := make([]float32, x.Len())
	if err := platform.Download(ctx, s.Stream(), x, values); err != nil {
		return err
	}
	slices.Sort(values)
	return platform.Upload(ctx, s.Stream(), x, values)
}

func breakRunsEveryTime(t *caseEnv) {
	f := t.stepOn(t.newRunner(runner.Config{RecheckEvery: 1}), t.stepWithBreak(sortOnHost))
	first := f.call(t.vector(2, 1))
	second := f.call(t.vector(5, 3))
	x := t.vector(0, 1)
	calls := t.spy.during(func() { t.expectValues(f.call(x), 1, 8) })
	t.expectValues(first, 9, 14)
	t.expectValues(second, 24, 34)
	t.expectCounts(f.runner, 1, 0, 2)
	t.expect(calls[intercept.Launch] == 2 || !graphs.met(t),
		"the two parts took %d graph launches", calls[intercept.Launch])
}

func breakValuesAreOutsideThePool(t *caseEnv) {
	x := t.vector(1, 2)
	mate := t.newStep(single(func(s *scope, _ *tensor) *tensor {
		return t.affine(s, 1, s.View(s.Zeros(platform.Float32, 1024), platform.Slice(0, 0, 2)), 0)
	})).prime(x)
	f := t.newStep(t.stepWithBreak(func(s *scope, _ *tensor) error {
		_, err := mate.try(s.Context(), s.Stream(), x)
		return err
	})).prime(x)
	t.expectValues(f.call(x), 8, 15)
	t.expectCounts(mate.runner, 1, 0, 2)
}

// While one replay waits in its break, the same graph is replayed, and is then dropped.
func breakHoldsNoLock(t *caseEnv) {
	var hold atomic.Bool
	held, resume := make(chan struct{}), make(chan struct{})
	f := t.newStep(t.stepWithBreak(func(*scope, *tensor) error {
		if hold.Swap(false) {
			close(held)
			<-resume
		}
		return nil
	}))
	x, y := t.vector(1), t.vector(2)
	f.prime(x)
	hold.Store(true)
	t.parallel(2, func(i int) {
		if i == 0 {
			t.expectValues(f.call(x), 8)
			return
		}
		defer close(resume)
		<-held
		t.expectValues(f.call(y), 15)
		f.runner.Invalidate()
		t.noError(t.device.Trim(t.ctx))
	})
	t.expectCounts(f.runner, 1, 0, 2)
}

func breakFailsOnce(t *caseEnv) {
	var failure error
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		t.addInPlace(s, x, 1)
		s.Break("middle", func(*scope, []*tensor) error { return failure })
		return t.addInPlace(s, x, 10)
	}))
	x := t.vector(0)
	f.prime(x)
	// Not even an error that would send the runner to another graph may run the first part twice.
	failure = errors.Join(platform.ErrStale, platform.ErrMismatch)
	t.errorIs(f.callError(x), platform.ErrInterrupted, "middle")
	t.expectValues(x, 12)
	failure = nil
	t.expectValues(f.call(x), 23)
}

func breakGoesStaleAsAWhole(t *caseEnv) {
	w, x := t.vector(2), t.vector(0)
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		t.addInPlace(s, x, 1)
		s.Break("middle", func(*scope, []*tensor) error { return nil })
		return t.product(s, w, x)
	})).prime(x)
	t.expectValues(f.call(x), 4)
	t.noError(platform.Free(w))
	w = t.vector(7)
	t.expectValues(f.call(x), 21)
	t.expectCounts(f.runner, 2, 0, 1)
}

func breakIsGated(t *caseEnv) {
	x := t.vector(1)
	f := t.newStep(t.stepWithBreak(func(s *scope, x *tensor) error {
		_, err := platform.Item[float32](s.Context(), s.Stream(), x)
		return err
	})).prime(x)
	t.gated(platform.SyncRefuse, func(ctx context.Context) {
		_, err := f.try(ctx, t.stream, x)
		t.errorContains(err, "scalar read", "case_break.go")
	})
}

func breakKeepsAssertions(t *caseEnv) {
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		x = t.nonNegative(s, x)
		s.Break("middle", func(*scope, []*tensor) error { return nil }, x)
		return t.affine(s, 1, x, 1)
	})).prime(t.vector(1))
	bad := f.call(t.vector(-1))
	good := f.call(t.vector(2))
	t.expectAssertions(t.readback(bad), 1, "step, part 1")
	t.expectValues(good, 3)
}
