package conformance

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func recordFirstCases() []testCase {
	return []testCase{
		define("policy/record-first-runs-the-step-once", recordFirstRunsTheStepOnce, graphs),
		define("policy/record-first-prepares-in-the-pool", recordFirstPreparesInThePool, graphs),
		define("policy/record-first-with-a-break", recordFirstWithABreak, graphs),
		define("policy/record-first-with-blas", recordFirstWithBLAS, graphs, opsKernels),
		define("collective/record-first", recordFirstWithACollective, graphs, collectives),
		define("failure/record-first-survives-bad-requests", recordFirstSurvivesBadRequests, graphs),
		define("failure/record-first-survives-a-chance-failure", recordFirstSurvivesAChanceFailure, graphs),
		define("failure/record-first-of-an-uncapturable-step", recordFirstOfAnUncapturableStep, graphs),
		define("pool/scoped-frees-each-layer", scopedFreesEachLayer),
		define("failure/scoped-passes-errors-on", scopedPassesErrorsOn),
	}
}

func (t *caseEnv) recordingFirst(step platform.Step) runnerStep {
	return t.stepOn(t.newRunner(runner.Config{RecordFirst: true, OwnPool: true}), step)
}

// layers is x + count, by way of that many temporaries of size bytes.
func (t *caseEnv) layers(count, size int) platform.Step {
	return func(s *scope, in []*tensor) (_ []*tensor, err error) {
		for i := 0; i < count && err == nil; i++ {
			in, err = t.largeStep(size)(s, in)
		}
		return in, err
	}
}

func recordFirstRunsTheStepOnce(t *caseEnv) {
	runs := 0
	state := t.vector(0)
	f := t.recordingFirst(func(s *scope, in []*tensor) ([]*tensor, error) {
		runs++
		t.addInPlace(s, state, 1)
		return t.layers(16, 4*mebibyte)(s, in)
	})
	x := t.vector(1)
	t.gated(platform.SyncRefuse, func(ctx context.Context) { x = t.own(f.try(ctx, t.stream, x))[0] })
	t.expectValues(x, 17)
	t.expectValues(state, 1)
	t.expectValues(f.call(x), 33)
	t.expect(runs == 1, "the step's Go code ran %d times", runs)
	t.expectCounts(f.runner, 1, 0, 1)
	peak := t.memory().Peak
	t.expect(peak < f.poolBytes()+mebibyte, "the peak is %d bytes, and the pool has %d", peak, f.poolBytes())
}

// The inputs do not tell which call needs most, so here the pool has to grow again and again.
func recordFirstPreparesInThePool(t *caseEnv) {
	r := t.newRunner(runner.Config{RecordFirst: true, OwnPool: true})
	x := t.vector(1)
	steps := lo.Map([]int{8, 12, 16, 24, 20}, func(size, i int) runnerStep {
		return t.stepOn(r, nil).sibling(fmt.Sprint(i), t.layers(4, size*mebibyte))
	})
	held := 0
	t.noError(r.Prepare(t.ctx, t.stream, runner.Preparation{
		Calls: lo.Map(steps, func(f runnerStep, _ int) runner.Call { return f.request(x) }),
		Progress: func(runner.Progress) {
			memory := t.memory()
			held = max(held, memory.InUse+memory.Cached, memory.Peak)
		},
	}))
	pool := steps[0].poolBytes()
	t.expect(held <= pool+pool/4, "%d bytes were held, for a pool of %d", held, pool)

	r.Freeze()
	calls := t.spy.during(func() {
		for _, f := range steps {
			t.expectValues(f.call(x), 5)
		}
	})
	t.expect(calls[intercept.BeginCapture] == 0, "graphs that were prepared had to be lowered again")
	t.expectCounts(r, len(steps), 0, len(steps))
}

func recordFirstWithABreak(t *caseEnv) {
	breaks := 0
	f := t.recordingFirst(single(func(s *scope, x *tensor) *tensor {
		doubled := t.affine(s, 2, x, 0)
		s.Break("add", func(s *scope, in []*tensor) error {
			breaks++
			t.addInPlace(s, in[0], 1)
			return nil
		}, doubled)
		return t.affine(s, 10, doubled, 0)
	}))
	t.expectValues(f.call(t.vector(1)), 30)
	t.expect(breaks == 1, "the break ran %d times in the first call", breaks)
}

// The library's first product of this shape is made inside a capture.
func recordFirstWithBLAS(t *caseEnv) {
	a, b := draw(1, 0, 24, 200), draw(2, 0, 200, 56)
	w := t.matrix(b, platform.Float16, matrixLayout{})
	f := t.recordingFirst(single(func(s *scope, x *tensor) *tensor { return ops.MatMul(s, x, w) }))
	t.expectNear(f.call(t.matrix(a, platform.Float16, matrixLayout{})), platform.Float16, multiplied(a, b), sumSlack)
	t.expectCounts(f.runner, 1, 0, 0)
}

