package conformance

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
)

// A program is a random series of calls to random steps. Its tensors are all square,
// and are views into a few roots, so they alias each other in every way: as inputs,
// as weights, and as the outputs of earlier calls.
type program struct {
	side    int
	views   []rootView
	steps   []randomStep
	calls   []randomCall
	withOps bool
	policies
}

// policies are the runner's, which must make no difference to any result.
type policies struct {
	// slots, if set, is how many graphs compete for a place.
	slots int
	// prepare captures the calls and freezes the runner first.
	prepare bool
	// invalidate is the call before which the runner is invalidated, if there is such a call.
	invalidate int
	// concurrency and recordFirst are as in [runner.Config].
	concurrency int
	recordFirst bool
}

const (
	roots   = 3
	streams = 3
	rounds  = 3
)

type rootView struct {
	root, offset int
	padded       bool // its rows have a gap between them
}

// Wherever a field picks a tensor, it does so modulo the number at hand.
type randomStep struct {
	inputs       int
	weights      []int
	instructions []instruction
	outputs      []int
}

type instruction struct{ kind, x, y, factor int }

type randomCall struct {
	step, stream int
	inputs       []int
	// eager bypasses the runner, and replace puts the first output in a view's place.
	eager   bool
	replace int
	// rows and columns, if set, cut the first input to that many, for buckets to pad again.
	rows, columns int
	// refill says how the first input gets new values just before the call, if it does.
	refill int
}

// The ways to refill an input. Any other number leaves it as it is.
const (
	refillByUpload = iota + 1
	refillFromPinned
)

// The kinds of instruction. One that does not suit its operands mixes them into a new tensor instead.
const (
	transposeViewKind = iota
	broadcastViewKind
	updateInPlaceKind
	updateRowKind
	copyIntoKind
	zerosOrCopyKind
	stridedCopyKind
	tanhOfProductKind
	sigmoidOfDifferenceKind
	copyToTemporaryKind
	scaleAddKind
	scaleAddAgainKind // makes that kind twice as likely
	mixInBreakKind
	scopedKind
	instructionKinds
)

// newProgram draws a program. choose(n) gives a number below n.
func newProgram(choose func(n int) int, withOps bool) program {
	some := func(least, most int) int { return least + choose(most-least+1) }
	picks := func(n int) []int { return lo.Times(n, func(int) int { return choose(16) }) }
	p := program{side: some(1, 9), withOps: withOps}
	p.views = lo.Times(some(2, 6), func(int) rootView {
		return rootView{choose(roots), choose(p.side * p.side), choose(3) == 0}
	})
	p.steps = lo.Times(some(1, 3), func(int) randomStep {
		return randomStep{
			inputs: some(1, 3), weights: picks(some(0, 2)), outputs: picks(some(0, 3)),
			instructions: lo.Times(some(0, 12), func(int) instruction {
				return instruction{choose(instructionKinds), choose(16), choose(16), choose(8)}
			}),
		}
	})
	p.calls = lo.Times(some(1, 6), func(int) randomCall {
		return randomCall{
			step:    choose(len(p.steps)),
			stream:  choose(streams),
			inputs:  picks(3),
			eager:   choose(5) == 0,
			replace: choose(16),
			rows:    max(choose(4*p.side)-3*p.side+1, 0),
			columns: max(choose(6*p.side)-5*p.side+1, 0),
			refill:  choose(10),
		}
	})
	p.policies = policies{slots: max(choose(6)-3, 0), prepare: choose(4) == 0, invalidate: choose(40)}
	p.concurrency = choose(4)
	p.recordFirst = choose(3) == 0
	return p
}

func pick(from []*tensor, i int) *tensor { return from[len(from)-1-i%len(from)] }

func (p program) step(t *caseEnv, r randomStep, weights []*tensor) platform.Step {
	return func(s *scope, in []*tensor) ([]*tensor, error) {
		values := append(lo.Map(r.weights, func(w, _ int) *tensor { return pick(weights, w) }), in...)
		for _, i := range r.instructions {
			values = append(values, p.apply(t, s, i, pick(values, i.x), pick(values, i.y)))
		}
		return lo.Map(r.outputs, func(o, _ int) *tensor { return pick(values, o) }), nil
	}
}

