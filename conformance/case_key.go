package conformance

import (
	"log/slog"
	"math"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

func keyCases() []testCase {
	return []testCase{
		define("key/second-call-hits", secondCallHits),
		define("key/constants", constantsAreKeyed),
		define("key/constants-must-be-comparable", constantsMustBeComparable),
		define("key/op", opIsKeyed),
		define("key/dtype", dtypeIsKeyed),
		define("key/strides", stridesAreKeyed),
		define("key/alignment", alignmentIsKeyed),
		define("key/overlap", overlapIsKeyed),
		define("key/resident-identity", residentIdentityIsKeyed),
		define("key/device", deviceIsKeyed, twoDevices),
		define("key/limit", limitIsKept, graphs),
		define("key/goroutines-meet-a-new-key", goroutinesMeetANewKey),
		define("key/nested-runners", nestedRunners),
		define("key/empty-tensor", emptyTensor),
		define("key/scalar-tensor", scalarTensor),
		define("key/step-with-no-work", stepWithNoWork),
		define("key/step-with-no-outputs", stepWithNoOutputs),
		define("key/eager-reasons", eagerReasons, graphs),
	}
}

func secondCallHits(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 1))
	t.expectValues(f.call(t.vector(1, 2)), 3, 5)
	t.expectCounts(f.runner, 1, 0, 0)
	t.expectValues(f.call(t.vector(3, 4)), 7, 9)
	t.expectCounts(f.runner, 1, 0, 1)

	f.call(t.vector(5, 6))
	logged := t.logs.at(slog.LevelInfo)
	if graphs.met(t) {
		t.expect(len(logged) == 2 && strings.Contains(logged[0], "1/32"),
			"want the capture and the first hit logged, got %q", logged)
	}
}

func constantsAreKeyed(t *caseEnv) {
	r := t.newRunner(runner.Config{})
	x := t.vector(10)
	for _, c := range []float32{4, 2, 4, 4} {
		out := t.own(r.Run(t.ctx, t.stream, runner.Call{
			Op:        "scale",
			Constants: c,
			Inputs:    []*tensor{x},
			Func:      t.affineStep(c, 0),
		}))
		t.expectValues(out[0], 10*c)
	}
	t.expectCounts(r, 2, 0, 2)
}

func constantsMustBeComparable(t *caseEnv) {
	r := t.newRunner(runner.Config{})
	for _, c := range []any{[]int{1}, struct{ hidden any }{map[int]int{}}, math.NaN()} {
		_, err := r.Run(t.ctx, t.stream, runner.Call{
			Op:        "step",
			Constants: c,
			Inputs:    []*tensor{t.vector(1)},
			Func:      t.affineStep(1, 0),
		})
		t.errorIs(err, platform.ErrInvalid, "comparable")
	}
	t.noError(r.Err())
}

func opIsKeyed(t *caseEnv) {
	double := t.newStep(t.affineStep(2, 0))
	triple := double.sibling("triple", t.affineStep(3, 0))
	x := t.vector(1)
	for range 2 {
		t.expectValues(double.call(x), 2)
		t.expectValues(triple.call(x), 3)
	}
	t.expectCounts(double.runner, 2, 0, 2)
}

func dtypeIsKeyed(t *caseEnv) {
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		y := s.Empty(x.DType(), x.Shape()...)
		s.Copy(y, x)
		return y
	}))
	for range 2 {
		t.expectValues(f.call(t.vector(1, 2)), 1, 2)
		expectEqual(t, read[int32](t, t.stream, f.call(upload(t, []int32{3, 4}))), []int32{3, 4})
		expectEqual(t, read[kernel.F16](t, t.stream, f.call(upload(t, []kernel.F16{5, 6}))), []kernel.F16{5, 6})
	}
	t.expectCounts(f.runner, 3, 0, 3)
}

