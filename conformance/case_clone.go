package conformance

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func cloneChecks() []check {
	return []check{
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

func outputsOutliveReplays(t *trial) {
	f := t.subject(t.lineStep(2, 0))
	primed, replayed := f.call(t.vector(1, 2, 3)), f.call(t.vector(1, 2, 3))
	tail := t.view(replayed, platform.Slice(0, 1, 3))
	later := f.call(t.vector(10, 20, 30))
	t.counted(f.runner, 1, 0, 2)
	t.ok(f.runner.Close(t.ctx))

	t.holds(primed, 2, 4, 6)
	t.holds(replayed, 2, 4, 6)
	t.holds(tail, 4, 6)
	t.holds(later, 20, 40, 60)
}

func replayIsOneLaunch(t *trial) {
	f := t.subject(single(func(s *scope, x *tensor) *tensor { return t.line(s, 3, t.line(s, 1, x, 1), 0) }))
	f.call(t.vector(0, 0))
	x := t.vector(1, 2)
	var y *tensor
	calls := t.spy.during(func() { y = f.call(x) })
	t.that(len(calls) == 1 && calls[intercept.Launch] == 1, "a replay made these driver calls: %v", calls)
	t.holds(y, 6, 9)
}

// thrice checks a call as it primes, and as it replays on two sets of tensors.
func (f subject) thrice(check func(round float32)) {
	for round := range 3 {
		check(float32(round))
	}
	f.t.counted(f.runner, 1, 0, 2)
}

// sharing adds 100 through a handle and frees it, for the caller to see elsewhere.
func (t *trial) sharing(x *tensor) {
	t.ok(t.do(t.stream, func(s *scope) { t.increase(s, x, 100) }))
	t.ok(platform.Free(x))
}

func outputIsTheInput(t *trial) {
	f := t.subject(single(func(_ *scope, x *tensor) *tensor { return x }))
	f.thrice(func(round float32) {
		x := t.vector(round, 5)
		t.sharing(f.call(x))
		t.holds(x, round+100, 105)
	})
}

func outputIsAViewOfTheInput(t *trial) {
	f := t.subject(single(func(s *scope, x *tensor) *tensor { return t.increase(s, s.View(x, platform.Slice(0, 1, 3)), 10) }))
	f.thrice(func(round float32) {
		whole := t.vector(0, round, 1, 2, 3)
		t.sharing(f.call(t.view(whole, platform.Slice(0, 1, 5))))
		t.holds(whole, 0, round, 111, 112, 3)
	})
}

func outputIsAWeight(t *trial) {
	w := t.vector(7)
	f := t.subject(single(func(*scope, *tensor) *tensor { return w }))
	f.thrice(func(round float32) {
		t.sharing(f.call(t.vector(0)))
		t.holds(w, 107+100*round)
	})
}

func outputsShareATemporary(t *trial) {
	f := t.subject(func(s *scope, in []*tensor) ([]*tensor, error) {
		y := t.line(s, 2, in[0], 0)
		return []*tensor{y, y, s.View(y, platform.Index(0, 2))}, nil
	})
	f.thrice(func(round float32) {
		out := f.on(t.stream, t.vector(round, 1, 2))
		t.sharing(out[0])
		t.holds(out[1], 2*round+100, 102, 104)
		t.ok(platform.Free(out[1]))
		t.holds(out[2], 104)
	})
}

// countsToThree expects a step to add 1 to c, and to return 10c.
func countsToThree(t *trial, f subject, c, in *tensor) {
	f.thrice(func(round float32) {
		t.holds(f.call(in), 10*(round+1))
		t.holds(c, round+1)
	})
}

func inputIsWrittenInPlace(t *trial) {
	c := t.vector(0)
	countsToThree(t, t.subject(single(func(s *scope, c *tensor) *tensor { return t.line(s, 10, t.increase(s, c, 1), 0) })), c, c)
}

func capturedTensorIsWrittenInPlace(t *trial) {
	c := t.vector(0)
	countsToThree(t, t.subject(single(func(s *scope, _ *tensor) *tensor { return t.line(s, 10, t.increase(s, c, 1), 0) })), c, t.vector(9))
}

func stridedInputKeepsItsGaps(t *trial) {
	f := t.subject(single(func(s *scope, x *tensor) *tensor { return t.line(s, 1, t.increase(s, x, 10), 0) }))
	f.thrice(func(round float32) {
		m := upload(t, ramp(round, 6), 3, 2)
		t.holds(f.call(t.view(m, platform.Index(1, 1))), round+11, round+13, round+15)
		t.holds(m, round, round+11, round+2, round+13, round+4, round+15)
	})
}

func oneTensorAsTwoInputs(t *trial) {
	f := t.subject(func(s *scope, in []*tensor) ([]*tensor, error) {
		return []*tensor{t.sum(s, t.increase(s, in[0], 1), in[1])}, nil
	})
	for range 2 {
		t.holds(f.call(t.vector(1), t.vector(1)), 3)
		both := t.vector(1)
		t.holds(f.call(both, both), 4)
		t.holds(both, 2)
	}
	t.counted(f.runner, 2, 0, 2)
}

func inputIsAlsoCaptured(t *trial) {
	w := t.vector(1)
	f := t.subject(single(func(s *scope, x *tensor) *tensor { return t.sum(s, t.increase(s, w, 1), x) }))
	t.holds(f.call(t.vector(10)), 12)
	t.holds(f.call(w), 6)
	t.holds(f.call(t.vector(10)), 14)
	t.holds(f.call(w), 10)
	t.counted(f.runner, 2, 0, 2)
}

func outputsFeedBack(t *trial) {
	// The logistic map is chaotic, so any slip grows.
	step := single(func(s *scope, x *tensor) *tensor { return t.product(s, t.line(s, 3.9, x, 0), t.line(s, -1, x, 1)) })
	iterate := func(f subject) []float32 {
		x := t.vector(0.1, 0.25, 0.7)
		for range 1000 {
			next := f.call(x)
			t.ok(platform.Free(x))
			x = next
		}
		return read[float32](t, t.stream, x)
	}
	f := t.subject(step)
	same(t, iterate(f), iterate(t.behind(t.newRunner(runner.Config{Capture: platform.Off}), step)))
	t.counted(f.runner, 1, 0, 999)
}

func goSliceIsFixedAtCapture(t *trial) {
	if !graphs.met(t) {
		// With no graph, what matters is that the slice is free once Const returns.
		t.holds(t.subject(single(func(s *scope, x *tensor) *tensor {
			data := []float32{1, 2, 3}
			defer clear(data)
			return t.sum(s, x, platform.Const(s, data))
		})).call(t.vector(10, 10, 10)), 11, 12, 13)
		return
	}
	data := []float32{1, 2, 3}
	f := t.subject(single(func(s *scope, x *tensor) *tensor { return t.sum(s, x, platform.Const(s, data)) }))
	primed := f.call(t.vector(0, 0, 0))
	clear(data)
	t.holds(f.call(t.vector(10, 10, 10)), 11, 12, 13)
	t.holds(primed, 1, 2, 3)
}

func pinnedSourceIsReadAfresh(t *trial) {
	source := t.pinned(platform.Float32, 2)
	f := t.subject(single(func(s *scope, x *tensor) *tensor {
		y := s.Empty(platform.Float32, 2)
		s.Copy(y, source)
		return t.sum(s, x, y)
	}))
	f.thrice(func(round float32) {
		t.ok(platform.WritePinned(source, []float32{round, -round}))
		t.holds(f.call(t.vector(10, 10)), 10+round, 10-round)
	})
}

func zerosAreZeroedEveryTime(t *trial) {
	f := t.subject(single(func(s *scope, x *tensor) *tensor {
		total := s.Zeros(platform.Float32, 3)
		return t.affineInto(s, total, 1, total, 1, x, 0)
	}))
	f.thrice(func(round float32) { t.holds(f.call(t.vector(round, 1, 2)), round, 1, 2) })
}

func weightIsOverwrittenThenReplaced(t *trial) {
	w, x := t.vector(2), t.vector(3)
	f := t.subject(single(func(s *scope, x *tensor) *tensor { return t.product(s, w, x) }))
	t.holds(f.call(x), 6)
	t.ok(platform.Upload(t.ctx, t.stream, w, []float32{5}))
	t.holds(f.call(x), 15)
	t.counted(f.runner, 1, 0, 1)

	// Another handle keeps the old storage alive, which must not hide the change.
	t.view(w)
	t.ok(platform.Free(w))
	w = t.vector(7)
	t.holds(f.call(x), 21)
	t.holds(f.call(x), 21)
	t.counted(f.runner, 2, 0, 2)
}

func manyInputsOfOddSizes(t *trial) {
	f := t.subject(func(s *scope, in []*tensor) ([]*tensor, error) {
		return lo.Map(in, func(x *tensor, _ int) *tensor {
			y := s.Empty(x.DType(), x.Shape()...)
			s.Copy(y, x)
			return y
		}), nil
	})
	f.thrice(func(round float32) {
		data := lo.Times(1<<17, func(i int) uint8 { return uint8(i*7 + i>>8 + int(round)) })
		whole, at := upload(t, data), 0
		var in []*tensor
		var want [][]uint8
		for _, size := range slices.Concat(lo.RangeFrom(1, 37), []int{4095, 4097, 70001}) {
			in, want = append(in, t.view(whole, platform.Slice(0, at, at+size))), append(want, data[at:at+size])
			at += size
		}
		for i, y := range f.on(t.stream, in...) {
			same(t, read[uint8](t, t.stream, y), want[i])
		}
	})
}

func residentCacheIsNeverCopied(t *trial) {
	const rows = 1 << 30 / 16
	cache := t.ownOne(t.stream.Empty(t.ctx, platform.Float32, rows, 4))
	ends := []*tensor{t.view(cache, platform.Index(0, 0)), t.view(cache, platform.Index(0, rows-1))}
	for _, end := range ends {
		t.ok(platform.Upload(t.ctx, t.stream, end, make([]float32, 4)))
	}

	r, x := t.newRunner(runner.Config{}), t.vector(1, 2, 3, 4)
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
		t.holds(end, 101, 202, 303, 404)
	}
	t.counted(r, 1, 0, 100)
	t.that(r.Stats().BytesCopied <= 100*16, "replays copied %d bytes, which is more than their input", r.Stats().BytesCopied)
	t.that(t.memory().Peak < 1<<30+8<<20, "the peak was %d bytes", t.memory().Peak)
}
