package conformance

import (
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/pass"
)

// A kernel that starts early waits for only one kernel. The elementwise kernels of ops can all start early, and these
// cases put one behind each kind of node. On a GPU a wrong start is a matter of timing; sim always reports it.
func earlyStartCases() []testCase {
	return []testCase{
		define("pass/early-start-behind-each-kind-of-node", earlyStartBehindEachKindOfNode, graphs, opsKernels),
		define("pass/early-start-behind-two-branches", earlyStartBehindTwoBranches, graphs, opsKernels),
		define("device/early-start-as-declared", earlyStartAsDeclared, graphs, opsKernels),
	}
}

func earlyStartBehindEachKindOfNode(t *caseEnv) {
	const n = 1 << 16
	step := single(func(s *scope, x *tensor) *tensor {
		afterFill := ops.Add(s, x, s.Zeros(platform.Float32, n))

		copied := s.Empty(platform.Float32, n)
		s.Copy(copied, afterFill)
		afterCopy := ops.Add(s, x, copied)

		t.foreignRead(s, afterCopy)
		afterForeign := ops.Add(s, x, afterCopy)

		return ops.Add(s, x, afterForeign)
	})
	x := upload(t, ramp(0, n))
	t.expectSameBits(t.captureWith(without(pass.Copies, pass.Fusion), step, x), step, x)
}

func earlyStartBehindTwoBranches(t *caseEnv) {
	x := t.vector(1)
	ends := t.zeros(3)
	g := t.captureWith(without(pass.Fusion), func(s *scope, _ []*tensor) ([]*tensor, error) {
		for _, end := range ends {
			t.branch(s, end, x)
		}
		return []*tensor{ops.Add(s, ends[0], ends[1])}, nil
	})
	t.expectLanes(g, len(ends))
	t.expectValues(t.replay(g), 2*(1+branchLength))
}

func earlyStartAsDeclared(t *caseEnv) {
	x := t.vector(1)
	step := single(func(s *scope, x *tensor) *tensor { return ops.Add(s, x, ops.Add(s, x, x)) })
	g := t.captureWith(without(pass.Fusion), step, x)

	// Without a compiler, the kernels come from portable code that cannot start early.
	want := 0
	if t.caps.EarlyStart && t.fuses() {
		want = 1
	}
	got := t.spy.earlyStarts()
	t.expect(got == want, "%d of two kernels start early, want %d", got, want)
	t.expectValues(t.replay(g, x), 3)
}
