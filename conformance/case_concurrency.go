package conformance

import (
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

func concurrencyCases() []testCase {
	stalls := []requirement{graphs, async, mapped}
	return []testCase{
		define("pool/one-key-runs-side-by-side", oneKeyRunsSideBySide, stalls...),
		define("pool/several-keys-run-side-by-side", severalKeysRunSideBySide, stalls...),
		define("pool/spare-blocks-only-when-needed", spareBlocksOnlyWhenNeeded, stalls...),
		define("pool/concurrent-writers-stay-ordered", concurrentWritersStayOrdered, stalls...),
		define("pool/foreign-graphs-take-turns", foreignGraphsTakeTurns, stalls...),
		define("collective/replays-take-turns", collectiveReplaysTakeTurns, graphs, async, mapped, collectives),
		define("pool/callers-take-turns-when-memory-is-short", callersTakeTurnsWhenShort, stalls...).
			limited(30 * mebibyte),
		define("pool/spare-blocks-give-way", spareBlocksGiveWay, stalls...).limited(32 * mebibyte),
		define("pool/spare-blocks-never-fail-a-call", spareBlocksNeverFailACall, stalls...).limited(64 * mebibyte),
		define("pool/no-scratch-means-no-block", noScratchMeansNoBlock, stalls...),
		define("pool/spare-instances-go-stale-too", spareInstancesGoStaleToo, stalls...),
		define("pool/many-callers-of-one-key", manyCallersOfOneKey, graphs),
		define("assert/concurrent-replays-keep-their-own", concurrentAssertions,
			graphs, async, opsKernels, reportsAssertions),
	}
}

func (t *caseEnv) concurrentStep(concurrency int, step platform.Step) runnerStep {
	return t.stepOn(t.newRunner(runner.Config{Concurrency: concurrency, OwnPool: true}), step)
}

func (f runnerStep) poolBytes() int { return f.runner.Pool().Bytes(f.t.device) }

// stalledCall makes a call that cannot finish until the barrier is released. If the case's own stream has to go on
// meanwhile, make s before any graph, so that the two share no hardware queue.
func (f runnerStep) stalledCall(s *platform.Stream, b barrier, in ...*tensor) []*tensor {
	f.t.noError(f.t.do(s, b.enqueue))
	return f.on(s, in...)
}

func oneKeyRunsSideBySide(t *caseEnv) {
	stalled := t.newStream()
	runs := 0
	large := t.largeStep(4 * mebibyte)
	f := t.concurrentStep(2, func(s *scope, in []*tensor) ([]*tensor, error) {
		runs++
		return large(s, in)
	})
	x, y, z := t.vector(1), t.vector(2), t.vector(3)
	f.prime(x)
	block := f.poolBytes()
	barrier := t.newBarrier()

	calls := t.spy.during(func() {
		x = f.stalledCall(stalled, barrier, x)[0]
		t.gated(platform.SyncRefuse, func(ctx context.Context) { y = t.own(f.try(ctx, t.stream, y))[0] })
	})
	t.expectValues(y, 3)
	t.expect(runs == 2 && calls[intercept.Load] == 0, "the step ran %d times, and code was loaded %d times",
		runs, calls[intercept.Load])

	// With two replays held up, a third has to wait.
	t.noError(t.do(t.stream, barrier.enqueue))
	y = f.call(y)
	third := t.newStream()
	z = f.on(third, z)[0]
	t.expectBlocked(third)
	t.expect(f.poolBytes() == 2*block, "the pool has %d bytes, want two blocks of %d", f.poolBytes(), block)
	barrier.release()
	t.expectValues(x, 2)
	t.expectValues(y, 4)
	t.expectValues(z, 4)
	t.expectCounts(f.runner, 1, 0, 4)
}

func severalKeysRunSideBySide(t *caseEnv) {
	stalled := t.newStream()
	f := t.concurrentStep(2, t.largeStep(mebibyte))
	larger := f.sibling("larger", t.largeStep(8*mebibyte))
	x, y := t.vector(1), t.vector(2, 3)
	f.prime(x).prime(y)
	larger.prime(y)
	barrier := t.newBarrier()
	x = f.stalledCall(stalled, barrier, x)[0]
	// The second block has to grow, and the smaller graph to follow.
	t.expectValues(f.call(larger.call(f.call(y))), 5, 6)
	barrier.release()
	t.expectValues(x, 2)
}

func spareBlocksOnlyWhenNeeded(t *caseEnv) {
	stalled := t.newStream()
	f := t.concurrentStep(8, t.largeStep(4*mebibyte))
	x := t.vector(1)
	block := f.prime(x).poolBytes()
	for range 8 {
		s := t.newStream()
		f.on(s, x)
		t.expectValuesOn(s, f.on(s, x)[0], 2)
	}
	t.expect(f.poolBytes() == block, "callers that never overlap took %d bytes, not %d", f.poolBytes(), block)

	barrier := t.newBarrier()
	f.stalledCall(stalled, barrier, x)
	t.expectValues(f.call(x), 2)
	barrier.release()
	t.noError(t.device.Trim(t.allowed()))
	t.expect(f.poolBytes() == block, "after a trim the pool has %d bytes, not %d", f.poolBytes(), block)
	t.expectValues(f.call(x), 2)

	t.noError(f.runner.Close(t.ctx))
	t.expect(f.poolBytes() == 0, "the pool has %d bytes and no graph", f.poolBytes())
}

func concurrentWritersStayOrdered(t *caseEnv) {
	// The step is total = 2·total + x, whose result shows the order of the calls.
	for _, how := range []string{"captured", "an input"} {
		total := t.vector(0)
		f := t.concurrentStep(4, func(s *scope, in []*tensor) ([]*tensor, error) {
			target := lo.Ternary(how == "captured", total, in[1])
			t.affineInto(s, target, 1, t.affine(s, 2, target, 0), 1, in[0], 0)
			return nil, nil
		})
		second := lo.Ternary(how == "captured", t.vector(0), total)
		f.prime(t.vector(0), second)
		x, y := t.vector(1), t.vector(10)
		barrier := t.newBarrier()
		f.stalledCall(t.newStream(), barrier, x, second)
		later := t.newStream()
		f.on(later, y, second)
		t.expectBlocked(later)
		barrier.release()
		t.expectValues(total, 12)
	}
}

// expectTurns expects a call of second to wait for one of first that is held up.
func (t *caseEnv) expectTurns(first, second runnerStep) {
	x := t.vector(1)
	first.prime(x)
	second.prime(x)
	barrier := t.newBarrier()
	first.stalledCall(t.newStream(), barrier, x)
	later := t.newStream()
	second.on(later, x)
	t.expectBlocked(later)
	barrier.release()
	t.noError(t.device.Sync(t.allowed()))
}

func foreignGraphsTakeTurns(t *caseEnv) {
	onlyForeign := single(func(s *scope, x *tensor) *tensor {
		s.Foreign("library", nil, nil, func(kernel.Native) error { return nil })
		return x
	})
	bare := t.concurrentStep(4, onlyForeign)
	t.expectTurns(bare, bare)
	t.expect(bare.poolBytes() == 0, "a graph with no temporaries holds %d bytes", bare.poolBytes())

	withScratch := bare.sibling("with scratch", func(s *scope, in []*tensor) ([]*tensor, error) {
		_, _ = onlyForeign(s, in)
		return t.largeStep(mebibyte)(s, in)
	})
	t.expectTurns(withScratch, withScratch)
	t.expectTurns(withScratch, bare)
	t.expectTurns(bare, withScratch)
}

func collectiveReplaysTakeTurns(t *caseEnv) {
	_, step := t.singleRank()
	f := t.concurrentStep(4, step)
	block := f.prime(t.vector(1)).poolBytes()
	t.expectTurns(f, f)
	t.expect(f.poolBytes() == block, "the pool went from %d bytes to %d", block, f.poolBytes())
}

func callersTakeTurnsWhenShort(t *caseEnv) {
	f := t.concurrentStep(8, t.largeStep(16*mebibyte))
	x := t.vector(1)
	block := f.prime(x).poolBytes()
	barrier := t.newBarrier()
	out := f.stalledCall(t.newStream(), barrier, x)
	t.gated(platform.SyncRefuse, func(ctx context.Context) {
		for range 3 {
			out = append(out, t.own(f.try(ctx, t.newStream(), x))...)
		}
	})
	t.expect(f.poolBytes() == block, "the pool went from %d bytes to %d", block, f.poolBytes())
	barrier.release()
	for _, y := range out {
		t.expectValues(y, 2)
	}
	t.expectCounts(f.runner, 1, 0, 4)
}

// Memory that only lets callers overlap is given up for a tensor, with no sync, even while a replay is using it.
func spareBlocksGiveWay(t *caseEnv) {
	f := t.concurrentStep(2, t.largeStep(11*mebibyte))
	x := t.vector(1)
	block := f.prime(x).poolBytes()
	t.noError(t.device.Trim(t.allowed()))
	barrier := t.newBarrier()
	out := slices.Concat(f.stalledCall(t.newStream(), barrier, x), f.stalledCall(t.newStream(), barrier, x))
	t.expect(f.poolBytes() == 2*block, "the pool has %d bytes, want two blocks of %d", f.poolBytes(), block)

	var large *tensor
	t.gated(platform.SyncRefuse, func(ctx context.Context) {
		large = t.own(t.stream.Run(ctx, func(s *scope, _ []*tensor) ([]*tensor, error) {
			return []*tensor{s.Zeros(platform.Float32, 12*mebibyte/4)}, nil
		}))[0]
		out = append(out, t.own(f.try(ctx, t.stream, x))...)
	})
	barrier.release()
	for _, y := range out {
		t.expectValues(y, 2)
	}
	t.expectValues(t.view(large, platform.Slice(0, large.Len()-2, large.Len())), 0, 0)
}

// Each of these tensors would fit if the callers had never overlapped.
func spareBlocksNeverFailACall(t *caseEnv) {
	f := t.concurrentStep(4, t.largeStep(14*mebibyte))
	x := t.vector(1)
	block := f.prime(x).poolBytes()
	barrier := t.newBarrier()
	for range 3 {
		f.stalledCall(t.newStream(), barrier, x)
	}
	t.expect(f.poolBytes() == 3*block, "the pool has %d bytes, want three blocks of %d", f.poolBytes(), block)
	barrier.release()

	t.gated(platform.SyncRefuse, func(ctx context.Context) {
		small := lo.Times(10, func(int) *tensor { return t.ownOne(t.stream.Empty(ctx, platform.Uint8, 3*mebibyte)) })
		// A few survivors would keep any block that they had been carved from.
		t.noError(platform.Free(lo.Reject(small, func(_ *tensor, i int) bool { return i%4 == 3 })...))
		t.ownOne(t.stream.Empty(ctx, platform.Uint8, 30*mebibyte))
	})
	t.expect(f.poolBytes() == block, "the pool has %d bytes, want its first block of %d", f.poolBytes(), block)
	t.expectValues(f.call(x), 2)
}

func noScratchMeansNoBlock(t *caseEnv) {
	stalled := t.newStream()
	counter := func(x *tensor) *platform.Graph {
		return t.capture(func(s *scope, _ []*tensor) ([]*tensor, error) {
			t.addInPlace(s, x, 1)
			return nil, nil
		})
	}
	x, y := t.vector(0), t.vector(10)
	countX, countY := counter(x), counter(y)
	held := t.platform.GlobalPool().Bytes(t.device)
	t.expect(held == 0, "graphs with no temporaries hold %d bytes", held)

	z := t.vector(1)
	withScratch := t.newStep(t.largeStep(mebibyte)).prime(z)
	barrier := t.stall(stalled)
	t.own(countX.Replay(t.ctx, stalled, nil, nil))
	withScratch.on(stalled, z)
	t.own(countY.Replay(t.ctx, t.stream, nil, nil))
	t.expectValues(y, 11)
	t.expectBlocked(stalled)
	barrier.release()
	t.expectValues(x, 1)
}

func spareInstancesGoStaleToo(t *caseEnv) {
	stalled := t.newStream()
	w := t.vector(10)
	f := t.concurrentStep(2, single(func(s *scope, x *tensor) *tensor { return t.sum(s, t.affine(s, 1, x, 0), w) }))
	x := t.vector(1)
	f.prime(x)
	next := t.vector(20)
	barrier := t.newBarrier()
	held := f.stalledCall(stalled, barrier, x)[0]
	t.expectValues(f.call(x), 11)

	t.noError(platform.Free(w))
	w = next
	barrier.release()
	t.expectValues(f.call(x), 21)
	t.expectValues(held, 11)
	t.expectCounts(f.runner, 2, 0, 2)
}

func manyCallersOfOneKey(t *caseEnv) {
	const callers, calls = 12, 40
	f := t.concurrentStep(5, t.largeStep(mebibyte))
	block := f.prime(t.vector(0, 0, 0)).poolBytes()
	t.parallel(callers, func(i int) {
		s := t.newStream()
		x := upload(t, ramp(float32(100*i), 3))
		for range calls {
			x = f.on(s, x)[0]
		}
		t.expectValuesOn(s, x, ramp(float32(100*i+calls), 3)...)
	})
	t.expect(f.poolBytes() <= 5*block, "the pool has %d bytes, over five blocks of %d", f.poolBytes(), block)
	t.expectCounts(f.runner, 1, 0, callers*calls)
}

// Each instance counts its own replays, so a failure must find its request whichever one it is in.
func concurrentAssertions(t *caseEnv) {
	stalled := t.newStream()
	f := t.concurrentStep(2, single(func(s *scope, x *tensor) *tensor {
		return t.affine(s, 1, t.nonNegative(s, x), 0)
	}))
	good, bad := t.vector(1, 2), t.vector(-1, 2)
	f.prime(good)
	for range 3 {
		f.call(good)
	}
	barrier := t.newBarrier()
	held := f.stalledCall(stalled, barrier, good)[0]
	before, failed, after := f.call(good), f.call(bad), f.call(good)
	t.noError(t.readback(before))
	t.expectAssertions(t.readback(failed), 1)
	t.noError(t.readback(after))
	barrier.release()
	t.noError(t.readback(held))
}
