package conformance

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func cloneCases() []testCase {
	return []testCase{
		define("clone/outputs-outlive-replays", outputsOutliveReplays),
		define("clone/replay-is-one-launch", replayIsOneLaunch, graphs),
		define("clone/output-is-the-input", outputIsTheInput),
		define("clone/output-is-a-view-of-the-input", outputIsAViewOfTheInput),
		define("clone/output-is-a-weight", outputIsAWeight),
		define("clone/outputs-share-a-temporary", outputsShareATemporary),
		define("clone/input-is-written-in-place", inputIsWrittenInPlace),
		define("clone/captured-tensor-is-written-in-place", capturedTensorIsWrittenInPlace),
		define("clone/strided-input-keeps-its-gaps", stridedInputKeepsItsGaps),
		define("clone/one-tensor-as-two-inputs", oneTensorAsTwoInputs),
		define("clone/input-is-also-captured", inputIsAlsoCaptured),
		define("clone/outputs-feed-back", outputsFeedBack),
		define("clone/go-slice-is-fixed-at-capture", goSliceIsFixedAtCapture),
		define("clone/pinned-source-is-read-afresh", pinnedSourceIsReadAfresh),
		define("clone/zeros-are-zeroed-every-time", zerosAreZeroedEveryTime),
		define("clone/weight-is-overwritten-then-replaced", weightIsOverwrittenThenReplaced),
		define("clone/many-inputs-of-odd-sizes", manyInputsOfOddSizes),
		define("clone/resident-cache-is-never-copied", residentCacheIsNeverCopied),
	}
}

func outputsOutliveReplays(t *caseEnv) {
	f := t.newStep(t.affineStep(2, 0))
	primed := f.call(t.vector(1, 2, 3))
	replayed := f.call(t.vector(1, 2, 3))
	tail := t.view(replayed, platform.Slice(0, 1, 3))
	later := f.call(t.vector(10, 20, 30))
	t.expectCounts(f.runner, 1, 0, 2)
	t.noError(f.runner.Close(t.ctx))

	t.expectValues(primed, 2, 4, 6)
	t.expectValues(replayed, 2, 4, 6)
	t.expectValues(tail, 4, 6)
	t.expectValues(later, 20, 40, 60)
}

func replayIsOneLaunch(t *caseEnv) {
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.affine(s, 3, t.affine(s, 1, x, 1), 0) }))
	f.call(t.vector(0, 0))
	x := t.vector(1, 2)
	var y *tensor
	calls := t.spy.during(func() { y = f.call(x) })
	t.expect(len(calls) == 1 && calls[intercept.Launch] == 1, "a replay made these driver calls: %v", calls)
	t.expectValues(y, 6, 9)
}

// threeRounds checks a call as it primes, and as it replays on two sets of tensors.
func (f runnerStep) threeRounds(check func(round float32)) {
	for round := range 3 {
		check(float32(round))
	}
	f.t.expectCounts(f.runner, 1, 0, 2)
}

// addAndFree adds 100 through a handle and frees it, for the caller to see elsewhere.
func (t *caseEnv) addAndFree(x *tensor) {
	t.noError(t.do(t.stream, func(s *scope) { t.addInPlace(s, x, 100) }))
	t.noError(platform.Free(x))
}

func outputIsTheInput(t *caseEnv) {
	f := t.newStep(single(func(_ *scope, x *tensor) *tensor { return x }))
	f.threeRounds(func(round float32) {
		x := t.vector(round, 5)
		t.addAndFree(f.call(x))
		t.expectValues(x, round+100, 105)
	})
}

func outputIsAViewOfTheInput(t *caseEnv) {
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		return t.addInPlace(s, s.View(x, platform.Slice(0, 1, 3)), 10)
	}))
	f.threeRounds(func(round float32) {
		whole := t.vector(0, round, 1, 2, 3)
		t.addAndFree(f.call(t.view(whole, platform.Slice(0, 1, 5))))
		t.expectValues(whole, 0, round, 111, 112, 3)
	})
}

func outputIsAWeight(t *caseEnv) {
	w := t.vector(7)
	f := t.newStep(single(func(*scope, *tensor) *tensor { return w }))
	f.threeRounds(func(round float32) {
		t.addAndFree(f.call(t.vector(0)))
		t.expectValues(w, 107+100*round)
	})
}

