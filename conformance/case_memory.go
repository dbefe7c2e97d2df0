package conformance

import (
	"math/rand/v2"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// These cases hold every cache to a bound, and let memory run out only when the live data does not fit.
func memoryCases() []testCase {
	return []testCase{
		define("pool/grows-under-a-limit", growsUnderALimit, graphs).limited(136 * mebibyte),
		define("pool/gives-way-to-eager-work", givesWayToEagerWork, graphs).limited(64 * mebibyte),
		define("pool/comes-back-after-a-shortage", comesBackAfterAShortage, graphs).limited(64 * mebibyte),
		define("pool/replay-without-room-is-eager", replayWithoutRoomIsEager, graphs).limited(64 * mebibyte),
		define("pool/breaks-without-room-are-eager", breaksWithoutRoomAreEager, graphs).limited(48 * mebibyte),
		define("pool/hopeless-captures-are-rare", hopelessCapturesAreRare, graphs).limited(40 * mebibyte),
		define("device/what-fits-is-never-refused", whatFitsIsNeverRefused).limited(20 * mebibyte),
		define("device/closed-streams-are-released", closedStreamsAreReleased),
		define("device/caches-are-bounded", func(t *caseEnv) { cachesAreBounded(t, t.stream) }),
		define("device/caches-are-bounded-while-busy", func(t *caseEnv) {
			b := t.stall(t.newStream())
			cachesAreBounded(t, t.stream)
			b.release()
		}, async, mapped),
	}
}

func growsUnderALimit(t *caseEnv) {
	x := t.vector(1)
	small := t.newStep(t.largeStep(63 * mebibyte)).prime(x)
	t.noError(t.device.Trim(t.ctx))
	large := small.sibling("large", t.largeStep(65*mebibyte))
	for range 2 {
		t.expectValues(large.call(x), 2)
		t.expectValues(small.call(x), 2)
	}
	t.expectCounts(small.runner, 2, 0, 3)
}

func givesWayToEagerWork(t *caseEnv) {
	x := t.vector(1)
	first := t.newStep(t.largeStep(48 * mebibyte))
	second := first.sibling("second", t.largeStep(40*mebibyte))
	// This one's pool never fits beside the other.
	apart := t.stepOn(t.newRunner(runner.Config{Pool: t.platform.NewPool()}), t.largeStep(32*mebibyte))
	for range 3 {
		for _, f := range []runnerStep{first, second, apart} {
			t.expectValues(f.call(x), 2)
		}
	}
	t.expectCounts(first.runner, 2, 0, 4)
	t.expectCounts(apart.runner, 1, 0, 2)
}

func comesBackAfterAShortage(t *caseEnv) {
	x := t.vector(1)
	f := t.newStep(t.largeStep(48 * mebibyte)).prime(x)
	hog := t.ownOne(t.stream.Empty(t.ctx, platform.Uint8, 40*mebibyte))
	t.errorIs(f.callError(x), platform.ErrOutOfMemory)

	t.noError(platform.Free(hog))
	t.expectValues(f.call(x), 2)
	t.expectCounts(f.runner, 1, 0, 1)
}

// A graph that copies a large input through its pool needs more memory than the eager step does.
func replayWithoutRoomIsEager(t *caseEnv) {
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		t.foreignRead(s, x)
		return t.affine(s, 1, s.View(x, platform.Slice(0, 0, 1)), 1)
	}))
	x := t.resultOf(func(s *scope) *tensor { return s.Zeros(platform.Float32, 24*mebibyte/4) })
	f.prime(x)
	hog := t.ownOne(t.stream.Empty(t.ctx, platform.Uint8, 24*mebibyte))
	t.expectValues(f.call(x), 1)
	t.expect(f.runner.Stats().Eager[runner.LowMemory] == 1, "the call was not eager: %+v", f.runner.Stats())

	t.noError(platform.Free(hog))
	t.expectValues(f.call(x), 1)
	t.expectCounts(f.runner, 1, 0, 1)
}

// The output crosses the break, and is copied through the pool too, since a fill cannot be pointed at it.
func breaksWithoutRoomAreEager(t *caseEnv) {
	f := t.newStep(single(func(s *scope, _ *tensor) *tensor {
		s.Break("nothing", func(*scope, []*tensor) error { return nil })
		return s.Zeros(platform.Float32, 16*mebibyte/4)
	}))
	x := t.vector(1)
	t.scoped(func() { f.prime(x) })
	t.ownOne(t.stream.Empty(t.ctx, platform.Uint8, 22*mebibyte))
	t.expectValues(t.view(f.call(x), platform.Slice(0, 0, 2)), 0, 0)
	t.expect(f.runner.Stats().Eager[runner.LowMemory] == 1, "the call was not eager: %+v", f.runner.Stats())
}

func hopelessCapturesAreRare(t *caseEnv) {
	f := t.newStep(single(func(s *scope, x *tensor) *tensor {
		t.foreignRead(s, x)
		return s.Zeros(platform.Float32, 1)
	}))
	x := t.resultOf(func(s *scope) *tensor { return s.Zeros(platform.Float32, 24*mebibyte/4) })
	preparation := runner.Preparation{Calls: []runner.Call{f.request(x)}}
	t.errorIs(f.runner.Prepare(t.ctx, t.stream, preparation), platform.ErrOutOfMemory)
	for range 40 {
		t.expectValues(f.call(x), 0)
	}
	t.expectCounts(f.runner, 0, 6, 0)
}

func whatFitsIsNeverRefused(t *caseEnv) {
	const workers, most = 4, 4 * mebibyte
	t.parallel(workers, func(i int) {
		random := rand.New(rand.NewPCG(0, uint64(i)))
		stream := t.newStream()
		for range 150 {
			t.noError(t.do(stream, func(s *scope) { s.Zeros(platform.Uint8, 1+random.IntN(most)) }))
			if random.IntN(4) == 0 {
				t.noError(stream.Sync(t.ctx))
			}
		}
	})
}

func closedStreamsAreReleased(t *caseEnv) {
	const requests = 500
	x := t.vector(0)
	most := 0
	for range requests {
		stream, err := t.device.NewStream()
		t.noError(err)
		t.noError(t.do(stream, func(s *scope) { t.addInPlace(s, x, 1) }))
		stream.Close()
		most = max(most, t.spy.live()["stream"])
		// This stands for the time between requests. It learns only of its own stream.
		read[float32](t, t.stream, x)
	}
	t.expectValues(x, requests)
	t.expect(most < requests/10, "%d streams were open at once", most)
}

func cachesAreBounded(t *caseEnv, stream *platform.Stream) {
	const steps, bound = 48, 6 * 48 * mebibyte
	for size := mebibyte; size <= steps*mebibyte; size += mebibyte {
		t.scoped(func() {
			t.ownOne(stream.Empty(t.ctx, platform.Uint8, size))
			t.ownOne(stream.Pinned(t.ctx, platform.Uint8, size))
		})
		if t.caps.Poison {
			t.noError(stream.Sync(t.ctx)) // for the fill
		}
	}
	stats := t.memory()
	t.expect(stats.Cached <= bound && stats.PinnedCached <= bound,
		"after a peak of %d MiB, %d are cached and %d pinned",
		steps, stats.Cached/mebibyte, stats.PinnedCached/mebibyte)
}