// apply carries an instruction out. No launch writes what another of its threads
// reads, so the result is the same on every run.
func (p program) apply(t *caseEnv, s *scope, i instruction, x, y *tensor) *tensor {
	a := float32(i.factor-3) / 8
	mix := func() *tensor { return t.affineInto(s, s.Empty(platform.Float32, p.side, p.side), a, x, 0.5, y, a) }
	writable := !x.Layout().Repeats()
	switch {
	case i.kind == transposeViewKind:
		return s.View(x, platform.Transpose(0, 1))
	case i.kind == broadcastViewKind:
		return s.View(x, platform.Index(i.factor%2, i.y%p.side), platform.Broadcast(p.side, p.side))
	case i.kind == updateInPlaceKind && writable:
		return t.affineInto(s, x, a, x, 0.5, x, 0.25)
	case i.kind == updateRowKind && writable:
		row := platform.Index(0, i.factor%p.side)
		from := s.View(mix(), row)
		t.affineInto(s, s.View(x, row), 1, from, 0, from, 0)
		return x
	case i.kind == copyIntoKind && writable && x.Layout().Contiguous():
		s.Copy(x, mix())
		return x
	case i.kind == zerosOrCopyKind:
		out := s.Zeros(platform.Float32, p.side, p.side)
		if x.Layout().Contiguous() && i.factor > 1 {
			s.Copy(out, x)
		}
		return out
	case i.kind == copyToTemporaryKind && x.Layout().Contiguous():
		out := s.Empty(platform.Float32, p.side, p.side)
		s.Copy(out, x)
		return out
	case i.kind == stridedCopyKind && p.withOps && writable:
		ops.Copy(s, x, y)
		return x
	case i.kind == tanhOfProductKind && p.withOps:
		return ops.Tanh(s, ops.Mul(s, x, y))
	case i.kind == sigmoidOfDifferenceKind && p.withOps:
		return ops.Sigmoid(s, ops.Sub(s, x, y))
	case i.kind == mixInBreakKind:
		out := s.Empty(platform.Float32, p.side, p.side)
		s.Break("mix", func(s *scope, in []*tensor) error {
			t.affineInto(s, in[0], a, in[1], 0.5, in[2], a)
			if writable && i.factor%2 == 0 {
				t.addInPlace(s, in[1], 0.25)
			}
			return nil
		}, out, x, y)
		return out
	case i.kind == scopedKind:
		return platform.Scoped(s, func(s *scope) *tensor {
			inner := instruction{kind: i.y % scopedKind, x: i.x, y: i.y, factor: i.factor}
			return p.apply(t, s, inner, t.affine(s, a, x, 0), y)
		})
	case (i.kind == scaleAddKind || i.kind == scaleAddAgainKind) && p.withOps:
		return ops.ScaleAdd(s, a, x, ops.Tanh(s, y))
	default:
		return mix()
	}
}

