package conformance

import (
	"time"

	"github.com/reprise/reprise/collective"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// Most cases have a group of one, which any single device can form.
func collectiveCases() []testCase {
	return []testCase{
		define("device/collectives-as-declared", collectivesAsDeclared),
		define("collective/one-rank-keeps-its-values", oneRankKeepsItsValues, collectives),
		define("collective/keeps-program-order", collectivesKeepProgramOrder, collectives, graphs, async, mapped),
		define("collective/runners-must-keep-in-step", runnersMustKeepInStep, collectives, graphs),
		define("collective/closes-its-graphs", communicatorClosesItsGraphs, collectives, graphs),
		define("collective/missing-peer-is-an-error", missingPeerIsAnError, collectives),
		define("collective/two-devices", twoDevicesExchange, collectives, twoDevices),
	}
}

var collectives = requirement{"a library of collectives", func(t *caseEnv) bool {
	return t.caps.Collectives != nil && t.installed(func() error {
		_, err := t.caps.Collectives.NewID()
		return err
	})
}}

func (t *caseEnv) join(s *platform.Stream, cfg collective.Config) *collective.Communicator {
	c, err := collective.Join(t.ctx, s, cfg)
	t.noError(err)
	t.closeLater(c.Close)
	return c
}

// singleRank returns a group of one, and a step that has one of its collectives and gives x + 1.
func (t *caseEnv) singleRank() (*collective.Communicator, platform.Step) {
	c := t.join(t.stream, collective.Config{Size: 1})
	return c, single(func(s *scope, x *tensor) *tensor { return t.affine(s, 1, c.AllReduce(s, x, collective.Sum), 1) })
}

func (t *caseEnv) dedicated(step platform.Step) runnerStep {
	return t.stepOn(t.newRunner(runner.Config{Pool: t.platform.NewPool()}), step)
}

func collectivesAsDeclared(t *caseEnv) {
	if collectives.met(t) {
		_, step := t.singleRank()
		t.expectValues(t.own(t.stream.Run(t.ctx, step, t.vector(1)))[0], 2)
		return
	}
	_, err := collective.Join(t.ctx, t.stream, collective.Config{Size: 1})
	t.errorIs(err, platform.ErrUnsupported)
}

func oneRankKeepsItsValues(t *caseEnv) {
	c, _ := t.singleRank()
	f := t.dedicated(single(func(s *scope, x *tensor) *tensor {
		return c.AllGather(s, c.Broadcast(s, c.AllReduce(s, x, collective.Max), 0))
	}))
	for _, dtype := range allTypes {
		for seed := range uint64(2) {
			a := drawFor(dtype, seed, 3, 5)
			t.expectNear(f.call(t.place(a, dtype, dense).tensor), dtype, array{[]int{1, 3, 5}, a.values}, 0)
		}
	}
	t.expectCounts(f.runner, len(allTypes), 0, len(allTypes))
}

func collectivesKeepProgramOrder(t *caseEnv) {
	_, step := t.singleRank()
	second, third := t.newStream(), t.newStream()
	x, y, z := t.vector(1), t.vector(2), t.vector(3)
	f := t.dedicated(step).prime(x)
	barrier := t.stall(t.stream)
	x = t.own(t.stream.Run(t.ctx, step, x))[0]
	y = f.on(second, y)[0]
	z = t.own(third.Run(t.ctx, step, z))[0]
	t.expectBlocked(second)
	t.expectBlocked(third)
	barrier.release()
	t.expectValues(x, 2)
	t.expectValues(y, 3)
	t.expectValues(z, 4)
}

func runnersMustKeepInStep(t *caseEnv) {
	_, step := t.singleRank()
	x := t.vector(1)
	pool := t.platform.NewPool()
	full := t.stepOn(t.newRunner(runner.Config{Pool: pool, MaxGraphs: 1}), step).prime(t.vector(1, 2))
	frozen := t.dedicated(step)
	frozen.runner.Freeze()
	for remedy, f := range map[string]runnerStep{
		"NewPool":         t.newStep(step),
		"Evict":           t.stepOn(t.newRunner(runner.Config{Pool: pool, Evict: true}), step),
		"FallBackToEager": t.stepOn(t.newRunner(runner.Config{Pool: pool, FallBackToEager: true}), step),
		"MaxGraphs":       full,
		"Prepare":         frozen,
	} {
		calls := t.spy.during(func() { t.errorIs(f.callError(x), platform.ErrInvalid, remedy, "case_collective.go") })
		t.expect(calls[intercept.Submit] == 0, "work was enqueued before the refusal that names %s", remedy)
	}
	_, err := t.platform.Capture(t.ctx, t.stream, platform.CaptureConfig{Step: step, Inputs: []*tensor{x}})
	t.errorIs(err, platform.ErrInvalid, "NewPool")
}

func communicatorClosesItsGraphs(t *caseEnv) {
	c, step := t.singleRank()
	x := t.vector(1)
	f := t.dedicated(step).prime(x)
	mate := f.sibling("mate", t.largeStep(8*mebibyte)).prime(x) // the pool grows, and is lowered again
	y := f.call(x)
	t.noError(c.Close(t.ctx))
	t.expect(t.spy.live()["graph"] == 1, "%d graphs are left, want only the pool-mate", t.spy.live()["graph"])
	t.expectValues(y, 2)
	t.expectValues(mate.call(x), 2)
	t.errorIs(f.callError(x), platform.ErrClosed)
	_, err := t.stream.Run(t.ctx, step, x)
	t.errorIs(err, platform.ErrClosed)
}

func missingPeerIsAnError(t *caseEnv) {
	id, err := collective.NewID(t.stream)
	t.noError(err)
	_, err = collective.Join(t.ctx, t.stream, collective.Config{Size: 2, ID: id, Timeout: 200 * time.Millisecond})
	t.errorIs(err, collective.ErrPeer, "rank 0 of 2")
	t.noError(t.device.Health())
}

func twoDevicesExchange(t *caseEnv) {
	id, err := collective.NewID(t.stream)
	t.noError(err)
	streams := []*platform.Stream{t.stream, t.otherDevice()}
	t.parallel(2, func(rank int) {
		s := streams[rank]
		c := t.join(s, collective.Config{Rank: rank, Size: 2, ID: id})
		f := t.dedicated(func(s *scope, in []*tensor) ([]*tensor, error) {
			sum := c.AllReduce(s, in[0], collective.Sum)
			gathered := c.AllGather(s, in[0])
			fromRankOne := c.Broadcast(s, in[0], 1)
			return []*tensor{sum, gathered, fromRankOne}, nil
		})
		for _, v := range ramp(0, 3) {
			out := f.on(s, t.ownOne(platform.FromSlice(t.ctx, s, ramp(v+float32(10*rank), 2))))
			t.expectValuesOn(s, out[0], 2*v+10, 2*v+12)
			t.expectValuesOn(s, out[1], v, v+1, v+10, v+11)
			t.expectValuesOn(s, out[2], v+10, v+11)
		}
		t.expectCounts(f.runner, 1, 0, 2)
	})
}
