package conformance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

const (
	soakWorkers = 64
	// The platform's limit leaves no room for a cache, and little for the pools.
	soakMemory = 24 * mebibyte
	// The first rounds are the warm-up, and the last as many are compared with them.
	soakRounds, soakWarmUp = 8, 3
)

func soakCase(duration time.Duration) testCase {
	return testCase{
		name:        "soak/mixed-load",
		run:         func(t *caseEnv) { newSoak(t).run(duration) },
		memoryLimit: soakMemory,
		duration:    duration,
	}
}

// A soak is many goroutines that make requests of a few runners, under every kind of stress at once.
type soak struct {
	*caseEnv
	streams  []*platform.Stream
	services []runnerStep
	idle     int // the bytes in use between requests
	// squeezes is odd while all the memory is being taken.
	squeezes atomic.Int64

	checked, cancelled, quit, starved atomic.Int64
}

func newSoak(t *caseEnv) *soak {
	s := &soak{caseEnv: t, streams: lo.Times(8, func(int) *platform.Stream { return t.newStream() })}
	pools := []*platform.Pool{nil, t.platform.NewPool(), t.platform.NewPool()}
	one := t.vector(1)
	// Each computes x + 1 in its own way.
	steps := []platform.Step{
		single(func(s *scope, x *tensor) *tensor {
			return platform.Scoped(s, func(s *scope) *tensor { return t.affine(s, 1, x, 1) })
		}),
		single(func(s *scope, x *tensor) *tensor {
			out, _ := t.largeStep(mebibyte/4)(s, []*tensor{s.View(x, platform.Index(1, 0))}) // it returns no error
			return s.View(out[0], platform.Reshape(x.Shape()...))
		}),
		single(func(s *scope, x *tensor) *tensor { return t.addInPlace(s, x, 1) }),
		single(func(s *scope, x *tensor) *tensor { return t.sum(s, x, s.View(one, platform.Broadcast(x.Shape()...))) }),
		single(func(s *scope, x *tensor) *tensor {
			doubled := t.affine(s, 2, x, 0)
			s.Break("add", func(s *scope, in []*tensor) error {
				t.addInPlace(s, in[0], 2)
				return nil
			}, doubled)
			return t.affine(s, 0.5, doubled, 0)
		}),
	}
	if opsKernels.met(t) && mapped.met(t) {
		steps = append(steps, single(func(s *scope, x *tensor) *tensor {
			return t.affine(s, 1, t.nonNegative(s, x), 1)
		}))
	}
	for i, step := range steps {
		f := t.stepOn(t.newRunner(runner.Config{
			MaxGraphs: 4, Evict: true, Pool: pools[i%len(pools)], Logger: slog.New(slog.DiscardHandler),
			Concurrency: []int{1, 3}[i%2], RecordFirst: i%4 < 2,
		}), withQuitters(step))
		if i%3 == 2 && opsKernels.met(t) {
			f = f.withBuckets(byRows(4, 8, 16, 32, 64))
		}
		if i == 5 {
			f.buckets.Others = []runner.Buckets{alongDim(1, 0, []int{2}, 0)}
			f.buckets.Others[0].Outputs = []runner.Axis{{Dim: 1}}
		}
		s.services = append(s.services, f)
	}
	s.idle = t.memory().InUse
	return s
}

// cancelKey holds, in a request's context, what the request does to give up.
type cancelKey struct{}

// withQuitters lets a request give up just while its step is being recorded.
func withQuitters(step platform.Step) platform.Step {
	return func(s *scope, in []*tensor) ([]*tensor, error) {
		quit, ok := s.Context().Value(cancelKey{}).(func())
		if ok && platform.Recording(s.Context()) {
			quit()
		}
		return step(s, in)
	}
}

func (s *soak) run(duration time.Duration) {
	makeThreads(soakWorkers + 2*runtime.GOMAXPROCS(0))
	s.raiseHighWaterMarks()
	var levels []level
	for round := range soakRounds {
		ctx, cancel := context.WithTimeout(s.ctx, duration/soakRounds)
		s.parallel(soakWorkers+1, func(i int) {
			defer cancel() // so that one failure ends the round
			random := rand.New(rand.NewPCG(uint64(round), uint64(i)))
			for first := true; first || ctx.Err() == nil; first = false {
				if i == soakWorkers {
					s.disturb(ctx, random)
				} else {
					s.request(random)
				}
			}
		})
		cancel()
		s.stopIfFailed()
		levels = append(levels, s.settle())
	}

	var captures, hits, evictions int
	for _, f := range s.services {
		stats := f.runner.Stats()
		captures += stats.Captures
		hits += stats.Hits
		evictions += stats.Evictions
	}
	grown := growth(levels[:soakWarmUp], levels[soakRounds-soakWarmUp:])
	summary := fmt.Sprintf("%d replays, %d captures, %d evictions; ", hits, captures, evictions)
	summary += fmt.Sprintf("%d requests right, %d cancelled (%d during capture), %d out of memory; ",
		s.checked.Load(), s.cancelled.Load(), s.quit.Load(), s.starved.Load())
	summary += fmt.Sprintf("growth after warm-up: %v", grown)
	onDevice := lo.Map(levels, func(l level, _ int) int { return (l.device - levels[0].device) >> 10 })
	s.expect(grown.flat(), "something keeps growing: %s; the device's KiB by round are %v", summary, onDevice)
	s.expect(s.checked.Load() > 0 && (hits > 0 || !graphs.met(s.caseEnv)), "too little was done: %s", summary)
	s.setNote(summary)
}

