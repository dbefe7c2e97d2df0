package conformance

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/pass"
)

func fusionOfRandomExpressions(t *caseEnv) {
	// Go bodies need no compiling, so there is time for many more.
	for seed := range lo.Ternary[uint64](t.caps.GoBodies, 150, 5) {
		t.scoped(func() { t.expectExpressionFuses(seed, 6, 4, 12) })
	}
}

// These are large enough for vector loads, and for rows that span warps.
func fusionOfLargeRandomExpressions(t *caseEnv) {
	for seed := range uint64(3) {
		t.scoped(func() { t.expectExpressionFuses(1000+seed, 4, 24, 768) })
	}
}

// expectExpressionFuses expects a random step to give the same bits fused and unfused, in what it returns and in
// its inputs, which it may write.
func (t *caseEnv) expectExpressionFuses(seed uint64, shape ...int) {
	step := randomExpression(seed)
	run := func(cfg pass.Config) []*tensor {
		dtype := floatTypes[seed%3]
		in := []*tensor{t.inexact(seed, dtype, shape...), t.inexact(seed+1, dtype, shape...)}
		return slices.Concat(t.own(t.captureWith(cfg, step, in...).Replay(t.ctx, t.stream, in, nil)), in)
	}
	unfused := run(without(pass.Fusion))
	for i, fused := range run(without()) {
		t.expectSameValues(fmt.Sprintf("seed %d, result %d", seed, i), fused, unfused[i])
	}
}

func randomExpression(seed uint64) platform.Step {
	return func(s *scope, in []*tensor) ([]*tensor, error) {
		random := rand.New(rand.NewPCG(seed, 0))
		e := &expression{s: s, random: random, values: slices.Clone(in), largest: 2 * in[0].Len()}
		return e.grow(24), nil
	}
}

// An expression is a random step that is being made up as it runs. All its values have one float type.
type expression struct {
	s      *scope
	random *rand.Rand
	values []*tensor
	// largest bounds the elements of a value.
	largest int
}

// grow adds some operations, and returns a few of the values.
func (e *expression) grow(operations int) []*tensor {
	makers := []func(*tensor) *tensor{
		e.unary, e.unary, e.binary, e.binary, e.binary, e.view, e.view, e.view, e.reduced, e.reduced,
		e.normalized, e.moved, e.multiplied, e.overwritten,
	}
	for range operations {
		v := oneOf(e, makers...)(e.recent())
		if v.Len() <= e.largest && v.Layout().Rank() > 0 && v.Layout().Rank() < 6 {
			e.values = append(e.values, v)
		}
	}
	return []*tensor{lo.LastOrEmpty(e.values), e.recent(), oneOf(e, e.values...)}
}

func oneOf[T any](e *expression, choices ...T) T { return choices[e.random.IntN(len(choices))] }

// recent favours the latest values, so that chains form.
func (e *expression) recent() *tensor {
	back := min(int(e.random.ExpFloat64()*1.5), len(e.values)-1)
	return e.values[len(e.values)-1-back]
}

func (e *expression) dimOf(x *tensor) int { return e.random.IntN(x.Layout().Rank()) }

// fitting returns a value that broadcasts to the shape of x.
func (e *expression) fitting(x *tensor) *tensor {
	fits := lo.Filter(e.values, func(v *tensor, _ int) bool {
		_, err := v.Layout().Broadcast(x.Shape()...)
		return err == nil
	})
	return oneOf(e, append(fits, x)...)
}

func (e *expression) unary(x *tensor) *tensor {
	scaled := func(s *scope, x *tensor) *tensor { return ops.MulScalar(s, x, 0.7) }
	recast := func(s *scope, x *tensor) *tensor {
		return ops.Cast(s, ops.Cast(s, x, oneOf(e, floatTypes...)), x.DType())
	}
	return oneOf(e, ops.Tanh, ops.Sigmoid, ops.ReLU, ops.Cos, ops.Neg, scaled, recast)(e.s, x)
}