func outputsShareATemporary(t *caseEnv) {
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		y := t.affine(s, 2, in[0], 0)
		return []*tensor{y, y, s.View(y, platform.Index(0, 2))}, nil
	})
	f.threeRounds(func(round float32) {
		out := f.on(t.stream, t.vector(round, 1, 2))
		t.addAndFree(out[0])
		t.expectValues(out[1], 2*round+100, 102, 104)
		t.noError(platform.Free(out[1]))
		t.expectValues(out[2], 104)
	})
}

// countsToThree expects a step to add 1 to c, and to return 10c.
func countsToThree(t *caseEnv, f runnerStep, c, in *tensor) {
	f.threeRounds(func(round float32) {
		t.expectValues(f.call(in), 10*(round+1))
		t.expectValues(c, round+1)
	})
}

func inputIsWrittenInPlace(t *caseEnv) {
	c := t.vector(0)
	f := t.newStep(single(func(s *scope, c *tensor) *tensor { return t.affine(s, 10, t.addInPlace(s, c, 1), 0) }))
	countsToThree(t, f, c, c)
}

func capturedTensorIsWrittenInPlace(t *caseEnv) {
	c := t.vector(0)
	f := t.newStep(single(func(s *scope, _ *tensor) *tensor { return t.affine(s, 10, t.addInPlace(s, c, 1), 0) }))
	countsToThree(t, f, c, t.vector(9))
}

func stridedInputKeepsItsGaps(t *caseEnv) {
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.affine(s, 1, t.addInPlace(s, x, 10), 0) }))
	f.threeRounds(func(round float32) {
		m := upload(t, ramp(round, 6), 3, 2)
		t.expectValues(f.call(t.view(m, platform.Index(1, 1))), round+11, round+13, round+15)
		t.expectValues(m, round, round+11, round+2, round+13, round+4, round+15)
	})
}

func oneTensorAsTwoInputs(t *caseEnv) {
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		return []*tensor{t.sum(s, t.addInPlace(s, in[0], 1), in[1])}, nil
	})
	for range 2 {
		t.expectValues(f.call(t.vector(1), t.vector(1)), 3)
		both := t.vector(1)
		t.expectValues(f.call(both, both), 4)
		t.expectValues(both, 2)
	}
	t.expectCounts(f.runner, 2, 0, 2)
}

func inputIsAlsoCaptured(t *caseEnv) {
	w := t.vector(1)
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.sum(s, t.addInPlace(s, w, 1), x) }))
	t.expectValues(f.call(t.vector(10)), 12)
	t.expectValues(f.call(w), 6)
	t.expectValues(f.call(t.vector(10)), 14)
	t.expectValues(f.call(w), 10)
	t.expectCounts(f.runner, 2, 0, 2)
}

func outputsFeedBack(t *caseEnv) {
	// The logistic map is chaotic, so any slip grows.
	step := single(func(s *scope, x *tensor) *tensor {
		return t.product(s, t.affine(s, 3.9, x, 0), t.affine(s, -1, x, 1))
	})
	iterate := func(f runnerStep) []float32 {
		x := t.vector(0.1, 0.25, 0.7)
		for range 1000 {
			next := f.call(x)
			t.noError(platform.Free(x))
			x = next
		}
		return read[float32](t, t.stream, x)
	}
	f := t.newStep(step)
	expectEqual(t, iterate(f), iterate(t.stepOn(t.newRunner(runner.Config{Capture: platform.Off}), step)))
	t.expectCounts(f.runner, 1, 0, 999)
}

func goSliceIsFixedAtCapture(t *caseEnv) {
	if !graphs.met(t) {
		// With no graph, what matters is that the slice is free once Const returns.
		t.expectValues(t.newStep(single(func(s *scope, x *tensor) *tensor {
			data := []float32{1, 2, 3}
			defer clear(data)
			return t.sum(s, x, platform.Const(s, data))
		})).call(t.vector(10, 10, 10)), 11, 12, 13)
		return
	}
	data := []float32{1, 2, 3}
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.sum(s, x, platform.Const(s, data)) }))
	primed := f.call(t.vector(0, 0, 0))
	clear(data)
	t.expectValues(f.call(t.vector(10, 10, 10)), 11, 12, 13)
	t.expectValues(primed, 1, 2, 3)
}

