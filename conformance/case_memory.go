package conformance

import (
	"math/rand/v2"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// These cases hold every cache to a bound, and let memory run out only when the live data does not fit.
func memoryChecks() []check {
	return []check{
		define("pool/grows-under-a-limit", growsUnderALimit, graphs).limited(136 * mebibyte),
		define("pool/gives-way-to-eager-work", givesWayToEagerWork, graphs).limited(64 * mebibyte),
		define("pool/comes-back-after-a-shortage", comesBackAfterAShortage, graphs).limited(64 * mebibyte),
		define("pool/replay-without-room-is-eager", replayWithoutRoomIsEager, graphs).limited(64 * mebibyte),
		define("pool/breaks-without-room-are-eager", breaksWithoutRoomAreEager, graphs).limited(48 * mebibyte),
		define("pool/hopeless-captures-are-rare", hopelessCapturesAreRare, graphs).limited(40 * mebibyte),
		define("device/what-fits-is-never-refused", whatFitsIsNeverRefused).limited(20 * mebibyte),
		define("device/closed-streams-are-released", closedStreamsAreReleased),
		define("device/caches-are-bounded", func(t *trial) { cachesAreBounded(t, t.stream) }),
		define("device/caches-are-bounded-while-busy", func(t *trial) {
			b := t.stall(t.newStream())
			cachesAreBounded(t, t.stream)
			b.lift()
		}, async, mapped),
	}
}

func growsUnderALimit(t *trial) {
	x := t.vector(1)
	small := t.subject(t.bulky(63 * mebibyte)).prime(x)
	t.ok(t.device.Trim(t.ctx))
	large := small.sibling("large", t.bulky(65*mebibyte))
	for range 2 {
		t.holds(large.call(x), 2)
		t.holds(small.call(x), 2)
	}
	t.counted(small.runner, 2, 0, 3)
}

func givesWayToEagerWork(t *trial) {
	x := t.vector(1)
	first := t.subject(t.bulky(48 * mebibyte))
	second := first.sibling("second", t.bulky(40*mebibyte))
	// This one's pool never fits beside the other.
	apart := t.behind(t.newRunner(runner.Config{Pool: t.platform.NewPool()}), t.bulky(32*mebibyte))
	for range 3 {
		for _, f := range []subject{first, second, apart} {
			t.holds(f.call(x), 2)
		}
	}
	t.counted(first.runner, 2, 0, 4)
	t.counted(apart.runner, 1, 0, 2)
}

func comesBackAfterAShortage(t *trial) {
	x := t.vector(1)
	f := t.subject(t.bulky(48 * mebibyte)).prime(x)
	hog := t.ownOne(t.stream.Empty(t.ctx, platform.Uint8, 40*mebibyte))
	t.fails(f.refusal(x), platform.ErrOutOfMemory)

	t.ok(platform.Free(hog))
	t.holds(f.call(x), 2)
	t.counted(f.runner, 1, 0, 1)
}

// A graph that copies a large input through its pool needs more memory than the eager step does.
func replayWithoutRoomIsEager(t *trial) {
	f := t.subject(single(func(s *scope, x *tensor) *tensor {
		t.mention(s, x)
		return t.line(s, 1, s.View(x, platform.Slice(0, 0, 1)), 1)
	}))
	x := t.resultOf(func(s *scope) *tensor { return s.Zeros(platform.Float32, 24*mebibyte/4) })
	f.prime(x)
	hog := t.ownOne(t.stream.Empty(t.ctx, platform.Uint8, 24*mebibyte))
	t.holds(f.call(x), 1)
	t.that(f.runner.Stats().Eager[runner.LowMemory] == 1, "the call was not eager: %+v", f.runner.Stats())

	t.ok(platform.Free(hog))
	t.holds(f.call(x), 1)
	t.counted(f.runner, 1, 0, 1)
}

// The output crosses the break, and is copied through the pool too, since a fill cannot be pointed at it.
func breaksWithoutRoomAreEager(t *trial) {
	f := t.subject(single(func(s *scope, _ *tensor) *tensor {
		s.Break("nothing", func(*scope, []*tensor) error { return nil })
		return s.Zeros(platform.Float32, 16*mebibyte/4)
	}))
	x := t.vector(1)
	t.scoped(func() { f.prime(x) })
	t.ownOne(t.stream.Empty(t.ctx, platform.Uint8, 22*mebibyte))
	t.holds(t.view(f.call(x), platform.Slice(0, 0, 2)), 0, 0)
	t.that(f.runner.Stats().Eager[runner.LowMemory] == 1, "the call was not eager: %+v", f.runner.Stats())
}

func hopelessCapturesAreRare(t *trial) {
	f := t.subject(single(func(s *scope, x *tensor) *tensor {
		t.mention(s, x)
		return s.Zeros(platform.Float32, 1)
	}))
	x := t.resultOf(func(s *scope) *tensor { return s.Zeros(platform.Float32, 24*mebibyte/4) })
	preparation := runner.Preparation{Calls: []runner.Call{f.request(x)}}
	t.fails(f.runner.Prepare(t.ctx, t.stream, preparation), platform.ErrOutOfMemory)
	for range 40 {
		t.holds(f.call(x), 0)
	}
	t.counted(f.runner, 0, 6, 0)
}

func whatFitsIsNeverRefused(t *trial) {
	const workers, most = 4, 4 * mebibyte
	t.parallel(workers, func(i int) {
		random, stream := rand.New(rand.NewPCG(0, uint64(i))), t.newStream()
		for range 150 {
			t.ok(t.do(stream, func(s *scope) { s.Zeros(platform.Uint8, 1+random.IntN(most)) }))
			if random.IntN(4) == 0 {
				t.ok(stream.Sync(t.ctx))
			}
		}
	})
}

func closedStreamsAreReleased(t *trial) {
	const requests = 500
	x, most := t.vector(0), 0
	for range requests {
		stream, err := t.device.NewStream()
		t.ok(err)
		t.ok(t.do(stream, func(s *scope) { t.increase(s, x, 1) }))
		stream.Close()
		most = max(most, t.spy.live()["stream"])
		// This stands for the time between requests. It learns only of its own stream.
		read[float32](t, t.stream, x)
	}
	t.holds(x, requests)
	t.that(most < requests/10, "%d streams were open at once", most)
}

func cachesAreBounded(t *trial, stream *platform.Stream) {
	const steps, bound = 48, 6 * 48 * mebibyte
	for size := mebibyte; size <= steps*mebibyte; size += mebibyte {
		t.scoped(func() {
			t.ownOne(stream.Empty(t.ctx, platform.Uint8, size))
			t.ownOne(stream.Pinned(t.ctx, platform.Uint8, size))
		})
		if t.caps.Poison {
			t.ok(stream.Sync(t.ctx)) // for the fill
		}
	}
	stats := t.memory()
	t.that(stats.Cached <= bound && stats.PinnedCached <= bound,
		"after a peak of %d MiB, %d are cached and %d pinned", steps, stats.Cached/mebibyte, stats.PinnedCached/mebibyte)
}
