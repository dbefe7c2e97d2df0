package conformance

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

var errPlanted = errors.New("planted failure")

// A misbehavior is something that a step does only while it is recorded.
type misbehavior func(t *caseEnv, s *scope, x *tensor)

func captureCases() []testCase {
	fails := func(name string, misbehave misbehavior, kind error, words ...string) testCase {
		return define("failure/capture-"+name, func(t *caseEnv) { captureFails(t, misbehave, kind, words...) }, graphs)
	}
	foreign := func(f kernel.Foreign) misbehavior {
		return func(_ *caseEnv, s *scope, x *tensor) { s.Foreign("library", []*tensor{x}, nil, f) }
	}
	const here = "case_capture.go"
	return []testCase{
		fails("returns-an-error", func(_ *caseEnv, s *scope, _ *tensor) { s.Fail(errPlanted) }, errPlanted),
		fails("panics", func(*caseEnv, *scope, *tensor) { panic(errPlanted) }, errPlanted, "panic", here),
		fails("exits-its-goroutine", func(*caseEnv, *scope, *tensor) { runtime.Goexit() },
			runner.ErrCaptureFailed, "Goexit", here),
		fails("reads-back", func(_ *caseEnv, s *scope, x *tensor) {
			_, _ = platform.Item[float32](context.Background(), s.Stream(), x)
		}, platform.ErrUncapturable, "scalar read", here),
		fails("keeps-a-tensor", func(_ *caseEnv, s *scope, x *tensor) { s.Keep(x) },
			platform.ErrUncapturable, "kept", here),
		fails("frees-an-outside-tensor", func(t *caseEnv, s *scope, x *tensor) {
			w := t.vector(1)
			t.sum(s, x, w)
			s.Fail(platform.Free(w))
		}, platform.ErrUncapturable, "freed"),
		fails("foreign-function-fails", foreign(func(kernel.Native) error { return errPlanted }),
			errPlanted, "library"),
		fails("foreign-function-panics", foreign(func(kernel.Native) error { panic(errPlanted) }),
			errPlanted, "library", "panic"),
		fails("foreign-function-exits", foreign(func(kernel.Native) error {
			runtime.Goexit()
			return nil
		}), runner.ErrCaptureFailed, "Goexit"),
		define("failure/capture-uses-another-stream", func(t *caseEnv) { strayWork(t, t.newStream()) }, graphs),
		define("failure/capture-uses-another-device", func(t *caseEnv) { strayWork(t, t.otherDevice()) },
			graphs, twoDevices),
		define("failure/placeholder-escapes", placeholderEscapes, graphs),
		define("failure/failed-runner-refuses", failedRunnerRefuses, graphs),
		define("failure/fallback-costs-one-key", fallbackCostsOneKey, graphs),
		define("failure/priming-run-fails", primingRunFails),
		define("failure/others-work-during-captures", othersWorkDuringCaptures, graphs),
	}
}

// misbehaving is a step that adds 1 to its input in place, and returns a copy.
func (t *caseEnv) misbehaving(misbehave misbehavior) platform.Step {
	return single(func(s *scope, x *tensor) *tensor {
		y := t.affine(s, 1, t.addInPlace(s, x, 1), 0)
		if platform.Recording(s.Context()) {
			platform.Const(s, []float32{1}) // one more thing that could leak
			misbehave(t, s, y)
		}
		return y
	})
}

func captureFails(t *caseEnv, misbehave misbehavior, kind error, words ...string) {
	f := t.newStep(t.misbehaving(misbehave))
	x := t.vector(0)
	err := f.callError(x)
	t.errorIs(err, runner.ErrCaptureFailed)
	t.errorIs(err, kind, words...)
	t.expectCounts(f.runner, 0, 1, 0)
	t.expectValues(x, 1)

	fresh := t.newStep(t.affineStep(2, 0))
	fresh.threeRounds(func(round float32) { t.expectValues(fresh.call(t.vector(round)), 2*round) })
}

func strayWork(t *caseEnv, other *platform.Stream) {
	for _, misbehave := range []misbehavior{
		func(_ *caseEnv, s *scope, _ *tensor) {
			_, _ = other.Run(s.Context(), func(*scope, []*tensor) ([]*tensor, error) { return nil, nil })
		},
		func(t *caseEnv, _ *scope, x *tensor) { _ = t.do(other, func(s *scope) { t.addInPlace(s, x, 1) }) },
		func(t *caseEnv, _ *scope, x *tensor) { _, _ = t.newStep(t.affineStep(1, 1)).try(t.ctx, other, x) },
	} {
		captureFails(t, misbehave, platform.ErrUncapturable, t.stream.String(), other.String())
	}
}

