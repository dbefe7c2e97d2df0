package onnx

import (
	"math"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// The optional inputs of Attention.
const (
	maskInput = iota + 3
	pastKeysInput
	pastValuesInput
	keyCountsInput
)

func attentionOperators() map[string]*operator {
	return map[string]*operator{
		"Attention": {
			inputs: 3, optional: 4, moreOutputs: 3, precision: narrowing, keptWide: []int{maskInput}, build: attention,
		},
		"RotaryEmbedding": {inputs: 3, optional: 1, build: rotaryEmbedding},
	}
}

// The stages at which Attention's last output can show the scores.
const (
	afterProduct = iota
	afterSoftcap
	afterMask
	afterSoftmax
)

type attender struct {
	ops.AttentionConfig
	queryHeads, keyHeads int
	softcap              float64
	// shown is the stage of the last output, or -1 if there is none.
	shown int
}

func attention(a *attributes) compute {
	a.ignore("softmax_precision") // it is float32 or wider
	at := attender{
		AttentionConfig: ops.AttentionConfig{Causal: a.flag("is_causal", false), Scale: a.float("scale", 0)},
		queryHeads:      a.int("q_num_heads", 0),
		keyHeads:        a.int("kv_num_heads", 0),
		softcap:         a.float("softcap", 0),
		shown:           a.int("qk_matmul_output_mode", afterProduct),
	}
	if a.int("left_window_size", -1) != -1 || a.int("right_window_size", -1) != -1 {
		a.refuse("a sliding window")
	}
	if at.shown < afterProduct || at.shown > afterSoftmax {
		a.fail("qk_matmul_output_mode is %d", at.shown)
	}
	if !a.hasOutput(3) {
		at.shown = -1
	}
	return at.compute
}

// splitHeads returns batch × heads × length × depth, given that or batch × length × heads·depth.
func (c *call) splitHeads(x *tensor, heads int) *tensor {
	if rankOf(x) == 4 {
		return x
	}
	if rankOf(x) != 3 || heads < 1 || x.Dim(2)%heads != 0 {
		return c.fail("it takes four dimensions, or three of which the last makes %d heads", heads)
	}
	return c.s.View(x, platform.Reshape(x.Dim(0), x.Dim(1), heads, x.Dim(2)/heads), platform.Transpose(1, 2))
}

// joinHeads undoes splitHeads, if that was given three dimensions.
func (c *call) joinHeads(y, given *tensor) *tensor {
	if rankOf(given) == 4 {
		return y
	}
	return ops.Reshape(c.s, c.s.View(y, platform.Transpose(1, 2)), y.Dim(0), y.Dim(2), y.Dim(1)*y.Dim(3))
}

func (at attender) compute(c *call) *tensor {
	q := c.splitHeads(c.in[0], at.queryHeads)
	k := c.splitHeads(c.in[1], at.keyHeads)
	v := c.splitHeads(c.in[2], at.keyHeads)
	if past := c.optional(pastKeysInput); past != nil {
		at.Past = past.Dim(2)
		k = ops.Concat(c.s, 2, past, k)
		v = ops.Concat(c.s, 2, c.optional(pastValuesInput), v)
	}
	if c.failed() {
		return nil
	}
	c.also(k, v)
	var isSeen *tensor
	if counts := c.optional(keyCountsInput); counts != nil {
		// The queries are then the last of each row's own keys, so one diagonal cannot serve the whole batch.
		endsWithQueries := at.Causal && c.optional(pastKeysInput) == nil
		isSeen = c.countedKeys(counts, q.Dim(2), k.Dim(2), endsWithQueries)
		at.Causal = at.Causal && !endsWithQueries
	}
	at.Mask = c.attentionMask(k.Dim(2), isSeen)
	if at.softcap == 0 && at.shown < 0 {
		return c.joinHeads(ops.Attention(c.s, q, k, v, at.AttentionConfig), c.in[0])
	}
	return c.joinHeads(at.inSteps(c, q, k, v), c.in[0])
}

// countedKeys returns which keys each query sees, given how many keys of each row of the batch are not padding.
func (c *call) countedKeys(counts *tensor, queries, keys int, endsWithQueries bool) *tensor {
	s := c.s
	ends := s.View(counts, platform.Reshape(-1, 1, 1, 1))
	if endsWithQueries {
		fromLast := ops.Range(s, counts.DType(), 1-queries, 1, queries)
		ends = ops.Add(s, ends, s.View(fromLast, platform.Unsqueeze(1)))
	}
	return ops.Less(s, ops.Range(s, counts.DType(), 0, 1, keys), ends)
}

// attentionMask fills a short mask up, and hides what isSeen does not hold. Both that and the result may be nil.
func (c *call) attentionMask(keys int, isSeen *tensor) *tensor {
	s, mask := c.s, c.optional(maskInput)
	if mask != nil && mask.DType() != platform.Bool {
		mask = c.asFloat(mask)
	}
	if mask != nil && rankOf(mask) > 0 && mask.Dim(-1) < keys {
		hidden := lo.Ternary(mask.DType() == platform.Bool, 0, math.Inf(-1))
		mask = ops.Pad(s, mask, ops.PadConfig{After: []int{keys - mask.Dim(-1)}, Value: hidden})
	}
	switch {
	case isSeen == nil:
		return mask
	case mask == nil:
		return isSeen
	case mask.DType() == platform.Bool:
		return ops.And(s, mask, isSeen)
	default:
		return c.hide(mask, isSeen)
	}
}

// hide returns −∞ in place of the scores that are not seen.
func (c *call) hide(scores, seen *tensor) *tensor {
	return ops.Where(c.s, seen, scores, c.like(scores, math.Inf(-1)))
}

// inSteps stores the scores, for a node that caps them or shows them.
func (at attender) inSteps(c *call, q, k, v *tensor) *tensor {
	s := c.s
	batch, heads, queries, keys := q.Dim(0), q.Dim(1), q.Dim(2), k.Dim(2)
	if k.Dim(1) == 0 || heads%k.Dim(1) != 0 {
		return c.fail("the heads of the queries are not a multiple of those of the keys")
	}
	forEachHead := func(x *tensor) *tensor {
		copies := s.View(x, platform.Unsqueeze(2), platform.Broadcast(batch, k.Dim(1), heads/k.Dim(1), keys, x.Dim(3)))
		return ops.Reshape(s, c.widened(copies), batch, heads, keys, x.Dim(3))
	}
	scores := ops.MatMul(s, c.widened(q), s.View(forEachHead(k), platform.Transpose(2, 3)))
	scores = ops.MulScalar(s, scores, lo.CoalesceOrEmpty(at.Scale, 1/math.Sqrt(float64(q.Dim(3)))))
	stages := []*tensor{afterProduct: scores}

	if at.softcap != 0 {
		scores = ops.MulScalar(s, ops.Tanh(s, ops.MulScalar(s, scores, 1/at.softcap)), at.softcap)
	}
	stages = append(stages, scores)

	if at.Mask.DType() == platform.Bool {
		scores = c.hide(scores, at.Mask)
	} else if at.Mask != nil {
		scores = ops.Add(s, scores, c.as(at.Mask, scores.DType()))
	}
	if at.Causal {
		last := s.View(ops.Range(s, platform.Int64, at.Past, 1, queries), platform.Unsqueeze(1))
		scores = c.hide(scores, ops.LessEqual(s, ops.Range(s, platform.Int64, 0, 1, keys), last))
	}
	seesNone := ops.Equal(s, s.View(reduceMax(s, scores, 3), platform.Unsqueeze(3)), c.like(scores, math.Inf(-1)))
	weights := ops.Where(s, seesNone, c.like(scores, 0), ops.Softmax(s, scores, 3))
	stages = append(stages, scores, weights)

	if at.shown >= 0 {
		c.also(c.as(stages[at.shown], q.DType()))
	}
	return c.as(ops.MatMul(s, weights, forEachHead(v)), q.DType())
}

// rotaryEmbedding turns pairs of each head's first elements by the angles of their position.
func rotaryEmbedding(a *attributes) compute {
	heads, turned, interleaved := a.int("num_heads", 0), a.int("rotary_embedding_dim", 0), a.flag("interleaved", false)
	return inFloat32(func(c *call, given *tensor) *tensor {
		s, x := c.s, c.splitHeads(given, heads)
		if c.failed() {
			return nil
		}
		byPosition := func(table *tensor) *tensor {
			if positions := c.optional(3); positions != nil {
				table = ops.Take(s, table, 0, positions)
			}
			return s.View(c.as(table, x.DType()), platform.Unsqueeze(1))
		}
		cos, sin := byPosition(c.in[1]), byPosition(c.in[2])

		depth := x.Dim(3)
		count := lo.CoalesceOrEmpty(turned, depth)
		// A pair is adjacent if they are interleaved, and otherwise has an element in each half.
		pairAxis, pairs := 3, platform.Reshape(x.Dim(0), x.Dim(1), x.Dim(2), 2, count/2)
		if interleaved {
			pairAxis, pairs = 4, platform.Reshape(x.Dim(0), x.Dim(1), x.Dim(2), count/2, 2)
		}
		first := s.View(x, platform.Slice(3, 0, count), pairs, platform.Index(pairAxis, 0))
		second := s.View(x, platform.Slice(3, 0, count), pairs, platform.Index(pairAxis, 1))
		rotated := c.stacked(pairAxis, []*tensor{
			ops.Sub(s, ops.Mul(s, first, cos), ops.Mul(s, second, sin)),
			ops.Add(s, ops.Mul(s, first, sin), ops.Mul(s, second, cos)),
		})
		y := ops.Reshape(s, rotated, x.Dim(0), x.Dim(1), x.Dim(2), count)
		if count < depth {
			y = ops.Concat(s, 3, y, s.View(x, platform.Slice(3, count, depth)))
		}
		return c.joinHeads(y, given)
	})
}
