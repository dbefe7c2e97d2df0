package ops

import (
	"cmp"
	"math"
	"slices"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// AttentionConfig says which keys a query sees, and how. With the zero value it sees them all.
type AttentionConfig struct {
	// Mask is broadcast to … × heads × queries × keys. If it has bools, a query sees the keys for which it is true. If
	// it has floats, of any type, they are added to the scores.
	Mask *platform.Tensor
	// Causal lets query i see only the keys up to i + Past, where Past is how many keys come before the first query.
	Causal bool
	Past   int
	// Scale multiplies the dot products. Zero means 1 ÷ √depth.
	Scale float64
}

// Attention returns Softmax(q × kᵀ × scale + mask) × v. A query that sees no key gives zeros.
//
// q is … × heads × queries × depth, k is … × groups × keys × depth, v is … × groups × keys × width, and the result is
// … × heads × queries × width. The number of groups divides that of heads, and adjacent heads share a group. The
// leading dimensions of k and v are broadcast to those of q.
//
// One kernel does it all and stores no scores, if depth and width are at most 256 for f16 and bf16, or 240 for f32. On
// a GPU the weights are rounded to the operands' type before they multiply v.
func Attention(s *platform.Scope, q, k, v *platform.Tensor, cfg AttentionConfig) *platform.Tensor {
	o := begin(s, "Attention")
	a := attention{q, k, v, cfg}
	a.check(o)
	if o.refused {
		return nil
	}
	out := o.empty(q.DType(), with(q.Shape(), rankOf(q)-1, v.Dim(-1))...)
	if codegen.AttentionFits(q.DType(), q.Dim(-1), v.Dim(-1)) {
		o.launch(out, a.write)
	} else if out.Len() > 0 {
		a.inSteps(o, out)
	}
	return out
}

type attention struct {
	q, k, v *platform.Tensor
	AttentionConfig
}

func (a attention) check(o *operation) {
	q, k, v := a.q, a.k, a.v
	o.take("q", q, floats)
	o.takeLike("k", k, q)
	o.takeLike("v", v, q)
	rank := rankOf(q)
	if rank < 3 || rankOf(k) != rank || rankOf(v) != rank {
		o.refuse("%v, %v and %v must each be … × heads × length × depth", q, k, v)
		return
	}
	leading, ok := broadcastShapes(k.Shape()[:rank-3], q.Shape()[:rank-3])
	switch {
	case !ok || !slices.Equal(leading, q.Shape()[:rank-3]) || q.Dim(-1) != k.Dim(-1):
		o.refuse("the queries %v and the keys %v differ in depth or in their leading dimensions", q, k)
	case !slices.Equal(k.Shape()[:rank-1], v.Shape()[:rank-1]):
		o.refuse("the keys %v and the values %v differ in more than their last dimension", k, v)
	case q.Dim(-3) != 0 && (k.Dim(-3) == 0 || q.Dim(-3)%k.Dim(-3) != 0):
		o.refuse("the heads of %v are not a multiple of those of %v", q, k)
	case a.Past < 0 || a.Past > k.Dim(-2):
		o.refuse("%d of the keys %v cannot be in the past", a.Past, k)
	}
	if a.Mask == nil {
		return
	}
	o.take("the mask", a.Mask, typeClass{floats.types | bools.types, "bool or floats"})
	if !broadcastsTo(a.Mask, a.scoresShape()) {
		o.refuse("the mask %v does not broadcast to %v, the scores of %v and %v", a.Mask, a.scoresShape(), q, k)
	}
}

func (a attention) scoresShape() []int { return with(a.q.Shape(), rankOf(a.q)-1, a.k.Dim(-2)) }

// A head has the indices of one head's matrices: those of its queries, and those of the keys and values of its group.
type head struct{ own, shared []index }

func (a attention) heads(p *program) head {
	leading := p.Loops(codegen.Outer, a.q.Shape()[:rankOf(a.q)-3]...)
	perGroup := a.q.Dim(-3) / a.k.Dim(-3)
	group := p.Loop(codegen.Outer, a.k.Dim(-3))
	own := group.Times(perGroup).Plus(p.Loop(codegen.Outer, perGroup))
	return head{slices.Concat(leading, []index{own}), slices.Concat(leading, []index{group})}
}

// element returns a place in one of the matrices of t.
func element(t codegen.Tensor, matrix []index, row, column index) codegen.Element {
	return t.Broadcast(slices.Concat(matrix, []index{row, column})...)
}

// score scales a dot product and applies the mask.
func (a attention) score(p *program, dot value, h head, query, key index) value {
	scale := cmp.Or(a.Scale, 1/math.Sqrt(float64(max(a.q.Dim(-1), 1))))
	score := dot.Mul(p.scalar(dot.DType(), scale))
	if a.Mask == nil {
		return score
	}
	mask := element(p.tensor(a.Mask), h.own, query, key).Load()
	if mask.DType() == platform.Bool {
		return mask.Choose(score, score.Like(math.Inf(-1)))
	}
	return score.Add(mask.Cast(score.DType()))
}

func (a attention) write(p *program, out codegen.Tensor) {
	h := a.heads(p)
	query, key := p.Loop(codegen.Row, a.q.Dim(-2)), p.Loop(codegen.Key, a.k.Dim(-2))
	term, column := p.Loop(codegen.Inner, a.q.Dim(-1)), p.Loop(codegen.Column, a.v.Dim(-1))
	q := element(p.tensor(a.q), h.own, query, term).Load()
	k := element(p.tensor(a.k), h.shared, key, term).Load()
	v := element(p.tensor(a.v), h.shared, key, column).Load()
	score := a.score(p, p.Dot(q, k, multiplyInGo), h, query, key)
	element(out, h.own, query, column).Store(p.Attend(score, v))
	if a.Causal {
		p.Causal(a.Past)
	}
}

// inSteps stores the scores and the weights, for the types and sizes that the one kernel does not take.
func (a attention) inSteps(o *operation, result *platform.Tensor) {
	dtype := a.q.DType()
	queries, keys := a.q.Dim(-2), a.k.Dim(-2)
	scores := o.empty(arithmeticType(dtype), a.scoresShape()...)
	o.launch(scores, func(p *program, out codegen.Tensor) {
		c := p.contraction(dtype, queries, keys, a.q.Dim(-1))
		h := a.heads(p)
		query := c.loop(codegen.Row, queries)
		key := c.loop(codegen.Column, keys)
		term := c.loop(codegen.Inner, a.q.Dim(-1))
		q := element(p.tensor(a.q), h.own, query, term).Load()
		k := element(p.tensor(a.k), h.shared, key, term).Load()
		score := a.score(p, c.sum(q, k), h, query, key)
		if a.Causal {
			hidden := p.Position(query.Shift(a.Past)).Less(p.Position(key))
			score = hidden.Choose(score.Like(math.Inf(-1)), score)
		}
		element(out, h.own, query, key).Store(score)
	})
	weights := o.alongOne(scores, -1, func(score value) value {
		peak := score.Reduce(codegen.Max)
		share := codegen.Exp.Of(score.Sub(peak))
		return peak.Equal(peak.Like(math.Inf(-1))).Choose(peak.Like(0), share.Div(share.Reduce(codegen.Add)))
	})
	o.launch(result, func(p *program, out codegen.Tensor) {
		c := p.contraction(dtype, queries, a.v.Dim(-1), keys)
		h := a.heads(p)
		query := c.loop(codegen.Row, queries)
		column := c.loop(codegen.Column, a.v.Dim(-1))
		key := c.loop(codegen.Inner, keys)
		weight := element(p.tensor(weights), h.own, query, key).Load().Cast(dtype)
		element(out, h.own, query, column).Store(c.sum(weight, element(p.tensor(a.v), h.shared, key, column).Load()))
	})
}
