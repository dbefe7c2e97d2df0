package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func poolCases() []testCase {
	rising := lo.RangeFrom(1, 32)
	falling := lo.RangeWithSteps(32, 0, -1)
	shuffled := lo.Map(rand.New(rand.NewPCG(5, 6)).Perm(32), func(i, _ int) int { return i + 1 })
	return []testCase{
		define("pool/global-unless-named", globalUnlessNamed, graphs),
		define("pool/graphs-take-turns", graphsTakeTurns),
		define("pool/replays-are-ordered-across-streams", replaysAreOrderedAcrossStreams, graphs, async, mapped),
		define("pool/separate-pools-run-side-by-side", separatePoolsRunSideBySide, graphs, async, mapped),
		define("pool/holds-the-largest-rising", holdsTheLargest(rising), graphs),
		define("pool/holds-the-largest-falling", holdsTheLargest(falling), graphs),
		define("pool/holds-the-largest-shuffled", holdsTheLargest(shuffled), graphs),
		define("pool/temporaries-are-reused", temporariesAreReused, graphs),
		define("pool/grows-under-replays", growsUnderReplays, graphs),
		define("pool/mate-survives-close-and-trim", mateSurvivesCloseAndTrim, graphs),
		define("pool/closed-graphs-leave-nothing", closedGraphsLeaveNothing, graphs),
		define("pool/replays-leave-nothing", replaysLeaveNothing, graphs),
		define("pool/random-programs", func(t *caseEnv) { randomProgramsWithout(t) }),
	}
}

const mebibyte = 1 << 20

// poolMates returns A(x) = 2(x+1) on four elements and B(x) = 3x−1 on two, each with
// a temporary, captured by two runners.
func poolMates(t *caseEnv, poolOfB *platform.Pool) (a, b runnerStep) {
	a = t.newStep(single(func(s *scope, x *tensor) *tensor { return t.affine(s, 2, t.affine(s, 1, x, 1), 0) }))
	b = t.stepOn(t.newRunner(runner.Config{Pool: poolOfB}),
		single(func(s *scope, x *tensor) *tensor { return t.affine(s, 1, t.affine(s, 3, x, 0), -1) }))
	return a.prime(t.vector(9, 9, 9, 9)), b.prime(t.vector(9, 9))
}

// largeStep is the step x + 1, by way of a temporary of size bytes whose far end it uses.
func (t *caseEnv) largeStep(size int) platform.Step {
	return single(func(s *scope, x *tensor) *tensor {
		end := s.View(s.Empty(platform.Float32, size/4), platform.Slice(0, size/4-x.Len(), size/4))
		return t.affine(s, 1, t.affineInto(s, end, 1, x, 0, x, 0), 1)
	})
}

func (t *caseEnv) capture(step platform.Step, in ...*tensor) *platform.Graph {
	g, err := t.platform.Capture(t.ctx, t.stream, platform.CaptureConfig{Step: step, Inputs: in})
	t.noError(err)
	t.cleanup(g.Close)
	return g
}

func (t *caseEnv) replay(g *platform.Graph, in ...*tensor) *tensor {
	return t.own(g.Replay(t.ctx, t.stream, in, nil))[0]
}

func globalUnlessNamed(t *caseEnv) {
	global := t.platform.GlobalPool()
	dedicated := t.platform.NewPool()
	a, b := poolMates(t, nil)
	held := global.Bytes(t.device)
	t.expect(a.runner.Pool() == global && b.runner.Pool() == global && held > 0,
		"the runners are not in the global pool")

	t.stepOn(t.newRunner(runner.Config{Pool: dedicated}), t.largeStep(8*mebibyte)).call(t.vector(1))
	t.expect(dedicated.Bytes(t.device) >= 8*mebibyte && global.Bytes(t.device) == held,
		"the dedicated pool has %d bytes, and the global one went from %d to %d",
		dedicated.Bytes(t.device), held, global.Bytes(t.device))
}

func graphsTakeTurns(t *caseEnv) {
	a, b := poolMates(t, nil)
	x, y, z := t.vector(1, 2), t.vector(0, 1, 2, 3), t.vector(5, 5)
	x = b.call(x)
	y = a.call(y)
	z = b.call(z)
	t.expectValues(x, 2, 5)
	t.expectValues(y, 2, 4, 6, 8)
	t.expectValues(z, 14, 14)
	t.expectCounts(a.runner, 1, 0, 1)
	t.expectCounts(b.runner, 1, 0, 2)
}

func replaysAreOrderedAcrossStreams(t *caseEnv) {
	second, third := t.newStream(), t.newStream()
	a, b := poolMates(t, nil)
	x, y, z := t.vector(0, 1, 2, 3), t.vector(4, 5, 6, 7), t.vector(1, 2)
	barrier := t.stall(t.stream)
	t.gated(platform.SyncRefuse, func(ctx context.Context) {
		x = t.own(a.try(ctx, t.stream, x))[0]
		y = t.own(a.try(ctx, second, y))[0]
		z = t.own(b.try(ctx, third, z))[0]
	})
	t.expectBlocked(second)
	t.expectBlocked(third)
	barrier.release()
	t.expectValues(x, 2, 4, 6, 8)
	t.expectValues(y, 10, 12, 14, 16)
	t.expectValues(z, 2, 5)
}