func stridesAreKeyed(t *caseEnv) {
	f := t.newStep(t.affineStep(1, 0))
	m := upload(t, ramp(0, 4), 2, 2)
	for range 2 {
		t.expectValues(f.call(m), 0, 1, 2, 3)
		t.expectValues(f.call(t.view(m, platform.Transpose(0, 1))), 0, 2, 1, 3)
		t.expectValues(f.call(t.view(m, platform.Index(0, 0), platform.Broadcast(2, 2))), 0, 1, 0, 1)
	}
	t.expectCounts(f.runner, 3, 0, 3)
}

func alignmentIsKeyed(t *caseEnv) {
	const n = 1024
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		if x.Alignment() < 16 {
			return t.affine(s, 2, x, 0)
		}
		y := s.Empty(platform.Float32, n)
		s.Launch(t.kernels.wideDouble, platform.Cover(n/4), y, x, n/4)
		return y
	}))
	x := upload(t, ramp(0, n+5))
	for _, from := range []int{0, 1, 4, 5} {
		y := f.call(t.view(x, platform.Slice(0, from, from+n)))
		t.expectValues(y, lo.Times(n, func(i int) float32 { return 2 * float32(from+i) })...)
	}
	t.expectCounts(f.runner, 2, 0, 2)
}

func overlapIsKeyed(t *caseEnv) {
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		t.addInPlace(s, in[0], 1)
		return []*tensor{t.affine(s, 1, in[1], 0)}, nil
	})
	for range 2 {
		for _, shift := range []int{4, 8, 12} { // all with one alignment
			x := upload(t, make([]float32, 24))
			got := f.call(t.view(x, platform.Slice(0, 0, 12)), t.view(x, platform.Slice(0, shift, shift+12)))
			t.expectValues(got, lo.Times(12, func(i int) float32 { return lo.Ternary[float32](shift+i < 12, 1, 0) })...)
		}
	}
	t.expectCounts(f.runner, 3, 0, 3)
}

func residentIdentityIsKeyed(t *caseEnv) {
	r := t.newRunner(runner.Config{MaxGraphs: 2})
	x := t.vector(1)
	accumulate := func(cache *tensor) {
		// A resident is known by its bytes, so a new handle to them is the same one.
		handle := t.view(cache)
		t.own(r.Run(t.ctx, t.stream, runner.Call{Op: "add", Inputs: []*tensor{x}, Resident: []*tensor{handle},
			Func: func(s *scope, in []*tensor) ([]*tensor, error) {
				t.affineInto(s, in[1], 1, in[1], 1, in[0], 0)
				return nil, nil
			},
		}))
		t.noError(platform.Free(handle))
	}
	a, b := t.vector(0), t.vector(10)
	for _, cache := range []*tensor{a, b, a, b, a} {
		accumulate(cache)
	}
	t.expectValues(a, 3)
	t.expectValues(b, 12)
	t.expectCounts(r, 2, 0, 3)

	// A freed resident's graph gives up its slot, and its address deceives nobody.
	t.noError(platform.Free(a))
	c := t.vector(20)
	accumulate(c)
	accumulate(c)
	t.expectValues(c, 22)
	t.expectCounts(r, 3, 0, 4)
}

func deviceIsKeyed(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 0))
	other := t.otherDevice()
	there := t.ownOne(platform.FromSlice(t.ctx, other, []float32{5}))
	for range 2 {
		t.expectValues(f.call(t.vector(1)), 2)
		t.expectValuesOn(other, f.on(other, there)[0], 10)
	}
	t.expectCounts(f.runner, 2, 0, 2)
	t.errorIs(f.callError(there), platform.ErrInvalid, other.Device().String(), t.stream.String())
}

func limitIsKept(t *caseEnv) {
	f := t.stepOn(t.newRunner(runner.Config{MaxGraphs: 4}), t.affineStep(1, 1))
	x := upload(t, ramp(0, 1000))
	want := ramp(1, 1000)
	lengths := func(from, to int) {
		for n := from; n <= to; n++ {
			in, err := x.View(platform.Slice(0, 0, n))
			t.noError(err)
			out, err := f.try(t.ctx, t.stream, in)
			t.noError(err)
			t.expectValues(out[0], want[:n]...)
			t.noError(platform.Free(in, out[0]))
		}
	}
	lengths(1, 100)
	before := heapBytes()
	lengths(101, 1000)
	grown := heapBytes() - before

	stats := f.runner.Stats()
	t.expect(stats.Graphs == 4 && stats.Eager[runner.Full] == 996, "want 4 graphs and the rest eager, got %+v", stats)
	t.expect(len(t.logs.at(slog.LevelWarn)) == 1, "want one warning, got %q", t.logs.at(slog.LevelWarn))
	t.expect(grown < 900*64, "900 keys that found no room left %d bytes on the heap", grown)
}