// run runs the program with no sync until its end, and returns the bits of every tensor.
func (p program) run(t *caseEnv, r *runner.Runner) [][]uint32 {
	n := p.side * p.side
	var all, weights []*tensor
	for root := range roots {
		values := lo.Times(3*n, func(i int) float32 { return float32(math.Sin(float64(100*root + i))) })
		all = append(all, upload(t, values))
	}
	for _, v := range p.views {
		width := p.side + lo.Ternary(v.padded, 1, 0)
		elements := platform.Slice(0, v.offset, v.offset+p.side*width)
		square := t.view(all[v.root], elements, platform.Reshape(p.side, width), platform.Slice(1, 0, p.side))
		weights = append(weights, square)
	}
	on := lo.Times(streams, func(int) *platform.Stream { return t.newStream() })

	current := slices.Clone(weights)
	request := func(c randomCall) runner.Call {
		step := p.steps[c.step]
		call := runner.Call{Op: fmt.Sprint(c.step), Func: p.step(t, step, weights)}
		call.Inputs = lo.Map(c.inputs[:step.inputs], func(i, _ int) *tensor { return pick(current, i) })
		if c.rows+c.columns > 0 && p.withOps && !c.eager {
			p.putInBuckets(t, &call, c)
			all = append(all, call.Inputs[0])
		}
		return call
	}
	if p.prepare && p.slots == 0 {
		calls := lo.Map(p.calls, func(c randomCall, _ int) runner.Call { return request(c) })
		t.noError(r.Prepare(t.ctx, t.stream, runner.Preparation{Calls: calls}))
		r.Freeze()
	}
	for round := range rounds {
		for i, c := range p.calls {
			if round*len(p.calls)+i == p.invalidate {
				r.Invalidate()
			}
			var out []*tensor
			call := request(c)
			s := on[(c.stream+round/2)%streams]
			p.refill(t, s, call.Inputs[0], c.refill, float32(round+i)/16)
			if c.eager {
				out = t.own(s.Run(t.ctx, call.Func, call.Inputs...))
			} else {
				out = t.own(r.Run(t.ctx, s, call))
			}
			all = append(all, out...)
			if len(out) > 0 && c.replace < len(current) {
				current[c.replace] = out[0]
			}
		}
	}
	return lo.Map(all, func(x *tensor, _ int) []uint32 {
		return lo.Map(read[float32](t, t.stream, x), func(v float32, _ int) uint32 { return math.Float32bits(v) })
	})
}

// putInBuckets cuts the call's first input down, and has buckets pad it again.
func (p program) putInBuckets(t *caseEnv, call *runner.Call, c randomCall) {
	rows := platform.Slice(0, 0, cmp.Or(c.rows, p.side))
	columns := platform.Slice(1, 0, cmp.Or(c.columns, p.side))
	// A padded input that the step writes must overlap nothing, so it is a copy.
	clone := func(s *scope, x *tensor) *tensor { return t.affine(s, 1, x, 0) }
	call.Inputs[0] = t.eagerly(t.stream, clone, t.view(call.Inputs[0], rows, columns))
	call.Buckets = joinAxes(alongDim(0, 0.5, []int{p.side}, 0))
	if c.columns > 0 {
		call.Buckets.Others = []runner.Buckets{alongDim(1, -0.25, []int{p.side}, 0)}
	}
}

// refill gives x new values with no sync, in the way that how says.
func (p program) refill(t *caseEnv, s *platform.Stream, x *tensor, how int, from float32) {
	values := lo.Map(ramp(from, x.Len()), func(v float32, _ int) float32 { return v / 64 })
	switch {
	case x.Layout().Repeats():
	case how == refillByUpload:
		t.noError(platform.StartUpload(t.ctx, s, x, values))
	case how == refillFromPinned && x.Layout().Contiguous():
		pinned := t.pinned(platform.Float32, x.Shape()...)
		t.noError(platform.AccessPinned(pinned, kernel.Write, func(data []float32) error {
			copy(data, values)
			return nil
		}))
		t.noError(t.do(s, func(s *scope) { s.Copy(x, pinned) }))
	}
}

// compareRuns expects the same bytes eagerly and replayed, and returns the hits.
func (t *caseEnv) compareRuns(p program, name string, disabled []string) (hits int) {
	t.scoped(func() {
		r := t.newRunner(runner.Config{
			Passes:       without(disabled...),
			RecheckEvery: 2,
			MaxGraphs:    p.slots,
			Evict:        true,
			Concurrency:  p.concurrency,
			RecordFirst:  p.recordFirst,
		})
		want := p.run(t, t.newRunner(runner.Config{Capture: platform.Off}))
		got := p.run(t, r)
		for i := range want {
			t.expect(slices.Equal(got[i], want[i]),
				"%s: tensor %d is %x replayed, and %x eagerly; the program is %+v", name, i, got[i], want[i], p)
		}
		hits = r.Stats().Hits
	})
	return hits
}
