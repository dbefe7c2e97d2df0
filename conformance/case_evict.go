package conformance

import (
	"math/rand/v2"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
	"github.com/reprise/reprise/runner"
)

func evictCases() []testCase {
	return []testCase{
		define("policy/eviction-follows-the-traffic", evictionFollowsTheTraffic, graphs),
		define("policy/eviction-does-not-thrash", evictionDoesNotThrash, graphs),
		define("policy/eviction-spares-replays-in-flight", evictionSparesReplaysInFlight, graphs, async, mapped),
		define("policy/eviction-outlives-dead-candidates", evictionOutlivesDeadCandidates, graphs),
		define("policy/invalidation-stops-older-calls", invalidationStopsOlderCalls, graphs),
		define("policy/invalidation", invalidation, graphs),
		define("policy/invalidation-during-a-capture", invalidationDuringACapture, graphs),
		define("policy/hits-pass-a-capture", hitsPassACapture, graphs),
	}
}

// evicting returns 2x behind a runner with few slots, and a function that calls it for a length.
func (t *caseEnv) evicting(slots int) (runnerStep, func(length int)) {
	f := t.stepOn(t.newRunner(runner.Config{MaxGraphs: slots, Evict: true}), t.affineStep(2, 0))
	x := upload(t, ramp(0, 64))
	return f, func(length int) {
		t.scoped(func() {
			y := f.call(t.view(x, platform.Slice(0, 0, length)))
			t.expectValues(y, lo.Times(length, func(i int) float32 { return float32(2 * i) })...)
		})
	}
}

func evictionFollowsTheTraffic(t *caseEnv) {
	f, call := t.evicting(2)
	for _, length := range []int{1, 2, 1, 3, 1, 3} {
		call(length)
	}
	t.expectCounts(f.runner, 3, 0, 2)
	call(1)
	call(3)
	t.expectCounts(f.runner, 3, 0, 4)
	call(2)
	stats := f.runner.Stats()
	t.expect(stats.Hits == 4 && stats.Evictions == 1 && stats.Graphs == 2,
		"the least recently used graph is not the one that went: %+v", stats)
}

func evictionDoesNotThrash(t *caseEnv) {
	const slots, shapes, calls = 4, 8, 1200
	random := rand.New(rand.NewPCG(1, 2))
	for name, shape := range map[string]func(int) int{
		"in turn":   func(i int) int { return i % shapes },
		"in bursts": func(i int) int { return i / 5 % shapes },
		"at random": func(int) int { return random.IntN(shapes) },
	} {
		f, call := t.evicting(slots)
		for i := range calls {
			call(1 + shape(i))
		}
		stats := f.runner.Stats()
		t.expect(stats.Evictions <= calls/100 && stats.Hits > calls*2/5,
			"with shapes %s the counts are %+v", name, stats)
	}
}

func evictionSparesReplaysInFlight(t *caseEnv) {
	f := t.stepOn(t.newRunner(runner.Config{MaxGraphs: 1, Evict: true}), t.largeStep(mebibyte))
	x, y := t.vector(1), t.vector(5, 6)
	f.prime(x)
	b := t.stall(t.stream)
	out := []*tensor{f.call(x), f.call(y), f.call(y), f.call(y)}
	t.expect(f.runner.Stats().Evictions == 1, "nothing was evicted: %+v", f.runner.Stats())
	b.release()
	t.expectValues(out[0], 2)
	for _, later := range out[1:] {
		t.expectValues(later, 6, 7)
	}
}

func evictionOutlivesDeadCandidates(t *caseEnv) {
	f, call := t.evicting(2)
	for i := range 120 {
		call(1 + i/2)
	}
	hits := f.runner.Stats().Hits
	for i := range 600 {
		call(63 + i%2)
	}
	t.expect(f.runner.Stats().Hits > hits+300, "two steady shapes found no room: %+v", f.runner.Stats())
}

func invalidationStopsOlderCalls(t *caseEnv) {
	old := t.newStep(t.affineStep(2, 0))
	long := t.vector(1, 1)
	short := t.vector(1)
	err := old.runner.Prepare(t.ctx, t.stream, runner.Preparation{
		Calls:    []runner.Call{old.request(long), old.request(short)},
		Progress: func(runner.Progress) { old.runner.Invalidate() },
	})
	t.errorIs(err, platform.ErrStale, "invalidated")
	t.expectValues(old.sibling(old.op, t.affineStep(3, 0)).call(short), 3)
}

func invalidation(t *caseEnv) {
	w, x := t.vector(2), t.vector(3)
	f := t.newStep(single(func(s *scope, x *tensor) *tensor { return t.product(s, w, x) })).prime(x)
	f.runner.Freeze()
	before := f.call(x)
	w = t.vector(7) // the old one lives on, so its graph is not stale
	f.runner.Invalidate()
	t.expectValues(f.call(x), 21)
	t.noError(f.runner.Prepare(t.ctx, t.stream, runner.Preparation{Calls: []runner.Call{f.request(x)}}))
	t.expectValues(f.call(x), 21)
	t.expectValues(before, 6)
	t.expectCounts(f.runner, 2, 0, 2)
}

func invalidationDuringACapture(t *caseEnv) {
	w, reloaded, x := t.vector(2), t.vector(7), t.vector(3)
	var f runnerStep
	f = t.newStep(single(func(s *scope, x *tensor) *tensor {
		y := t.product(s, w, x)
		if platform.Recording(s.Context()) && w != reloaded {
			w = reloaded
			f.runner.Invalidate()
		}
		return y
	}))
	t.expectValues(f.call(x), 6)
	t.expectValues(f.call(x), 21)
	t.expectValues(f.call(x), 21)
	t.expectCounts(f.runner, 1, 0, 1)
}

// A new key is held up as it is recorded, compiled and lowered, and each time a hit must get through.
func hitsPassACapture(t *caseEnv) {
	held, resume := make(chan struct{}), make(chan struct{})
	hold := func() {
		select {
		case held <- struct{}{}:
			<-resume
		case <-t.ctx.Done():
		}
	}
	slow := pass.New("slow", func(g *ir.Graph, _ pass.Env) error {
		if g.Name == "new" {
			hold()
		}
		return nil
	})
	known := t.stepOn(t.newRunner(runner.Config{Passes: pass.Config{Passes: []pass.Pass{slow}}}), t.affineStep(2, 0))
	x := t.vector(3)
	other := t.newStream()
	known.prime(x)
	newcomer := known.sibling("new", single(func(s *scope, x *tensor) *tensor {
		if platform.Recording(s.Context()) {
			hold()
			s.Foreign("slow", nil, nil, func(kernel.Native) error {
				hold()
				return nil
			})
		}
		return t.largeResult(s, x)
	}))
	t.parallel(2, func(i int) {
		if i == 0 {
			newcomer.on(other, x)
			return
		}
		defer close(resume)
		for range 3 {
			<-held
			t.expectValues(known.call(x), 6)
			resume <- struct{}{}
		}
	})
	t.expectCounts(known.runner, 2, 0, 3)
}

// largeResult makes the pool grow.
func (t *caseEnv) largeResult(s *scope, x *tensor) *tensor {
	out, err := t.largeStep(8*mebibyte)(s, []*tensor{x})
	s.Fail(err)
	return out[0]
}
