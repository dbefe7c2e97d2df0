package conformance

import (
	"math/rand/v2"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A runtime may spread a graph's branches over streams of its own, and lose an edge between them. The first three
// cases each stall one kind of edge, so that its loss shows without any luck in timing. Their steps have no inputs or
// outputs, since the nodes that copy those would join the branches up.
func branchCases() []testCase {
	return []testCase{
		define("pass/every-root-waits-for-the-stream", everyRootWaitsForTheStream, graphs, async, mapped),
		define("pass/every-child-waits-for-its-parent", everyChildWaitsForItsParent, graphs, async, mapped),
		define("pass/stream-waits-for-every-branch", streamWaitsForEveryBranch, graphs, async, mapped),
		define("pass/random-branches", func(t *caseEnv) { randomBranches(t, 25) }, graphs),
		define("device/lanes-as-declared", lanesAsDeclared, graphs),
	}
}

const (
	// branchLength is enough nodes for the planner to give a branch its own lane.
	branchLength = 24
	// Streams may share a hardware queue, which orders them by accident. So each stall is tried on several.
	streamsToTry = 4
)

// expectLanes expects a graph of that many independent branches to use as many lanes as the device allows.
func (t *caseEnv) expectLanes(g *platform.Graph, branches int) {
	want := branches
	if t.caps.MaxLanes > 0 {
		want = min(want, t.caps.MaxLanes)
	}
	t.expect(g.Info().Lanes == want, "the graph has %d lanes, want %d", g.Info().Lanes, want)
}

// branch sets out to from + branchLength, by a chain of that many nodes.
func (t *caseEnv) branch(s *scope, out, from *tensor) {
	t.affineInto(s, out, 1, from, 0, from, 1)
	for range branchLength - 1 {
		t.addInPlace(s, out, 1)
	}
}

func (t *caseEnv) zeros(n int) []*tensor {
	return lo.Times(n, func(int) *tensor { return t.vector(0) })
}

// captureClosure captures a step that uses only the tensors that it closes over.
func (t *caseEnv) captureClosure(step func(*scope)) *platform.Graph {
	return t.captureWith(without(), func(s *scope, _ []*tensor) ([]*tensor, error) {
		step(s)
		return nil, nil
	})
}

// replaysBehindAStall queues the graph behind a stall and an addition of 100 to x. Each of ends must then be the new x
// plus offset. A branch that starts early reads the old one.
func (t *caseEnv) replaysBehindAStall(g *platform.Graph, x *tensor, ends []*tensor, offset float32) {
	for _, round := range ramp(1, streamsToTry) {
		on := t.newStream()
		b := t.stall(on)
		t.noError(t.do(on, func(s *scope) { t.addInPlace(s, x, 100) }))
		t.own(g.Replay(t.ctx, on, nil, nil))
		t.expectBlocked(on)
		b.release()
		for i, end := range ends {
			got := read[float32](t, on, end)[0]
			want := 100*round + offset
			t.expect(got == want, "branch %d ran too early: it gave %v, want %v", i, got, want)
		}
	}
}

func everyRootWaitsForTheStream(t *caseEnv) {
	x := t.vector(0)
	ends := t.zeros(2)
	g := t.captureClosure(func(s *scope) {
		for _, end := range ends {
			t.branch(s, end, x)
		}
	})
	t.expectLanes(g, len(ends))
	t.replaysBehindAStall(g, x, ends, branchLength)
}

// Half of the eight children have a second parent. A runtime that lets a later child rely on an earlier one's wait
// then has no such wait to rely on.
func everyChildWaitsForItsParent(t *caseEnv) {
	x := t.vector(0)
	parent := t.vector(0)
	secondParent := t.vector(0)
	ends := t.zeros(8)
	g := t.captureClosure(func(s *scope) {
		t.affineInto(s, parent, 1, x, 0, x, 1)
		t.addInPlace(s, secondParent, 0)
		for i, end := range ends {
			t.affineInto(s, end, 1, parent, 0, lo.Ternary(i < len(ends)/2, secondParent, parent), 0)
		}
		for _, end := range ends {
			t.branch(s, end, end)
		}
	})
	t.expectLanes(g, len(ends))
	t.replaysBehindAStall(g, x, ends, 1+branchLength)
}

// The runtime chooses which branch stays on the launch stream, so the stall takes each place in turn.
func streamWaitsForEveryBranch(t *caseEnv) {
	// A kernel that declares no write would join the lanes.
	stall := *t.kernels.stall
	stall.Params = []kernel.Param{kernel.InOut("flag", kernel.Int32)}

	x := t.vector(0)
	ends := t.zeros(2)
	for place := range len(ends) + 1 {
		for range streamsToTry {
			b := t.newBarrier()
			g := t.captureClosure(func(s *scope) {
				for _, end := range ends[:place] {
					t.branch(s, end, x)
				}
				s.Launch(&stall, oneThread, b.flag)
				for _, end := range ends[place:] {
					t.branch(s, end, x)
				}
			})
			t.expectLanes(g, len(ends)+1)

			on := t.newStream()
			t.own(g.Replay(t.ctx, on, nil, nil))
			t.expectBlocked(on)
			b.release()
			for _, end := range ends {
				t.expectValuesOn(on, end, branchLength)
			}
			on.Close()
		}
	}
}

func lanesAsDeclared(t *caseEnv) {
	x := t.vector(0)
	ends := t.zeros(6)
	g := t.captureClosure(func(s *scope) {
		for _, end := range ends {
			t.branch(s, end, x)
		}
	})
	t.expectLanes(g, len(ends))
	t.expect(t.spy.leaves() <= g.Info().Lanes, "%d lanes end in %d nodes", g.Info().Lanes, t.spy.leaves())
}

// A dag is a random step. Value 0 is its input, and node i makes value i+1 from two earlier ones.
type dag [][2]int

func randomDAG(seed uint64) dag {
	random := rand.New(rand.NewPCG(seed, 0))
	d := make(dag, 8+random.IntN(24))
	for i := 1; i < len(d); i++ {
		first := int(seed % 2) // 1 keeps later nodes off the input, so that the graph has one root
		earlier := func() int { return first + random.IntN(i+1-first) }
		from := lo.Ternary(random.IntN(4) == 0, first, earlier())
		d[i] = [2]int{from, lo.Ternary(random.IntN(3) == 0, earlier(), from)}
	}
	return d
}

// evaluate returns the values that no node reads.
func evaluate[T *tensor | float32](d dag, input T, node func(x, y T, constant float32) T) []T {
	values := []T{input}
	used := map[int]bool{}
	for i, from := range d {
		values = append(values, node(values[from[0]], values[from[1]], float32(i+1)))
		used[from[0]] = true
		used[from[1]] = true
	}
	return lo.Filter(values, func(_ T, i int) bool { return !used[i] })
}

// randomBranches feeds each replay's last output to the next, with no sync between them. Halving is exact, so the
// results are the same however a compiler contracts the arithmetic.
func randomBranches(t *caseEnv, steps int) {
	for seed := range uint64(steps) {
		t.scoped(func() {
			d := randomDAG(seed)
			x := t.vector(1)
			value := float32(1)
			g := t.capture(func(s *scope, in []*tensor) ([]*tensor, error) {
				return evaluate(d, in[0], func(x, y *tensor, constant float32) *tensor {
					return t.affineInto(s, s.Empty(platform.Float32, 1), 0.5, x, 0.5, y, constant)
				}), nil
			}, x)

			var outputs []*tensor
			var want []float32
			for range 4 {
				outputs = append(outputs, t.own(g.Replay(t.ctx, t.stream, []*tensor{x}, nil))...)
				ends := evaluate(d, value, func(x, y, constant float32) float32 { return x/2 + y/2 + constant })
				want = append(want, ends...)
				x = lo.LastOrEmpty(outputs)
				value = lo.LastOrEmpty(want)
			}
			for i, y := range outputs {
				got := read[float32](t, t.stream, y)[0]
				t.expect(got == want[i], "step %d, in %d lanes, gave %v, want %v", seed, g.Info().Lanes, got, want[i])
			}
		})
	}
}