func pinnedSourceIsReadAfresh(t *caseEnv) {
	source := t.pinned(platform.Float32, 2)
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		y := s.Empty(platform.Float32, 2)
		s.Copy(y, source)
		return t.sum(s, x, y)
	}))
	f.threeRounds(func(round float32) {
		t.noError(platform.WritePinned(source, []float32{round, -round}))
		t.expectValues(f.call(t.vector(10, 10)), 10+round, 10-round)
	})
}

func zerosAreZeroedEveryTime(t *caseEnv) {
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		total := s.Zeros(platform.Float32, 3)
		return t.affineInto(s, total, 1, total, 1, x, 0)
	}))
	f.threeRounds(func(round float32) { t.expectValues(f.call(t.vector(round, 1, 2)), round, 1, 2) })
}

func weightIsOverwrittenThenReplaced(t *caseEnv) {
	w, x := t.vector(2), t.vector(3)
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.product(s, w, x) }))
	t.expectValues(f.call(x), 6)
	t.noError(platform.Upload(t.ctx, t.stream, w, []float32{5}))
	t.expectValues(f.call(x), 15)
	t.expectCounts(f.runner, 1, 0, 1)

	// Another handle keeps the old storage alive, which must not hide the change.
	t.view(w)
	t.noError(platform.Free(w))
	w = t.vector(7)
	t.expectValues(f.call(x), 21)
	t.expectValues(f.call(x), 21)
	t.expectCounts(f.runner, 2, 0, 2)
}

func manyInputsOfOddSizes(t *caseEnv) {
	f := t.newStep(func(s *scope, in []*tensor) ([]*tensor, error) {
		return lo.Map(in, func(x *tensor, _ int) *tensor {
			y := s.Empty(x.DType(), x.Shape()...)
			s.Copy(y, x)
			return y
		}), nil
	})
	f.threeRounds(func(round float32) {
		data := lo.Times(1<<17, func(i int) uint8 { return uint8(i*7 + i>>8 + int(round)) })
		whole := upload(t, data)
		at := 0
		var in []*tensor
		var want [][]uint8
		for _, size := range slices.Concat(lo.RangeFrom(1, 37), []int{4095, 4097, 70001}) {
			in = append(in, t.view(whole, platform.Slice(0, at, at+size)))
			want = append(want, data[at:at+size])
			at += size
		}
		for i, y := range f.on(t.stream, in...) {
			expectEqual(t, read[uint8](t, t.stream, y), want[i])
		}
	})
}

func residentCacheIsNeverCopied(t *caseEnv) {
	const rows = 1 << 30 / 16
	cache := t.ownOne(t.stream.Empty(t.ctx, platform.Float32, rows, 4))
	ends := []*tensor{t.view(cache, platform.Index(0, 0)), t.view(cache, platform.Index(0, rows-1))}
	for _, end := range ends {
		t.noError(platform.Upload(t.ctx, t.stream, end, make([]float32, 4)))
	}

	r := t.newRunner(runner.Config{})
	x := t.vector(1, 2, 3, 4)
	for range 101 {
		t.own(r.Run(t.ctx, t.stream, runner.Call{Op: "append", Inputs: []*tensor{x}, Resident: []*tensor{cache},
			Func: func(s *scope, in []*tensor) ([]*tensor, error) {
				for _, row := range []int{0, rows - 1} {
					end := s.View(in[1], platform.Index(0, row))
					t.affineInto(s, end, 1, end, 1, in[0], 0)
				}
				return nil, nil
			}}))
	}
	for _, end := range ends {
		t.expectValues(end, 101, 202, 303, 404)
	}
	t.expectCounts(r, 1, 0, 100)
	t.expect(r.Stats().BytesCopied <= 100*16,
		"replays copied %d bytes, which is more than their input", r.Stats().BytesCopied)
	t.expect(t.memory().Peak < 1<<30+8<<20, "the peak was %d bytes", t.memory().Peak)
}
