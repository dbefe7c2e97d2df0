package main

import (
	"context"
	"fmt"
	"math"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// A model is the weights on the device. They keep their stored type; activations and
// the cache are float32.
type model struct {
	*config
	embedding, norm, head, frequencies *platform.Tensor
	layers                             []layer
}

type layer struct {
	attentionNorm, q, k, v, o *platform.Tensor
	mlpNorm, gate, up, down   *platform.Tensor
}

func loadModel(ctx context.Context, s *platform.Stream, cfg *config) (*model, error) {
	c, err := readCheckpoint(cfg.dir)
	if err != nil {
		return nil, err
	}
	weight := func(name string, shape ...int) *platform.Tensor { return c.upload(ctx, s, name+".weight", shape...) }

	m := &model{config: cfg, embedding: weight("model.embed_tokens", cfg.Vocabulary, cfg.Width), norm: weight("model.norm", cfg.Width)}
	if m.head = m.embedding; !cfg.Tied {
		m.head = weight("lm_head", cfg.Vocabulary, cfg.Width)
	}
	queries, keys := cfg.Heads*cfg.HeadWidth, cfg.KVHeads*cfg.HeadWidth
	for i := 0; i < cfg.Layers && c.err == nil; i++ {
		in := fmt.Sprintf("model.layers.%d.", i)
		m.layers = append(m.layers, layer{
			attentionNorm: weight(in+"input_layernorm", cfg.Width),
			q:             weight(in+"self_attn.q_proj", queries, cfg.Width),
			k:             weight(in+"self_attn.k_proj", keys, cfg.Width),
			v:             weight(in+"self_attn.v_proj", keys, cfg.Width),
			o:             weight(in+"self_attn.o_proj", cfg.Width, queries),
			mlpNorm:       weight(in+"post_attention_layernorm", cfg.Width),
			gate:          weight(in+"mlp.gate_proj", cfg.FFN, cfg.Width),
			up:            weight(in+"mlp.up_proj", cfg.FFN, cfg.Width),
			down:          weight(in+"mlp.down_proj", cfg.Width, cfg.FFN),
		})
	}
	if err := c.finish(); err != nil {
		return nil, err
	}
	m.frequencies, err = platform.FromSlice(ctx, s, lo.Times(cfg.HeadWidth/2, func(i int) float32 {
		return float32(math.Pow(cfg.Theta, -2*float64(i)/float64(cfg.HeadWidth)))
	}))
	return m, err
}

// newCache returns room for each layer's keys and values.
func (m *model) newCache(ctx context.Context, s *platform.Stream, positions int) (*platform.Tensor, error) {
	return s.Empty(ctx, platform.Float32, m.Layers, 2, positions, m.KVHeads*m.HeadWidth)
}

// logits takes in the token at the cursor, and scores the next.
func (m *model) logits(s *platform.Scope, cursor, cache *platform.Tensor) *platform.Tensor {
	x := ops.Cast(s, ops.Gather(s, m.embedding, s.View(cursor, platform.Index(0, 0))), platform.Float32)
	for i, l := range m.layers {
		x = ops.Add(s, x, m.attention(s, l, m.normalize(s, x, l.attentionNorm), cursor, s.View(cache, platform.Index(0, i))))

		h := m.normalize(s, x, l.mlpNorm)
		h = ops.Mul(s, ops.SiLU(s, project(s, l.gate, h)), project(s, l.up, h))
		x = ops.Add(s, x, project(s, l.down, h))
	}
	return project(s, m.head, m.normalize(s, x, m.norm))
}

func (m *model) attention(s *platform.Scope, l layer, x, cursor, cache *platform.Tensor) *platform.Tensor {
	keys, values := s.View(cache, platform.Index(0, 0)), s.View(cache, platform.Index(0, 1))
	q := project(s, l.q, x)
	s.Launch(rotateKernel, blocks(m.Heads), q, keys, values, project(s, l.k, x), project(s, l.v, x), m.frequencies, cursor, m.KVHeads, m.HeadWidth)

	positions := keys.Dim(0)
	out, scores := s.Empty(platform.Float32, q.Len()), s.Empty(platform.Float32, m.Heads, positions)
	s.Launch(attendKernel, blocks(m.Heads), out, scores, q, keys, values, cursor, m.KVHeads, m.HeadWidth, positions)
	return project(s, l.o, out)
}

func (m *model) normalize(s *platform.Scope, x, weight *platform.Tensor) *platform.Tensor {
	out := s.Empty(platform.Float32, x.Len())
	s.Launch(normalizeKernel, blocks(1), out, weight, x, m.Epsilon)
	return out
}

// project returns weight · x.
func project(s *platform.Scope, weight, x *platform.Tensor) *platform.Tensor {
	out := s.Empty(platform.Float32, weight.Dim(0))
	s.Launch(projectKernel, blocks(out.Len()), out, weight, x)
	return out
}
