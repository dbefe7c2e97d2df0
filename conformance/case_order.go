package conformance

import "github.com/reprise/reprise/platform"

// These cases stall one stream, so that a missing wait shows every time. None syncs
// between its steps.
func orderChecks() []check {
	return []check{
		define("clone/download-overlaps-the-next-step", downloadOverlapsTheNextStep, async, mapped),
		define("clone/write-waits-for-a-replay-that-reads", writeWaitsForAReplayThatReads, async, mapped),
		define("clone/replay-waits-for-a-write", replayWaitsForAWrite, async, mapped),
		define("clone/output-is-read-on-another-stream", outputIsReadOnAnotherStream, async, mapped),
		define("clone/queued-replays-keep-their-own-tensors", queuedReplaysKeepTheirOwnTensors, async, mapped),
		define("clone/tensors-are-freed-behind-a-replay", tensorsAreFreedBehindAReplay, async, mapped),
	}
}

func downloadOverlapsTheNextStep(t *trial) {
	f := t.subject(t.lineStep(1, 1)).prime(t.vector(0))
	first := f.call(t.vector(1))
	pending, err := platform.StartDownload[float32](t.ctx, t.stream, first)
	t.ok(err)
	b := t.stall(t.stream)
	second := f.call(first)

	got, err := pending.Wait(t.ctx)
	t.ok(err)
	same(t, got, []float32{2})
	t.stuck(t.stream)
	b.lift()
	t.holds(second, 3)
}

// weighted returns y = w·x with w = [2], already captured, and another stream.
func weighted(t *trial) (f subject, w *tensor, other *platform.Stream) {
	w, other = t.vector(2), t.newStream()
	return t.subject(single(func(s *scope, x *tensor) *tensor { return t.product(s, w, x) })).prime(t.vector(0)), w, other
}

func writeWaitsForAReplayThatReads(t *trial) {
	f, w, other := weighted(t)
	x := t.vector(3)
	f.call(x) // so that the next replay finds nothing changed
	b := t.stall(t.stream)
	y := f.call(x)
	t.ok(t.do(other, func(s *scope) { t.increase(s, w, 100) }))
	t.stuck(other)
	b.lift()
	t.holds(y, 6)
	t.holds(w, 102)
}

func replayWaitsForAWrite(t *trial) {
	f, w, other := weighted(t)
	x := t.vector(3)
	f.call(x)
	b := t.stall(other)
	t.ok(t.do(other, func(s *scope) { t.increase(s, w, 100) }))
	y := f.call(x)
	t.stuck(t.stream)
	b.lift()
	t.holds(y, 306)
}

func outputIsReadOnAnotherStream(t *trial) {
	f, _, other := weighted(t)
	x, seen := t.vector(3), t.vector(0)
	b := t.stall(t.stream)
	y := f.call(x)
	t.ok(t.do(other, func(s *scope) { t.affineInto(s, seen, 1, y, 0, y, 0) }))
	t.stuck(other)
	b.lift()
	t.holdsOn(other, seen, 6)
}

func queuedReplaysKeepTheirOwnTensors(t *trial) {
	f, _, _ := weighted(t)
	var in, out []*tensor
	for _, v := range ramp(0, 20) {
		in = append(in, t.vector(v))
	}
	b := t.stall(t.stream)
	for _, x := range in {
		out = append(out, f.call(x))
	}
	b.lift()
	for i, y := range out {
		t.holds(y, 2*float32(i))
	}
}

func tensorsAreFreedBehindAReplay(t *trial) {
	f, w, other := weighted(t)
	x, junk := t.vector(3), t.vector(-1)
	b := t.stall(t.stream)
	y := f.call(x)
	t.ok(platform.Free(x, w))
	t.ok(f.runner.Close(t.ctx))

	// Whatever the other stream is given, it must not be those bytes.
	t.ok(t.do(other, func(s *scope) {
		for range 8 {
			t.line(s, 1, junk, 0)
		}
	}))
	t.ok(other.Sync(t.ctx))
	b.lift()
	t.holds(y, 6)
}