func placeholderEscapes(t *caseEnv) {
	var escaped *tensor
	f := t.newStep(t.misbehaving(func(_ *caseEnv, _ *scope, y *tensor) { escaped = y }))
	f.call(t.vector(0))

	t.errorIs(platform.Download(t.ctx, t.stream, escaped, make([]float32, 1)), platform.ErrFreed)
	t.errorIs(t.do(t.stream, func(s *scope) { t.addInPlace(s, escaped, 1) }), platform.ErrFreed)
	t.errorIs(f.callError(escaped), platform.ErrFreed)
	t.expectValues(f.call(t.vector(4)), 5)
}

func failedRunnerRefuses(t *caseEnv) {
	runs := 0
	step := t.misbehaving(func(_ *caseEnv, s *scope, _ *tensor) { s.Fail(errPlanted) })
	r := t.newRunner(runner.Config{Name: "decoder", Hint: "pass --no-graphs"})
	f := t.stepOn(r, func(s *scope, in []*tensor) ([]*tensor, error) {
		runs++
		return step(s, in)
	})
	t.errorIs(f.callError(t.vector(1)), errPlanted, "decoder", "writes stand")

	for _, in := range [][]*tensor{{t.vector(1)}, {t.vector(1, 2)}, nil} {
		err := f.callError(in...)
		t.errorIs(err, runner.ErrRefused, "decoder", "pass --no-graphs")
		t.errorIs(err, errPlanted)
	}
	t.expect(runs == 2, "the step ran %d times, not only to prime and to record", runs)
	t.expectCounts(f.runner, 0, 1, 0)
	t.expect(len(t.logs.at(slog.LevelError)) == 1, "the failure was not logged once: %q", t.logs.at(slog.LevelError))
}

func fallbackCostsOneKey(t *caseEnv) {
	good := t.stepOn(t.newRunner(runner.Config{FallBackToEager: true}), t.affineStep(2, 0))
	bad := good.sibling("bad", t.misbehaving(func(_ *caseEnv, s *scope, _ *tensor) { s.Fail(errPlanted) }))
	x := t.vector(0)
	for _, count := range ramp(1, 3) {
		t.expectValues(bad.call(x), count)
		t.expectValues(good.call(x), 2*count)
	}
	t.expectCounts(good.runner, 1, 1, 2)
	t.expect(good.runner.Stats().Eager[runner.Fallback] == 2, "the eager calls are %v", good.runner.Stats().Eager)
}

func primingRunFails(t *caseEnv) {
	var trouble func(*scope)
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		defer trouble(s)
		return t.affine(s, 2, x, 0)
	}))
	x := t.vector(1)

	trouble = func(s *scope) { s.Fail(errPlanted) }
	t.errorIs(f.callError(x), errPlanted)

	trouble = func(*scope) { panic(errPlanted) }
	t.expect(panics(func() { f.call(x) }), "the step's panic did not reach its caller")

	ctx, cancel := context.WithCancel(t.ctx)
	trouble = func(s *scope) {
		cancel()
		s.Fail(s.Context().Err())
	}
	_, err := f.try(ctx, t.stream, x)
	t.errorIs(err, context.Canceled)

	trouble = func(*scope) {}
	f.threeRounds(func(float32) { t.expectValues(f.call(x), 2) })
}

func panics(f func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	f()
	return false
}

func othersWorkDuringCaptures(t *caseEnv) {
	var finished atomic.Bool
	data := ramp(0, 1<<12)
	otherWork := []func(*platform.Stream){
		func(s *platform.Stream) {
			x, err := platform.FromSlice(t.ctx, s, data)
			t.noError(err)
			t.expectValuesOn(s, x, data...)
			t.noError(platform.Free(x))
		},
		func(s *platform.Stream) { t.noError(errors.Join(s.Sync(t.ctx), t.device.Sync(t.ctx))) },
		func(*platform.Stream) { t.noError(t.device.Trim(t.ctx)) },
		func(*platform.Stream) { runtime.GC() },
	}
	t.parallel(1+len(otherWork), func(i int) {
		if i < len(otherWork) {
			for s := t.newStream(); !finished.Load(); {
				otherWork[i](s)
				time.Sleep(100 * time.Microsecond)
			}
			return
		}
		defer finished.Store(true)
		f := t.newStep(single(func(s *scope, x *tensor) *tensor {
			// This holds the native capture open while the others get on.
			s.Foreign("dawdler", nil, nil, func(kernel.Native) error {
				time.Sleep(2 * time.Millisecond)
				return nil
			})
			return t.affine(s, 1, x, 1)
		}))
		for n := 1; n <= 32; n++ {
			x := upload(t, ramp(0, n))
			t.expectValues(f.call(f.call(x)), ramp(2, n)...)
		}
		t.expectCounts(f.runner, 32, 0, 32)
	})
}
