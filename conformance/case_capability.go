package conformance

import (
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

// Each case here holds a backend to its word, whether it claims or disclaims.
func capabilityCases() []testCase {
	return []testCase{
		define("device/async-as-declared", asyncAsDeclared),
		define("device/graphs-as-declared", graphsAsDeclared),
		define("device/mapped-memory-as-declared", mappedMemoryAsDeclared),
		define("device/compiler-as-declared", compilerAsDeclared),
		define("device/go-bodies-as-declared", goBodiesAsDeclared),
	}
}

func asyncAsDeclared(t *caseEnv) {
	x := t.vector(1)
	host := t.pinned(platform.Float32, 1)
	copyOut := func(s *scope) { s.Copy(host, t.addInPlace(s, x, 1)) }
	got := []float32{0}
	t.noError(platform.WritePinned(host, got))
	if t.caps.Async && t.caps.MappedMemory {
		b := t.stall(t.stream)
		t.noError(t.do(t.stream, func(s *scope) { t.addInPlace(s, x, 0) }))
		t.expectBlocked(t.stream)
		b.release()
	}

	// A backend that is not asynchronous must have finished before anyone asks.
	t.noError(t.do(t.stream, copyOut))
	if t.caps.Async {
		t.noError(t.stream.Sync(t.ctx))
	}
	t.noError(platform.ReadPinned(host, got))
	expectEqual(t, got, []float32{2})
}

func graphsAsDeclared(t *caseEnv) {
	x := t.vector(0)
	runs := 0
	step := single(func(s *scope, x *tensor) *tensor {
		runs++
		return t.addInPlace(s, x, 1)
	})
	if graphs.met(t) {
		g := t.capture(step, x)
		t.expectValues(x, 0)
		t.expectValues(t.replay(g, t.replay(g, x)), 2)
		t.expect(runs == 1, "the step ran %d times", runs)
		return
	}
	_, err := t.platform.Capture(t.ctx, t.stream, platform.CaptureConfig{Step: step, Inputs: []*tensor{x}})
	t.errorIs(err, platform.ErrUnsupported)
	f := t.newStep(step)
	t.expectValues(f.call(f.call(x)), 2)
	t.expect(runs == 2 && f.runner.Stats().Eager[runner.Unsupported] == 2,
		"the step ran %d times: %+v", runs, f.runner.Stats())
	t.expect(t.platform.GlobalPool().Bytes(t.device) == 0, "the pool holds memory")
}

func mappedMemoryAsDeclared(t *caseEnv) {
	host := t.pinned(platform.Float32, 2)
	t.noError(platform.WritePinned(host, []float32{1, 2}))
	err := t.do(t.stream, func(s *scope) { t.addInPlace(s, host, 1) })
	if t.caps.MappedMemory {
		t.noError(err)
		t.expectValues(host, 2, 3)
	} else {
		t.errorIs(err, platform.ErrUnsupported)
	}
}

// launchOnly launches the product kernel with only that code and body.
func launchOnly(t *caseEnv, declared bool, body func(*kernel.Call), code ...kernel.Code) {
	k := *t.kernels.product
	x := t.vector(3)
	k.Code, k.Body = code, body
	err := t.do(t.stream, func(s *scope) { s.Launch(&k, platform.Cover(1), x, x, x, 1) })
	if declared {
		t.noError(err)
		t.expectValues(x, 9)
	} else {
		t.errorIs(err, platform.ErrUnsupported, k.Name)
	}
}

// compiles reports whether there is a compiler. It is an optional library, and without it the
// error must say so.
func (t *caseEnv) compiles() bool {
	if t.caps.Compiler == nil {
		return false
	}
	_, err := t.caps.Compiler.Fingerprint()
	if err != nil {
		t.errorIs(err, platform.ErrUnsupported)
	}
	return err == nil
}

func compilerAsDeclared(t *caseEnv) {
	launchOnly(t, t.compiles(), nil, kernel.Code{Format: kernel.Source, Data: source})
}

func goBodiesAsDeclared(t *caseEnv) { launchOnly(t, t.caps.GoBodies, productBody) }