func (e *expression) binary(x *tensor) *tensor {
	other := e.fitting(x)
	if e.random.IntN(8) == 0 {
		other = ops.Full(e.s, x.DType(), 0.3)
	}
	chosen := func(s *scope, x, y *tensor) *tensor {
		return ops.Where(s, ops.Cast(s, ops.ReLU(s, x), platform.Bool), x, y)
	}
	return oneOf(e, ops.Add, ops.Sub, ops.Mul, ops.Maximum, chosen)(e.s, x, other)
}

func (e *expression) view(x *tensor) *tensor {
	d := e.dimOf(x)
	n := x.Dim(d)
	switch e.random.IntN(7) {
	case 0:
		return e.s.View(x, platform.Transpose(d, e.dimOf(x)))
	case 1:
		from := e.random.IntN(n)
		return e.s.View(x, platform.Slice(d, from, from+max((n-from)/2, 1)))
	case 2:
		return e.s.View(x, platform.Every(d, 2))
	case 3:
		return e.s.View(x, platform.Broadcast(append([]int{2}, x.Shape()...)...))
	case 4:
		return ops.Reshape(e.s, x, n, -1)
	case 5:
		factor := oneOf(e, lo.Filter([]int{1, 2, 3, 4}, func(f, _ int) bool { return n%f == 0 })...)
		return ops.Reshape(e.s, x, slices.Replace(x.Shape(), d, d+1, factor, n/factor)...)
	default:
		return ops.Cast(e.s, x, x.DType())
	}
}

func (e *expression) reduced(x *tensor) *tensor {
	dims := []int{oneOf(e, e.dimOf(x), x.Layout().Rank()-1)}
	if e.random.IntN(3) == 0 {
		dims = lo.Uniq(append(dims, e.dimOf(x)))
	}
	kept := x.Shape()
	for _, d := range dims {
		kept[d] = 1
	}
	result := oneOf(e, ops.ReduceSum, ops.ReduceMean, ops.ReduceMax)(e.s, x, dims...)
	result = e.s.View(result, platform.Reshape(kept...))
	if e.random.IntN(2) == 0 {
		return ops.Sub(e.s, x, result)
	}
	return result
}

func (e *expression) normalized(x *tensor) *tensor {
	if e.random.IntN(2) == 0 {
		return ops.Softmax(e.s, x, e.dimOf(x))
	}
	return ops.LayerNorm(e.s, x, e.dimOf(x), ops.NormConfig{Weight: e.fitting(x)})
}

func (e *expression) moved(x *tensor) *tensor {
	switch e.random.IntN(3) {
	case 0:
		return ops.Flip(e.s, x, e.dimOf(x))
	case 1:
		return ops.Concat(e.s, e.dimOf(x), x, e.s.View(e.fitting(x), platform.Broadcast(x.Shape()...)))
	default:
		mode := oneOf(e, ops.PadConstant, ops.PadEdge)
		return ops.Pad(e.s, x, ops.PadConfig{Before: []int{1}, After: []int{3}, Mode: mode})
	}
}

func (e *expression) multiplied(x *tensor) *tensor {
	if x.Layout().Rank() < 2 || x.Dim(-2) > 32 {
		return x
	}
	if x.Layout().Rank() > 2 && x.Dim(-1) <= 32 && e.random.IntN(2) == 0 {
		return ops.Attention(e.s, x, x, x, ops.AttentionConfig{})
	}
	return ops.MatMul(e.s, ops.Tanh(e.s, x), e.s.View(x, platform.Transpose(-1, -2)))
}

// overwritten writes to a value in place, which every view of it must then show.
func (e *expression) overwritten(x *tensor) *tensor {
	if !x.Layout().Repeats() {
		ops.Copy(e.s, x, e.unary(e.fitting(x)))
	}
	return x
}
