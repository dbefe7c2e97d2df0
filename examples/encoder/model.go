package main

import (
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// A model is a BERT encoder that turns each sentence into one vector of length 1.
type model struct {
	config
	words, positions, segments *platform.Tensor
	norm                       ops.NormConfig
	layers                     []layer
}

type layer struct {
	qkv, output, up, down    linear // qkv has the rows of the queries, then the keys, then the values
	attentionNorm, finalNorm ops.NormConfig
}

type linear struct{ weight, bias *platform.Tensor }

func (l linear) apply(s *platform.Scope, x *platform.Tensor) *platform.Tensor {
	return ops.Linear(s, x, l.weight, l.bias, nil)
}

// step takes token ids and a mask that is 0 for padding, both batch × length. It returns batch × width float32s.
func (m *model) step(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	ids := in[0]
	isToken := ops.Cast(s, in[1], platform.Bool)
	x := m.embed(s, ids)
	for _, l := range m.layers {
		attended := l.output.apply(s, m.attend(s, l.qkv.apply(s, x), isToken))
		x = ops.LayerNorm(s, ops.Add(s, x, attended), -1, l.attentionNorm)
		hidden := ops.GELU(s, l.up.apply(s, x))
		x = ops.LayerNorm(s, ops.Add(s, x, l.down.apply(s, hidden)), -1, l.finalNorm)
	}
	return []*platform.Tensor{pool(s, x, isToken)}, nil
}

// embed returns batch × length × width. A lone sentence is all of the first segment.
func (m *model) embed(s *platform.Scope, ids *platform.Tensor) *platform.Tensor {
	x := ops.Gather(s, m.words, ids)
	x = ops.Add(s, x, s.View(m.segments, platform.Index(0, 0)))
	x = ops.Add(s, x, s.View(m.positions, platform.Slice(0, 0, ids.Dim(1))))
	return ops.LayerNorm(s, x, -1, m.norm)
}

// attend takes batch × length × 3·width, and returns batch × length × width. No query sees the padding.
func (m *model) attend(s *platform.Scope, qkv, isToken *platform.Tensor) *platform.Tensor {
	batch, length := qkv.Dim(0), qkv.Dim(1)
	// This is 3 × batch × heads × length × depth.
	parts := s.View(qkv, platform.Reshape(batch, length, 3, m.Heads, -1), platform.Permute(2, 0, 3, 1, 4))
	q := s.View(parts, platform.Index(0, 0))
	k := s.View(parts, platform.Index(0, 1))
	v := s.View(parts, platform.Index(0, 2))
	mask := s.View(isToken, platform.Reshape(batch, 1, 1, length))
	heads := ops.Attention(s, q, k, v, ops.AttentionConfig{Mask: mask})
	return ops.Reshape(s, s.View(heads, platform.Transpose(1, 2)), batch, length, m.Width)
}

// pool returns the mean of each sentence's tokens, scaled to length 1. That scaling makes the sum as good as the mean.
// It works in float32, since the squares would overflow float16.
func pool(s *platform.Scope, x, isToken *platform.Tensor) *platform.Tensor {
	weights := ops.Cast(s, s.View(isToken, platform.Unsqueeze(-1)), platform.Float32)
	sum := ops.Sum(s, ops.Mul(s, ops.Cast(s, x, platform.Float32), weights), 1)
	norm := ops.Sqrt(s, ops.Sum(s, ops.Mul(s, sum, sum), -1))
	return ops.Div(s, sum, s.View(norm, platform.Unsqueeze(-1)))
}
