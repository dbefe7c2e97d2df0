package conformance

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// An attentionCall describes the operands of [ops.Attention].
type attentionCall struct {
	dtype platform.DType
	how   placement
	// q is … × heads × queries × depth, and v is … × groups × keys × width.
	q, v []int
	// maskType is zero if there is no mask.
	maskType platform.DType
	mask     []int
	cfg      ops.AttentionConfig
}

func attentionTables() []opTable {
	table := func(name string, calls func() []attentionCall) opTable {
		return opTable{name: name, rows: func() []opRow { return lo.Map(calls(), attentionCall.row) }}
	}
	return []opTable{
		table("attention-tiles-in-f32", attentionTilesInF32),
		table("attention-tiles-in-f16", func() []attentionCall { return attentionTilesIn16Bits(f16) }),
		table("attention-tiles-in-bf16", func() []attentionCall { return attentionTilesIn16Bits(bf16) }),
		table("attention-over-many-keys", attentionOverManyKeys),
		table("attention-masks", attentionMasks),
		table("attention-in-steps", attentionInSteps),
	}
}

func causalAfter(past int) ops.AttentionConfig { return ops.AttentionConfig{Causal: true, Past: past} }

// The deeper the heads, the smaller the tiles. These have 64×64, 64×32, 32×32, 32×16 and 16×16 queries and keys in
// turn. Each has several tiles both ways, and the last of them is ragged.
func attentionTilesInF32() []attentionCall {
	return []attentionCall{
		{dtype: f32, how: scattered, q: []int{2, 70, 19}, v: []int{2, 131, 21}},
		{dtype: f32, how: aligned, q: []int{1, 70, 64}, v: []int{1, 75, 64}, cfg: causalAfter(5)},
		{dtype: f32, q: []int{1, 37, 90}, v: []int{1, 67, 96}},
		{dtype: f32, how: aligned, q: []int{1, 37, 128}, v: []int{1, 37, 128}, cfg: causalAfter(0)},
		{dtype: f32, how: aligned, q: []int{1, 19, 240}, v: []int{1, 35, 240}},
	}
}

// These have the same tiles as attentionTilesInF32, in the same order.
func attentionTilesIn16Bits(dtype platform.DType) []attentionCall {
	return []attentionCall{
		{dtype: dtype, how: aligned, q: []int{2, 70, 64}, v: []int{1, 131, 64}, cfg: causalAfter(61)},
		{dtype: dtype, how: aligned, q: []int{1, 70, 128}, v: []int{1, 75, 128}},
		{dtype: dtype, q: []int{1, 37, 185}, v: []int{1, 67, 191}},
		{dtype: dtype, how: aligned, q: []int{1, 37, 256}, v: []int{1, 37, 256}, cfg: causalAfter(0)},
		{dtype: dtype, how: aligned, q: []int{1, 19, 512}, v: []int{1, 35, 8}},
	}
}

// With few blocks and over 256 keys, two warps share each query's. The last has blocks of 80 queries.
func attentionOverManyKeys() []attentionCall {
	return []attentionCall{
		{dtype: f16, how: aligned, q: []int{1, 70, 64}, v: []int{1, 300, 64}, cfg: causalAfter(100)},
		{dtype: bf16, q: []int{2, 9, 19}, v: []int{1, 261, 7}, maskType: boolean, mask: []int{9, 261}},
		{dtype: f16, how: aligned, q: []int{65, 67, 8}, v: []int{1, 257, 8}},
	}
}

func attentionMasks() []attentionCall {
	scaled := ops.AttentionConfig{Scale: 0.4, Causal: true, Past: 3}
	return []attentionCall{
		{dtype: f32, q: []int{2, 6, 9, 8}, v: []int{2, 2, 70, 5}, maskType: boolean, mask: []int{2, 1, 9, 70}},
		{dtype: f32, q: []int{3, 2, 67, 7}, v: []int{1, 1, 70, 8}, maskType: f16, mask: []int{67, 70}, cfg: scaled},
		{dtype: bf16, how: scattered, q: []int{4, 9, 19}, v: []int{2, 70, 7}, maskType: f32, mask: []int{4, 9, 70}},
		{dtype: f16, how: aligned, q: []int{2, 4, 1, 16}, v: []int{2, 1, 133, 16}, maskType: boolean, mask: []int{133}},
		// There are more queries than keys, and then no keys at all.
		{dtype: f32, q: []int{1, 131, 7}, v: []int{1, 5, 7}, cfg: causalAfter(0)},
		{dtype: f32, q: []int{2, 3, 7}, v: []int{2, 0, 7}},
		{dtype: f32, q: []int{2, 0, 7}, v: []int{2, 3, 7}},
	}
}

// One kernel does not take f64, or heads as large as these.
func attentionInSteps() []attentionCall {
	return []attentionCall{
		{dtype: f64, q: []int{2, 4, 9, 7}, v: []int{1, 2, 13, 5}, maskType: boolean, mask: []int{9, 13}},
		{dtype: f64, q: []int{2, 3, 7}, v: []int{2, 0, 7}},
		{dtype: f32, how: scattered, q: []int{2, 9, 257}, v: []int{1, 19, 257}, cfg: causalAfter(4)},
		{dtype: bf16, how: aligned, q: []int{2, 9, 16}, v: []int{2, 24, 264}, maskType: f32, mask: []int{9, 24}},
	}
}

func (c attentionCall) row(int) opRow {
	const largestValue = 4
	last := len(c.q) - 1
	q := randomFloats(c.dtype, 1, 2, c.q...)
	if len(q.values) > 0 {
		// This must spoil that query's result, and no other.
		q.values[len(q.values)*3/7] = math.NaN()
	}
	k := randomFloats(c.dtype, 2, 2, replaced(c.v, last, c.q[last])...)
	v := randomFloats(c.dtype, 3, largestValue, c.v...)
	added := c.addedMask()
	mask := added
	if c.maskType == boolean {
		mask = added.apply(func(v float64) float64 { return isEqual(v, 0) })
	}

	run := func(s *scope, in []*tensor) *tensor {
		cfg := c.cfg
		cfg.Mask = in[3]
		return ops.Attention(s, in[0], in[1], in[2], cfg)
	}
	// The weights are rounded to the operands' type.
	tol := tolerance{ulps: 16, roundings: 1, floor: largestValue}
	want := func() outcome { return attended(q, k, v, added, c.cfg).within(tol, c.dtype) }
	return newRow("Attention", run, want,
		q.as(c.dtype, c.how), k.as(c.dtype, c.how), v.as(c.dtype, c.how), mask.as(c.maskType, c.how))
}

// addedMask returns the mask as what it adds to the scores. It hides a quarter of the keys at random. If it has several
// rows, the first hides every key, and the second all but the last.
func (c attentionCall) addedMask() array {
	if c.mask == nil {
		return array{}
	}
	mask := randomFloats(f16, 4, 2, c.mask...).apply(func(v float64) float64 {
		if v < -1 {
			return math.Inf(-1)
		}
		return lo.Ternary(c.maskType == boolean, 0, v)
	})
	keys := mask.dim(-1)
	if len(mask.values) > keys {
		copy(mask.values, slices.Repeat([]float64{math.Inf(-1)}, 2*keys-1))
		mask.values[2*keys-1] = 0
	}
	return mask
}
