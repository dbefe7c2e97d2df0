package conformance

import "github.com/reprise/reprise/platform"

// These cases stall one stream, so that a missing wait shows every time. None syncs
// between its steps.
func orderCases() []testCase {
	return []testCase{
		define("clone/download-overlaps-the-next-step", downloadOverlapsTheNextStep, async, mapped),
		define("clone/write-waits-for-a-replay-that-reads", writeWaitsForAReplayThatReads, async, mapped),
		define("clone/replay-waits-for-a-write", replayWaitsForAWrite, async, mapped),
		define("clone/output-is-read-on-another-stream", outputIsReadOnAnotherStream, async, mapped),
		define("clone/queued-replays-keep-their-own-tensors", queuedReplaysKeepTheirOwnTensors, async, mapped),
		define("clone/tensors-are-freed-behind-a-replay", tensorsAreFreedBehindAReplay, async, mapped),
	}
}

func downloadOverlapsTheNextStep(t *caseEnv) {
	f := t.newStep(t.affineStep(1, 1)).prime(t.vector(0))
	first := f.call(t.vector(1))
	pending, err := platform.StartDownload[float32](t.ctx, t.stream, first)
	t.noError(err)
	b := t.stall(t.stream)
	second := f.call(first)

	got, err := pending.Wait(t.ctx)
	t.noError(err)
	expectEqual(t, got, []float32{2})
	t.expectBlocked(t.stream)
	b.release()
	t.expectValues(second, 3)
}

// weighted returns y = w·x with w = [2], already captured, and another stream.
func weighted(t *caseEnv) (f runnerStep, w *tensor, other *platform.Stream) {
	w = t.vector(2)
	other = t.newStream()
	f = t.newStep(single(func(s *scope, x *tensor) *tensor { return t.product(s, w, x) }))
	f.prime(t.vector(0))
	return f, w, other
}

func writeWaitsForAReplayThatReads(t *caseEnv) {
	f, w, other := weighted(t)
	x := t.vector(3)
	f.call(x) // so that the next replay finds nothing changed
	b := t.stall(t.stream)
	y := f.call(x)
	t.noError(t.do(other, func(s *scope) { t.addInPlace(s, w, 100) }))
	t.expectBlocked(other)
	b.release()
	t.expectValues(y, 6)
	t.expectValues(w, 102)
}

func replayWaitsForAWrite(t *caseEnv) {
	f, w, other := weighted(t)
	x := t.vector(3)
	f.call(x)
	b := t.stall(other)
	t.noError(t.do(other, func(s *scope) { t.addInPlace(s, w, 100) }))
	y := f.call(x)
	t.expectBlocked(t.stream)
	b.release()
	t.expectValues(y, 306)
}

func outputIsReadOnAnotherStream(t *caseEnv) {
	f, _, other := weighted(t)
	x, seen := t.vector(3), t.vector(0)
	b := t.stall(t.stream)
	y := f.call(x)
	t.noError(t.do(other, func(s *scope) { t.affineInto(s, seen, 1, y, 0, y, 0) }))
	t.expectBlocked(other)
	b.release()
	t.expectValuesOn(other, seen, 6)
}

func queuedReplaysKeepTheirOwnTensors(t *caseEnv) {
	f, _, _ := weighted(t)
	var in, out []*tensor
	for _, v := range ramp(0, 20) {
		in = append(in, t.vector(v))
	}
	b := t.stall(t.stream)
	for _, x := range in {
		out = append(out, f.call(x))
	}
	b.release()
	for i, y := range out {
		t.expectValues(y, 2*float32(i))
	}
}

func tensorsAreFreedBehindAReplay(t *caseEnv) {
	f, w, other := weighted(t)
	x, junk := t.vector(3), t.vector(-1)
	b := t.stall(t.stream)
	y := f.call(x)
	t.noError(platform.Free(x, w))
	t.noError(f.runner.Close(t.ctx))

	// Whatever the other stream is given, it must not be those bytes.
	t.noError(t.do(other, func(s *scope) {
		for range 8 {
			t.affine(s, 1, junk, 0)
		}
	}))
	t.noError(other.Sync(t.ctx))
	b.release()
	t.expectValues(y, 6)
}