func recordFirstWithACollective(t *caseEnv) {
	_, step := t.singleRank()
	f := t.recordingFirst(step)
	t.expectValues(f.call(f.call(t.vector(1))), 3)
	t.expectCounts(f.runner, 1, 0, 1)

	inGlobalPool := t.stepOn(t.newRunner(runner.Config{RecordFirst: true}), step)
	t.errorIs(inGlobalPool.callError(t.vector(1)), platform.ErrInvalid, "Pool of its own")
	t.noError(inGlobalPool.runner.Err())
}

func recordFirstSurvivesBadRequests(t *caseEnv) {
	refusal := errors.New("the request is refused")
	refuse := true
	f := t.recordingFirst(func(s *scope, in []*tensor) ([]*tensor, error) {
		if refuse {
			refuse = false
			return nil, refusal
		}
		return []*tensor{t.affine(s, 2, s.View(in[0], platform.Reshape(2)), 0)}, nil
	})
	x := t.vector(1, 2)
	t.errorIs(f.callError(x), refusal)
	t.errorIs(f.callError(t.vector(1, 2, 3)), platform.ErrInvalid, "View")
	cancelled, cancel := context.WithCancel(t.ctx)
	cancel()
	_, err := f.try(cancelled, t.stream, x)
	t.errorIs(err, context.Canceled)

	t.expectValues(f.call(x), 2, 4)
	t.expectCounts(f.runner, 1, 0, 0)
}

func recordFirstSurvivesAChanceFailure(t *caseEnv) {
	for _, fail := range []func(*scope){
		func(*scope) { panic("by chance") },
		func(s *scope) { s.Fail(errors.New("by chance")) },
	} {
		runs := 0
		f := t.recordingFirst(single(func(s *scope, x *tensor) *tensor {
			runs++
			if runs == 1 {
				fail(s)
			}
			return t.affine(s, 2, x, 0)
		}))
		t.expectValues(f.call(f.call(t.vector(1))), 4)
		t.expectCounts(f.runner, 1, 0, 1)
	}
}

func recordFirstOfAnUncapturableStep(t *caseEnv) {
	state := t.vector(0)
	step := single(func(s *scope, x *tensor) *tensor {
		t.addInPlace(s, state, 1)
		s.Fail(s.Stream().Sync(s.Context()))
		return t.affine(s, 2, x, 0)
	})
	lenient := t.stepOn(t.newRunner(runner.Config{RecordFirst: true, FallBackToEager: true}), step)
	t.expectValues(lenient.call(t.vector(4)), 8)
	t.expectValues(state, 1)

	// As without RecordFirst, the step of the call that fails has run once.
	strict := t.recordingFirst(step)
	t.errorIs(strict.callError(t.vector(4)), runner.ErrCaptureFailed, "writes stand")
	t.expectValues(state, 2)
	t.errorIs(strict.runner.Err(), runner.ErrRefused)
}

func scopedFreesEachLayer(t *caseEnv) {
	const size = 4 * mebibyte
	layer := func(s *scope, x *tensor) *tensor {
		out, _ := t.largeStep(size)(s, []*tensor{x}) // it returns no error
		return out[0]
	}
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		x := in[0]
		for range 16 {
			x = platform.Scoped(s, func(s *scope) *tensor { return layer(s, x) })
		}
		last := platform.Scoped(s, func(s *scope) []*tensor { return []*tensor{layer(s, x), nil, x} })
		return lo.Compact(last), nil
	})
	x := t.vector(1)
	out := t.own(t.stream.Run(t.ctx, f.step, x))
	peak := t.memory().Peak
	t.expect(peak < 2*size, "the peak is %d bytes, and a layer needs %d", peak, size)
	for range 3 {
		t.expectValues(out[0], 18)
		t.expectValues(out[1], 17)
		out = f.on(t.stream, x)
	}
	t.expectCounts(f.runner, 1, 0, 2)
}

func scopedPassesErrorsOn(t *caseEnv) {
	x := t.vector(1, 2)
	var shapes [][]int
	err := t.do(t.stream, func(s *scope) {
		for range 2 {
			y := platform.Scoped(s, func(s *scope) *tensor {
				s.View(x, platform.Reshape(3))
				return t.affine(s, 1, x, 0)
			})
			shapes = append(shapes, y.Shape())
		}
	})
	t.errorIs(err, platform.ErrInvalid, "View", "case_recordfirst.go")
	t.expect(fmt.Sprint(shapes) == "[[2] [2]]", "after the error the shapes are %v", shapes)

	err = t.do(t.stream, func(s *scope) {
		var temporary *tensor
		platform.Scoped(s, func(s *scope) []*tensor {
			temporary = t.affine(s, 1, x, 0)
			return nil
		})
		t.affine(s, 1, temporary, 0)
	})
	t.errorIs(err, platform.ErrFreed, "return it")
	t.errorIs(t.do(t.stream, func(s *scope) { platform.Scoped[*tensor](s, nil) }), platform.ErrInvalid, "nil")
}