func goroutinesMeetANewKey(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 0))
	in := lo.Map(ramp(0, 32), func(v float32, _ int) *tensor { return t.vector(v) })
	t.parallel(32, func(i int) {
		s := t.newStream()
		t.expectValuesOn(s, f.on(s, in[i])[0], 2*float32(i))
	})
	t.expectCounts(f.runner, 1, 0, 31)
}

func nestedRunners(t *caseEnv) {
	inner := t.newStep(t.affineStep(1, 1))
	through := func(inner runnerStep) platform.Step {
		return func(s *scope, in []*tensor) ([]*tensor, error) {
			out, err := inner.try(s.Context(), s.Stream(), in...)
			if err != nil {
				return nil, err
			}
			defer func() { s.Fail(platform.Free(out...)) }()
			return []*tensor{t.affine(s, 3, out[0], 0)}, nil
		}
	}
	for _, outer := range []runnerStep{t.newStep(through(inner)), inner.sibling("outer", through(inner))} {
		t.expectCounts(inner.runner, 0, 0, 0)
		t.expectValues(outer.call(t.vector(0)), 3)
		t.expectValues(outer.call(t.vector(2)), 9)
		t.expectCounts(outer.runner, 1, 0, 1)
	}
}

func emptyTensor(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 0))
	f.threeRounds(func(float32) { expectEqual(t, f.call(upload(t, []float32{}, 3, 0)).Shape(), []int{3, 0}) })
}

func scalarTensor(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 0))
	f.threeRounds(func(round float32) {
		y := f.call(t.view(t.vector(round), platform.Reshape()))
		expectEqual(t, y.Shape(), []int{})
		t.expectValues(y, 2*round)
	})
}

func stepWithNoWork(t *caseEnv) {
	f := t.newStep(single(func(s *scope, _ *tensor) *tensor { return s.Empty(platform.Int64, 5) }))
	f.threeRounds(func(float32) {
		t.expect(len(read[int64](t, t.stream, f.call(t.vector(1)))) == 5, "the output has the wrong shape")
	})
}

func stepWithNoOutputs(t *caseEnv) {
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		t.addInPlace(s, in[0], 1)
		return nil, nil
	})
	f.threeRounds(func(round float32) {
		x := t.vector(round)
		t.expect(len(f.on(t.stream, x)) == 0, "there are outputs")
		t.expectValues(x, round+1)
	})
}

func eagerReasons(t *caseEnv) {
	host := t.pinned(platform.Float32, 1)
	t.noError(platform.WritePinned(host, []float32{4}))
	step := func(s *scope, in []*tensor) ([]*tensor, error) {
		y := platform.Const(s, []float32{4})
		for _, x := range in {
			s.Copy(y, x)
		}
		return []*tensor{y}, nil
	}
	for reason, c := range map[runner.Reason]struct {
		capture platform.Switch
		in      []*tensor
	}{
		runner.NoInputs:   {platform.On, nil},
		runner.HostInputs: {platform.On, []*tensor{host}},
		runner.CaptureOff: {" OFF ", []*tensor{t.vector(4)}},
	} {
		f := t.stepOn(t.newRunner(runner.Config{Capture: c.capture}), step)
		t.expectValues(f.call(c.in...), 4)
		t.expectValues(f.call(c.in...), 4)
		t.expectCounts(f.runner, 0, 0, 0)
		t.expect(f.runner.Stats().Eager[reason] == 2,
			"want two eager calls for %s, got %v", reason, f.runner.Stats().Eager)
	}
}
