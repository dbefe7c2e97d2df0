package conformance

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

func failureCases() []testCase {
	return []testCase{
		define("failure/out-of-memory", outOfMemory),
		{name: "failure/illegal-address", run: illegalAddress, isolated: true},
		{
			name:     "failure/illegal-address-in-a-replay",
			run:      illegalAddressInAReplay,
			requires: []requirement{graphs},
			isolated: true,
		},
		{
			name:     "failure/synced-launches-name-the-guilty-one",
			run:      guiltyLaunch,
			isolated: true,
			debug:    platform.Debug{SyncLaunches: platform.On},
		},
		define("failure/use-after-free", useAfterFree),
		define("failure/use-after-close", useAfterClose),
		define("failure/wrong-arguments", wrongArguments),
		define("failure/wrong-shapes", wrongShapes),
		define("failure/stale-graph-is-refused", staleGraphIsRefused, graphs),
		define("failure/cancelled-wait", cancelledWait, async, mapped),
	}
}

func outOfMemory(t *caseEnv) {
	kept := t.vector(1, 2)
	tooMuch := 2 * t.device.Info().Memory
	_, err := t.stream.Empty(t.ctx, platform.Uint8, tooMuch)
	t.errorIs(err, platform.ErrOutOfMemory, "requested", "free", "cached")
	oom, ok := errors.AsType[*platform.OutOfMemoryError](err)
	t.expect(ok && oom.Requested == tooMuch && oom.Free > 0 && oom.Cached == t.memory().Cached,
		"the error's figures are wrong: %#v", oom)

	t.noError(t.device.Health())
	t.expectValues(t.newStep(t.affineStep(2, 0)).call(kept), 2, 4)
}

func (t *caseEnv) fault(s *scope, x *tensor) { s.Launch(t.kernels.fault, platform.Cover(1), x) }

func illegalAddress(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 0))
	x := t.vector(1)
	other := t.newStream()
	f.prime(x)
	t.expectFault()
	// A backend that does its work at once reports the fault at the launch, and any other at the sync.
	launchErr := t.do(t.stream, func(s *scope) { t.fault(s, x) })
	syncErr := t.stream.Sync(t.ctx)
	t.expectLost(cmp.Or(launchErr, syncErr), f, x, other)
	t.errorContains(t.device.Health(),
		"conformance_affine on", "conformance_fault on "+t.stream.String(), "case_failure.go", "REPRISE_SYNC_LAUNCHES")
}

func illegalAddressInAReplay(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 0))
	x := t.vector(1)
	other := t.newStream()
	g := t.capture(single(func(s *scope, x *tensor) *tensor {
		t.fault(s, x)
		return x
	}), x)
	t.expectFault()
	t.replay(g, x)
	t.expectLost(platform.Download(t.ctx, t.stream, x, make([]float32, 1)), f, x, other)
	t.errorContains(t.device.Health(), "a replay of", "(conformance_fault)")
}

func guiltyLaunch(t *caseEnv) {
	x := t.vector(1)
	faulty := false
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		t.addInPlace(s, x, 1)
		if faulty {
			t.fault(s, x)
		}
		return t.addInPlace(s, x, 1)
	}))
	t.gated(platform.SyncRefuse, func(ctx context.Context) { t.own(f.try(ctx, t.stream, x)) })
	t.expectValues(f.call(x), 5)
	t.expect(f.runner.Stats().Eager[runner.SyncLaunches] == 2, "the calls were not eager: %+v", f.runner.Stats())

	faulty = true
	t.expectFault()
	err := f.callError(x)
	t.errorIs(err, platform.ErrDeviceLost, "the guilty one is conformance_fault")
	lost, ok := errors.AsType[*platform.LostError](err)
	t.expect(ok && strings.HasSuffix(lost.Guilty.Site.Frame().Function, ".fault"), "the site is wrong: %v", err)
}