func separatePoolsRunSideBySide(t *caseEnv) {
	other := t.newStream()
	a, b := poolMates(t, t.platform.NewPool())
	x, y := t.vector(0, 1, 2, 3), t.vector(1, 2)
	barrier := t.stall(t.stream)
	x = a.call(x)
	t.expectValuesOn(other, b.on(other, y)[0], 2, 5)
	t.expectBlocked(t.stream)
	barrier.release()
	t.expectValues(x, 2, 4, 6, 8)
}

func holdsTheLargest(sizes []int) func(*caseEnv) {
	return func(t *caseEnv) {
		x := t.vector(1, 2)
		all := lo.Map(sizes, func(size, _ int) *platform.Graph { return t.capture(t.largeStep(size*mebibyte), x) })
		const limit = 32*mebibyte*5/4 + 2*mebibyte
		held := t.platform.GlobalPool().Bytes(t.device)
		t.expect(held >= 32*mebibyte && held <= limit, "the pool holds %d bytes", held)
		t.expect(t.memory().InUse <= limit, "%d bytes are in use", t.memory().InUse)
		for _, g := range all {
			x = t.replay(g, x)
		}
		t.expectValues(x, 33, 34)
	}
}

func temporariesAreReused(t *caseEnv) {
	const n = 1 << 12
	x := upload(t, ramp(0, n))
	g := t.capture(single(func(s *scope, x *tensor) *tensor {
		first := t.affine(s, 1, x, 0)
		for range 100 {
			x = t.affine(s, 1, x, 1)
		}
		return t.sum(s, x, t.affine(s, -1, first, 0))
	}), x)
	t.expect(g.Info().PoolBytes <= 4*4*n, "a chain with three live values needs %d bytes", g.Info().PoolBytes)
	t.expectValues(t.replay(g, x), lo.Times(n, func(int) float32 { return 100 })...)
}

func growsUnderReplays(t *caseEnv) {
	a, _ := poolMates(t, nil)
	x := t.vector(1)
	var grown atomic.Bool
	t.parallel(4, func(i int) {
		if i == 0 {
			defer grown.Store(true)
			for size := 3; size <= 24; size += 3 {
				t.expectValues(t.replay(t.capture(t.largeStep(size*mebibyte), x), x), 2)
			}
			return
		}
		s := t.newStream()
		in := upload(t, ramp(float32(i), 4))
		for more := true; more; more = !grown.Load() { // at least once
			out, err := a.try(t.ctx, s, in)
			t.noError(err)
			t.expectValuesOn(s, out[0], lo.Times(4, func(j int) float32 { return 2 * float32(i+j+1) })...)
			t.noError(platform.Free(out...))
		}
	})
}

func mateSurvivesCloseAndTrim(t *caseEnv) {
	x := t.vector(1, 2)
	first := t.capture(t.largeStep(4*mebibyte), x)
	mate := t.capture(t.largeStep(3*mebibyte), x)
	first.Close()
	t.noError(t.device.Trim(t.ctx))
	pattern := ramp(0, mebibyte)
	fillers := []*tensor{upload(t, pattern), upload(t, pattern)}

	t.expectValues(t.replay(mate, x), 2, 3)
	for _, filler := range fillers {
		t.expectValues(filler, pattern...)
	}
	_, err := first.Replay(t.ctx, t.stream, []*tensor{x}, nil)
	t.errorIs(err, platform.ErrClosed)
}

func closedGraphsLeaveNothing(t *caseEnv) {
	in := []*tensor{t.vector(1)}
	w := t.vector(2)
	step := single(func(s *scope, x *tensor) *tensor {
		return t.sum(s, t.product(s, w, x), platform.Const(s, []float32{1}))
	})
	t.leavesNothing(func() {
		for range 1000 {
			g, err := t.platform.Capture(t.ctx, t.stream, platform.CaptureConfig{Step: step, Inputs: in})
			t.noError(err)
			out, err := g.Replay(t.ctx, t.stream, in, nil)
			g.Close()
			t.noError(errors.Join(err, platform.Free(out...)))
		}
	})
	t.expect(t.platform.GlobalPool().Bytes(t.device) == 0, "the pool still holds memory")
}

func replaysLeaveNothing(t *caseEnv) {
	in := [][]*tensor{{t.vector(1)}, {t.vector(2)}}
	g := t.capture(t.affineStep(2, 0), in[0]...)
	t.leavesNothing(func() {
		for i := range 8000 {
			out, err := g.Replay(t.ctx, t.stream, in[i%2], nil)
			t.noError(err)
			if i%999 == 0 {
				t.expectValues(out[0], float32(2+i%2*2))
			}
			t.noError(platform.Free(out...))
		}
	})
}

func randomProgramsWithout(t *caseEnv, passes ...string) {
	hits := 0
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := newProgram(random.IntN, opsKernels.met(t))
		hits += t.compareRuns(p, fmt.Sprint("program ", seed), passes)
	}
	t.expect(hits > 50 || !graphs.met(t), "the programs replayed only %d times", hits)
}
