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

// A misdeed is something that a step does only while it is recorded.
type misdeed func(t *trial, s *scope, x *tensor)

func captureChecks() []check {
	fails := func(name string, deed misdeed, kind error, words ...string) check {
		return define("failure/capture-"+name, func(t *trial) { captureFails(t, deed, kind, words...) }, graphs)
	}
	foreign := func(f kernel.Foreign) misdeed {
		return func(_ *trial, s *scope, x *tensor) { s.Foreign("library", []*tensor{x}, nil, f) }
	}
	const here = "case_capture.go"
	return []check{
		fails("returns-an-error", func(_ *trial, s *scope, _ *tensor) { s.Fail(errPlanted) }, errPlanted),
		fails("panics", func(*trial, *scope, *tensor) { panic(errPlanted) }, errPlanted, "panic", here),
		fails("exits-its-goroutine", func(*trial, *scope, *tensor) { runtime.Goexit() }, runner.ErrCaptureFailed, "Goexit", here),
		fails("reads-back", func(_ *trial, s *scope, x *tensor) {
			_, _ = platform.Item[float32](context.Background(), s.Stream(), x)
		}, platform.ErrUncapturable, "scalar read", here),
		fails("keeps-a-tensor", func(_ *trial, s *scope, x *tensor) { s.Keep(x) }, platform.ErrUncapturable, "kept", here),
		fails("frees-an-outside-tensor", func(t *trial, s *scope, x *tensor) {
			w := t.vector(1)
			t.sum(s, x, w)
			s.Fail(platform.Free(w))
		}, platform.ErrUncapturable, "freed"),
		fails("foreign-function-fails", foreign(func(kernel.Native) error { return errPlanted }), errPlanted, "library"),
		fails("foreign-function-panics", foreign(func(kernel.Native) error { panic(errPlanted) }), errPlanted, "library", "panic"),
		fails("foreign-function-exits", foreign(func(kernel.Native) error {
			runtime.Goexit()
			return nil
		}), runner.ErrCaptureFailed, "Goexit"),
		define("failure/capture-uses-another-stream", func(t *trial) { strayWork(t, t.newStream()) }, graphs),
		define("failure/capture-uses-another-device", func(t *trial) { strayWork(t, t.otherDevice()) }, graphs, twoDevices),
		define("failure/placeholder-escapes", placeholderEscapes, graphs),
		define("failure/failed-runner-refuses", failedRunnerRefuses, graphs),
		define("failure/fallback-costs-one-key", fallbackCostsOneKey, graphs),
		define("failure/priming-run-fails", primingRunFails),
		define("failure/others-work-during-captures", othersWorkDuringCaptures, graphs),
	}
}

// misbehaving is a step that adds 1 to its input in place, and returns a copy.
func (t *trial) misbehaving(deed misdeed) platform.Step {
	return single(func(s *scope, x *tensor) *tensor {
		y := t.line(s, 1, t.increase(s, x, 1), 0)
		if platform.Recording(s.Context()) {
			platform.Const(s, []float32{1}) // one more thing that could leak
			deed(t, s, y)
		}
		return y
	})
}

func captureFails(t *trial, deed misdeed, kind error, words ...string) {
	f, x := t.subject(t.misbehaving(deed)), t.vector(0)
	err := f.refusal(x)
	t.fails(err, runner.ErrCaptureFailed)
	t.fails(err, kind, words...)
	t.counted(f.runner, 0, 1, 0)
	t.holds(x, 1)

	fresh := t.subject(t.lineStep(2, 0))
	fresh.thrice(func(round float32) { t.holds(fresh.call(t.vector(round)), 2*round) })
}

func strayWork(t *trial, other *platform.Stream) {
	for _, deed := range []misdeed{
		func(_ *trial, s *scope, _ *tensor) {
			_, _ = other.Run(s.Context(), func(*scope, []*tensor) ([]*tensor, error) { return nil, nil })
		},
		func(t *trial, _ *scope, x *tensor) { _ = t.do(other, func(s *scope) { t.increase(s, x, 1) }) },
		func(t *trial, _ *scope, x *tensor) { _, _ = t.subject(t.lineStep(1, 1)).try(t.ctx, other, x) },
	} {
		captureFails(t, deed, platform.ErrUncapturable, t.stream.String(), other.String())
	}
}