// expectLost expects every call to give the first cause. The harness then expects Close
// to return.
func (t *caseEnv) expectLost(seen error, f runnerStep, x *tensor, other *platform.Stream) {
	t.errorIs(seen, platform.ErrDeviceLost, "restart")
	first := t.device.Health()
	_, allocating := other.Empty(t.ctx, platform.Float32, 1)
	_, streaming := t.device.NewStream()
	_, recording := other.Record(t.ctx)
	for i, err := range []error{
		seen, allocating, streaming, recording,
		f.callError(x),
		other.Sync(t.ctx),
		t.device.Sync(t.ctx),
		t.device.Trim(t.ctx),
		t.do(other, func(*scope) {}),
		platform.Upload(t.ctx, other, x, []float32{1}),
		t.device.Do(func() error { return nil }),
	} {
		t.expect(errors.Is(err, first), "call %d gave %v, not the first cause", i, err)
	}
	t.noError(platform.Free(x))
}

func useAfterFree(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 0))
	x := t.vector(1)
	view := t.view(x)
	f.prime(x)
	t.noError(platform.Free(x))

	_, viewing := x.View()
	_, downloading := platform.StartDownload[float32](t.ctx, t.stream, x)
	for _, err := range []error{
		platform.Free(x), f.callError(x), downloading,
		t.do(t.stream, func(s *scope) { t.addInPlace(s, x, 1) }),
		platform.Download(t.ctx, t.stream, x, make([]float32, 1)), platform.Upload(t.ctx, t.stream, x, []float32{1}),
	} {
		t.errorIs(err, platform.ErrFreed, "conformance/")
	}
	t.errorIs(viewing, platform.ErrFreed)
	t.expectValues(f.call(view), 2)
}

func useAfterClose(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 0))
	x := t.vector(1)
	closed := t.newStream()
	f.prime(x)
	y := f.on(closed, x)[0]
	closed.Close()
	closed.Close()
	_, replaying := f.try(t.ctx, closed, x)
	t.errorIs(replaying, platform.ErrClosed)
	t.errorIs(closed.Sync(t.ctx), platform.ErrClosed)
	t.expectValues(y, 2)

	t.noError(f.runner.Close(t.ctx))
	t.errorIs(f.callError(x), platform.ErrClosed)

	host := t.pinned(platform.Float32, 2)
	event := t.recordEvent(t.stream)
	t.noError(t.platform.Close(t.ctx))
	_, listing := t.platform.Device(t.device.Index())
	_, streaming := t.device.NewStream()
	_, polling := event.Done()
	for _, err := range []error{
		listing, streaming, polling, t.device.Health(), t.do(t.stream, func(*scope) {}),
		platform.Download(t.ctx, t.stream, x, make([]float32, 1)), platform.WritePinned(host, []float32{1, 2}),
	} {
		t.errorIs(err, platform.ErrClosed)
	}
}

func wrongArguments(t *caseEnv) {
	x := t.vector(ramp(0, 8)...)
	ints := upload(t, []int32{1})
	m := upload(t, ramp(0, 16), 4, 4)
	k := t.kernels.wideDouble
	one := platform.Cover(1)
	for want, step := range map[string]func(*scope){
		"takes 3 arguments, not 2": func(s *scope) { s.Launch(k, one, x, x) },
		"must be f32":              func(s *scope) { s.Launch(k, one, x, ints, 1) },
		"must be a *Tensor":        func(s *scope) { s.Launch(k, one, x, 1, 1) },
		"must be a scalar i64":     func(s *scope) { s.Launch(k, one, x, x, 1.5) },
		"is nil":                   func(s *scope) { s.Launch(k, one, x, (*tensor)(nil), 1) },
		"must be contiguous":       func(s *scope) { s.Launch(k, one, x, s.View(m, platform.Transpose(0, 1)), 1) },
		"aligned to 16":            func(s *scope) { s.Launch(k, one, x, s.View(x, platform.Slice(0, 1, 5)), 1) },
		"cannot be written":        func(s *scope) { t.addInPlace(s, s.View(x, platform.Broadcast(2, 8)), 1) },
		"blocks":                   func(s *scope) { s.Launch(k, platform.Cover(-1), x, x, 1) },
		"threads":                  func(s *scope) { s.Launch(k, kernel.Grid{Blocks: kernel.Dim3{X: 1}}, x, x, 1) },
		"kernel is nil":            func(s *scope) { s.Launch(nil, one) },
		"overlap":                  func(s *scope) { s.Copy(x, x) },
	} {
		// After the first error nothing more may run.
		t.errorIs(t.do(t.stream, func(s *scope) {
			step(s)
			t.addInPlace(s, x, 1)
		}), platform.ErrInvalid, want)
	}
	t.expectValues(x, ramp(0, 8)...)
	t.errorIs(platform.Download(t.ctx, t.stream, x, make([]float32, 7)), platform.ErrInvalid)
	t.errorIs(platform.Upload(t.ctx, t.stream, x, make([]int32, 8)), platform.ErrInvalid)
	_, err := t.newRunner(runner.Config{}).Run(t.ctx, t.stream, runner.Call{
		Op:     "step",
		Inputs: []*tensor{nil},
		Func:   t.affineStep(1, 0),
	})
	t.errorIs(err, platform.ErrInvalid)
}

