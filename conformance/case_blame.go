package conformance

import (
	"log/slog"
	"math"
	"runtime"
	"strings"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

// These cases hold one request's trouble to that request.
func blameCases() []testCase {
	return []testCase{
		define("failure/giving-up-costs-one-call", givingUpCostsOneCall, graphs),
		define("failure/shortage-costs-one-capture", shortageCostsOneCapture, graphs),
		define("failure/break-calls-its-own-key", breakCallsItsOwnKey),
		define("failure/pool-mate-exits-its-goroutine", poolMateExits, graphs),
		define("key/negative-zero", negativeZero),
		define("key/logs-name-shapes-and-pinned-inputs", logsNameShapesAndPinnedInputs, graphs),
	}
}

// A caller owns these, and may give any of them up at any time.
type caller struct {
	stream                  *platform.Stream
	input, resident, weight *tensor
}

func givingUpCostsOneCall(t *caseEnv) {
	for _, giveUp := range []func(*caller){
		func(r *caller) { r.stream.Close() },
		func(r *caller) { t.noError(platform.Free(r.input)) },
		func(r *caller) { t.noError(platform.Free(r.resident)) },
		func(r *caller) { t.noError(platform.Free(r.weight)) },
	} {
		// It may happen before or after the recording has used the tensor, and the step may not cope with it.
		for _, early := range []bool{false, true} {
			t.scoped(func() { givesUp(t, giveUp, early) })
		}
	}

	weight := t.vector(1)
	hidesTheCause := t.newStep(t.misbehaving(func(t *caseEnv, s *scope, _ *tensor) {
		t.noError(platform.Free(weight))
		if _, err := weight.View(); err != nil {
			s.Fail(errPlanted)
		}
	}))
	t.expectValues(hidesTheCause.call(t.vector(1)), 2)

	closesAfterItsEagerRun := t.newStep(single(func(s *scope, x *tensor) *tensor {
		defer s.Stream().Close()
		return t.affine(s, 2, x, 0)
	}))
	t.expectValues(closesAfterItsEagerRun.on(t.newStream(), t.vector(1))[0], 2)
	t.noError(closesAfterItsEagerRun.runner.Err())
}

func givesUp(t *caseEnv, giveUp func(*caller), early bool) {
	run := t.newRunner(runner.Config{})
	inner := t.newStep(t.affineStep(1, 0))
	call := func(duringRecording func(*caller)) *tensor {
		r := &caller{t.newStream(), t.vector(1), t.vector(2), t.vector(4)}
		step := func(s *scope, in []*tensor) ([]*tensor, error) {
			recording := platform.Recording(s.Context())
			if recording && early {
				duringRecording(r)
			}
			weight, _ := inner.try(s.Context(), s.Stream(), r.weight) // the next line panics if this fails
			sum := t.sum(s, t.sum(s, in[0], in[1]), weight[0])
			if recording && !early {
				duringRecording(r)
			}
			return []*tensor{sum}, nil
		}
		c := runner.Call{Op: "sum", Inputs: []*tensor{r.input}, Resident: []*tensor{r.resident}, Func: step}
		return t.own(run.Run(t.ctx, r.stream, c))[0]
	}
	t.expectValues(call(giveUp), 7)
	t.noError(run.Err())

	before := run.Stats().Captures
	t.expectValues(call(func(*caller) {}), 7)
	t.expect(run.Stats().Captures == before+1, "the next call did not capture: %+v", run.Stats())
}

func shortageCostsOneCapture(t *caseEnv) {
	short := true
	f := t.newStep(t.misbehaving(func(t *caseEnv, s *scope, _ *tensor) {
		if short {
			vast := s.Empty(platform.Uint8, 2*t.device.Info().Memory)
			t.foreignRead(s, vast)
		}
	}))
	x := t.vector(0)
	t.expectValues(f.call(x), 1)
	t.expectCounts(f.runner, 0, 1, 0)

	short = false
	t.expectValues(f.call(x), 2)
	t.expectValues(f.call(x), 3)
	t.expectCounts(f.runner, 1, 1, 1)
}

func breakCallsItsOwnKey(t *caseEnv) {
	var f runnerStep
	doubleUpToEight := func(s *scope, in []*tensor) error {
		value, err := platform.Item[float32](s.Context(), s.Stream(), in[0])
		if err != nil || value >= 8 {
			return err
		}
		out, err := f.try(s.Context(), s.Stream(), in[0])
		if err == nil {
			s.Copy(in[0], out[0])
		}
		return err
	}
	f = t.newStep(single(func(s *scope, x *tensor) *tensor {
		doubled := t.affine(s, 2, x, 0)
		s.Break("again", doubleUpToEight, doubled)
		return doubled
	}))
	for range 3 {
		t.expectValues(f.call(t.vector(1)), 8)
	}
	t.expectCounts(f.runner, 1, 0, 6)
}

func poolMateExits(t *caseEnv) {
	exit := false
	mate := t.newStep(single(func(s *scope, x *tensor) *tensor {
		// Its input is copied into the pool, so the graph has to follow when that moves.
		s.Foreign("library", []*tensor{x}, nil, func(kernel.Native) error {
			if exit {
				runtime.Goexit()
			}
			return nil
		})
		return t.affine(s, 2, x, 0)
	}))
	x := t.vector(1)
	mate.prime(x)

	exit = true
	grower := t.newStep(t.largeStep(8 * mebibyte))
	grower.threeRounds(func(float32) { t.expectValues(grower.call(x), 2) })
	t.expectCounts(grower.runner, 1, 0, 2)

	exit = false
	t.expectValues(mate.call(x), 2)
	t.expectCounts(mate.runner, 2, 0, 0)
}

func negativeZero(t *caseEnv) {
	type settings struct {
		name  string
		scale [2]float32
	}
	run := t.newRunner(runner.Config{})
	x := t.vector(1)
	minus := float32(math.Copysign(0, -1))
	for _, zero := range []float32{0, 0, minus, minus, 0} {
		sign := float32(math.Copysign(1, float64(zero)))
		for _, constants := range []any{zero, settings{"step", [2]float32{1, zero}}} {
			call := runner.Call{Op: "sign", Constants: constants, Inputs: []*tensor{x}, Func: t.affineStep(sign, 0)}
			t.expectValues(t.own(run.Run(t.ctx, t.stream, call))[0], sign)
		}
	}
	t.expectCounts(run, 4, 0, 6)
}

func logsNameShapesAndPinnedInputs(t *caseEnv) {
	f := t.newStep(single(func(s *scope, _ *tensor) *tensor { return s.Zeros(platform.Float32, 1) }))
	f.call(upload(t, ramp(0, 6), 2, 3))
	captures := strings.Join(t.logs.at(slog.LevelInfo), "\n")
	t.expect(strings.Contains(captures, "f32[2 3]"), "the log does not give the shape: %s", captures)

	for range 2 {
		f.call(t.pinned(platform.Float32, 1))
	}
	warnings := t.logs.at(slog.LevelWarn)
	t.expect(len(warnings) == 1 && strings.Contains(warnings[0], "pinned"), "the warnings are %q", warnings)
}