// raiseHighWaterMarks holds more streams and graphs at once than the rounds ever will. A driver keeps the device memory
// that those took, so it would otherwise creep up whenever a round happened to hold more than any before.
func (s *soak) raiseHighWaterMarks() {
	s.scoped(func() {
		x := s.vector(1)
		for range 8 * soakWorkers {
			stream := s.newStream()
			if graphs.met(s.caseEnv) {
				g := s.capture(s.largeStep(1<<10), x)
				s.own(g.Replay(s.ctx, stream, []*tensor{x}, nil))
			}
		}
		s.noError(s.device.Sync(s.allowed()))
	})
}

// request takes a column through some calls, on a stream of its own and then on any, and checks every element.
func (s *soak) request(random *rand.Rand) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	if random.IntN(16) == 0 {
		defer time.AfterFunc(time.Duration(random.IntN(2000))*time.Microsecond, cancel).Stop()
	}
	// Most requests use one of three lengths, which drift over time. The rest use any length.
	length := 1 + (int(s.checked.Load()/2048)+random.IntN(3))%61
	if random.IntN(32) == 0 {
		length = 1 + random.IntN(80)
	}
	from := float32(random.IntN(1000))
	calls := 1 + random.IntN(32)
	squeezes := s.squeezes.Load()

	stream, err := s.device.NewStream()
	s.noError(err)
	defer stream.Close()
	if random.IntN(4) == 0 {
		ctx = context.WithValue(ctx, cancelKey{}, func() {
			s.quit.Add(1)
			cancel()
			stream.Close()
		})
	}

	got, err := s.chain(ctx, stream, random, ramp(from, length), calls)
	switch {
	case (errors.Is(err, context.Canceled) || errors.Is(err, platform.ErrClosed)) && ctx.Err() != nil:
		s.cancelled.Add(1)
	case errors.Is(err, platform.ErrOutOfMemory) && (squeezes%2 == 1 || s.squeezes.Load() != squeezes):
		s.starved.Add(1)
	default:
		s.noError(err)
		expectEqual(s.caseEnv, got, ramp(from+float32(calls), length))
		s.checked.Add(1)
	}
}

func (s *soak) chain(
	ctx context.Context, stream *platform.Stream, random *rand.Rand, values []float32, calls int,
) ([]float32, error) {
	x, err := uploadAnyWay(ctx, stream, values, random.IntN(3))
	for ; calls > 0 && err == nil; calls-- {
		if random.IntN(8) == 0 {
			stream = lo.SampleBy(s.streams, random.IntN)
		}
		var out []*tensor
		out, err = lo.SampleBy(s.services, random.IntN).try(ctx, stream, x)
		if random.IntN(512) > 0 { // the rest are left to the garbage collector
			s.noError(platform.Free(x))
		}
		x = lo.FirstOrEmpty(out)
	}
	if err == nil {
		err = platform.Download(ctx, stream, x, values)
	}
	s.noError(platform.Free(x))
	return values, err
}

// uploadAnyWay returns the values as one column, which it brings to the device in one of three ways. The caller frees
// it, even after an error.
func uploadAnyWay(ctx context.Context, stream *platform.Stream, values []float32, way int) (*tensor, error) {
	x, err := stream.Empty(ctx, platform.Float32, len(values), 1)
	switch {
	case err != nil:
		return nil, err
	case way == 0:
		return x, platform.Upload(ctx, stream, x, values)
	case way == 1:
		return x, platform.StartUpload(ctx, stream, x, values)
	}
	pinned, err := stream.Pinned(ctx, platform.Float32, len(values), 1)
	if err != nil {
		return x, err
	}
	err = platform.AccessPinned(pinned, kernel.Write, func(data []float32) error {
		copy(data, values)
		return nil
	})
	if err == nil {
		_, err = stream.Run(ctx, func(s *scope, _ []*tensor) ([]*tensor, error) {
			s.Copy(x, pinned)
			return nil, nil
		})
	}
	return x, errors.Join(err, platform.Free(pinned))
}

func (s *soak) disturb(ctx context.Context, random *rand.Rand) {
	switch random.IntN(8) {
	case 0:
		lo.SampleBy(s.services, random.IntN).runner.Invalidate()
	case 1:
		s.noError(s.device.Trim(s.ctx))
	case 2, 3:
		s.squeeze()
	default:
		runtime.GC()
	}
	select {
	case <-ctx.Done():
	case <-time.After(20 * time.Millisecond):
	}
}

// squeeze takes all the memory that there is, for a moment.
func (s *soak) squeeze() {
	s.squeezes.Add(1)
	defer s.squeezes.Add(1)
	var held []*tensor
	for size := 4 * mebibyte; size >= 64<<10; {
		x, err := s.stream.Empty(s.ctx, platform.Uint8, size)
		held = append(held, x)
		if err != nil {
			s.errorIs(err, platform.ErrOutOfMemory)
			size /= 4
		}
	}
	time.Sleep(time.Millisecond)
	s.noError(errors.Join(platform.Free(held...), s.device.Trim(s.ctx)))
}

// settle drops the graphs, waits for what was left to the garbage collector, and measures what remains.
func (s *soak) settle() level {
	for _, f := range s.services {
		f.runner.Invalidate()
	}
	for start := time.Now(); s.memory().InUse > s.idle; time.Sleep(time.Millisecond) {
		s.expect(time.Since(start) < gracePeriod, "%d bytes are still in use after a round", s.memory().InUse)
		runtime.GC()
	}
	settled := level{s.footprint(), threads(), runtime.NumGoroutine()}
	left := s.spy.live()["graph"]
	s.expect(left == 0, "%d of the driver's graphs are still open after a round", left)
	return settled
}