func wrongShapes(t *caseEnv) {
	for _, shape := range [][]int{{-1}, {2, -3}, {math.MaxInt}, {math.MaxInt/2 + 1, 4}, make([]int, kernel.MaxRank+1)} {
		_, err := t.stream.Empty(t.ctx, platform.Float32, shape...)
		t.errorIs(err, platform.ErrInvalid)
		err = t.do(t.stream, func(s *scope) { s.Zeros(platform.Float32, shape...) })
		t.errorIs(err, platform.ErrInvalid, "case_failure.go")
	}
	_, err := platform.FromSlice(t.ctx, t.stream, ramp(0, 5), 2, 3)
	t.errorIs(err, platform.ErrInvalid)
	_, err = t.vector(1, 2).View(platform.Slice(0, 1, 3))
	t.errorIs(err, platform.ErrInvalid)
}

func staleGraphIsRefused(t *caseEnv) {
	w, x := t.vector(2), t.vector(3)
	g := t.capture(single(func(s *scope, x *tensor) *tensor { return t.product(s, w, x) }), x)
	t.expectValues(t.replay(g, x), 6)
	_, err := g.Replay(t.ctx, t.stream, []*tensor{t.vector(1, 2)}, nil)
	t.errorIs(err, platform.ErrMismatch)

	t.noError(platform.Free(w))
	_, err = g.Replay(t.ctx, t.stream, []*tensor{x}, nil)
	t.errorIs(err, platform.ErrStale)
	t.errorIs(g.Err(), platform.ErrStale)
}

func cancelledWait(t *caseEnv) {
	x := t.vector(1, 2)
	y := t.vector(0, 0)
	dst := []float32{-1, -1}
	src := []float32{3, 4}
	b := t.stall(t.stream)
	// A wait that ignored its context would outlast the case.
	for _, wait := range []func(context.Context) error{
		t.stream.Sync, t.device.Sync, t.device.Trim, t.recordEvent(t.stream).Wait,
		func(ctx context.Context) error { return platform.Download(ctx, t.stream, x, dst) },
		func(ctx context.Context) error { return platform.Upload(ctx, t.stream, y, src) },
	} {
		ctx, cancel := context.WithCancel(t.ctx)
		timer := time.AfterFunc(20*time.Millisecond, cancel)
		t.errorIs(wait(ctx), context.Canceled)
		timer.Stop()
		cancel()
	}

	// The caller has its slices back, and the staging memory must not be reused yet.
	clear(src)
	scratch := t.pinned(platform.Float32, 2)
	t.noError(platform.WritePinned(scratch, []float32{8, 9}))
	b.release()
	got := read[float32](t, t.stream, y)
	t.expect(slices.Equal(got, []float32{3, 4}) || slices.Equal(got, []float32{0, 0}),
		"the cancelled upload delivered %v", got)
	t.expectValues(scratch, 8, 9)
	expectEqual(t, dst, []float32{-1, -1})
}