func placeholderEscapes(t *trial) {
	var escaped *tensor
	f := t.subject(t.misbehaving(func(_ *trial, _ *scope, y *tensor) { escaped = y }))
	f.call(t.vector(0))

	t.fails(platform.Download(t.ctx, t.stream, escaped, make([]float32, 1)), platform.ErrFreed)
	t.fails(t.do(t.stream, func(s *scope) { t.increase(s, escaped, 1) }), platform.ErrFreed)
	t.fails(f.refusal(escaped), platform.ErrFreed)
	t.holds(f.call(t.vector(4)), 5)
}

func failedRunnerRefuses(t *trial) {
	runs := 0
	step := t.misbehaving(func(_ *trial, s *scope, _ *tensor) { s.Fail(errPlanted) })
	f := t.behind(t.newRunner(runner.Config{Name: "decoder", Hint: "pass --no-graphs"}), func(s *scope, in []*tensor) ([]*tensor, error) {
		runs++
		return step(s, in)
	})
	t.fails(f.refusal(t.vector(1)), errPlanted, "decoder", "writes stand")

	for _, in := range [][]*tensor{{t.vector(1)}, {t.vector(1, 2)}, nil} {
		err := f.refusal(in...)
		t.fails(err, runner.ErrRefused, "decoder", "pass --no-graphs")
		t.fails(err, errPlanted)
	}
	t.that(runs == 2, "the step ran %d times, not only to prime and to record", runs)
	t.counted(f.runner, 0, 1, 0)
	t.that(len(t.logs.at(slog.LevelError)) == 1, "the failure was not logged once: %q", t.logs.at(slog.LevelError))
}

func fallbackCostsOneKey(t *trial) {
	good := t.behind(t.newRunner(runner.Config{FallBackToEager: true}), t.lineStep(2, 0))
	bad, x := good.sibling("bad", t.misbehaving(func(_ *trial, s *scope, _ *tensor) { s.Fail(errPlanted) })), t.vector(0)
	for _, count := range ramp(1, 3) {
		t.holds(bad.call(x), count)
		t.holds(good.call(x), 2*count)
	}
	t.counted(good.runner, 1, 1, 2)
	t.that(good.runner.Stats().Eager[runner.Fallback] == 2, "the eager calls are %v", good.runner.Stats().Eager)
}

func primingRunFails(t *trial) {
	var trouble func(*scope)
	f, x := t.subject(single(func(s *scope, x *tensor) *tensor {
		defer trouble(s)
		return t.line(s, 2, x, 0)
	})), t.vector(1)

	trouble = func(s *scope) { s.Fail(errPlanted) }
	t.fails(f.refusal(x), errPlanted)

	trouble = func(*scope) { panic(errPlanted) }
	t.that(panics(func() { f.call(x) }), "the step's panic did not reach its caller")

	ctx, cancel := context.WithCancel(t.ctx)
	trouble = func(s *scope) {
		cancel()
		s.Fail(s.Context().Err())
	}
	_, err := f.try(ctx, t.stream, x)
	t.fails(err, context.Canceled)

	trouble = func(*scope) {}
	f.thrice(func(float32) { t.holds(f.call(x), 2) })
}

func panics(f func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	f()
	return false
}

func othersWorkDuringCaptures(t *trial) {
	var finished atomic.Bool
	data := ramp(0, 1<<12)
	bustle := []func(*platform.Stream){
		func(s *platform.Stream) {
			x, err := platform.FromSlice(t.ctx, s, data)
			t.ok(err)
			t.holdsOn(s, x, data...)
			t.ok(platform.Free(x))
		},
		func(s *platform.Stream) { t.ok(errors.Join(s.Sync(t.ctx), t.device.Sync(t.ctx))) },
		func(*platform.Stream) { t.ok(t.device.Trim(t.ctx)) },
		func(*platform.Stream) { runtime.GC() },
	}
	t.parallel(1+len(bustle), func(i int) {
		if i < len(bustle) {
			for s := t.newStream(); !finished.Load(); {
				bustle[i](s)
				time.Sleep(100 * time.Microsecond)
			}
			return
		}
		defer finished.Store(true)
		f := t.subject(single(func(s *scope, x *tensor) *tensor {
			// This holds the native capture open while the others get on.
			s.Foreign("dawdler", nil, nil, func(kernel.Native) error {
				time.Sleep(2 * time.Millisecond)
				return nil
			})
			return t.line(s, 1, x, 1)
		}))
		for n := 1; n <= 32; n++ {
			x := upload(t, ramp(0, n))
			t.holds(f.call(f.call(x)), ramp(2, n)...)
		}
		t.counted(f.runner, 32, 0, 32)
	})
}
