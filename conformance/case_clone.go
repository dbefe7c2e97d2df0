package conformance

import (
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform"
)

func cloneChecks() []check {
	return []check{
		{name: "clone/outputs-outlive-replays", run: outputsOutliveReplays},
		{name: "clone/replay-is-one-launch", run: replayIsOneLaunch, needs: []need{graphs}},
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
