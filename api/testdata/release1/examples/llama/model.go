package main

import (
	"context"
	"fmt"
	"math"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A model is the weights on the device. Matrices keep their stored type; gains, activations
// and the cache are float32.
type model struct {
	*config
	kernels
	embedding, norm, head *platform.Tensor
	layers                []layer
	// rotations has, for each position, what RoPE multiplies an element by, and its partner by.
	rotations *platform.Tensor
}

type layer struct {
	attentionNorm, qkv, o *platform.Tensor
	mlpNorm, gated, down  *platform.Tensor
}

// A cursor is where a sequence is. The zero cursor is what pads a batch, so slot 0 is scratch.
type cursor struct {
	slot, position int32
	// token is negative for the one that the sequence chose last, which is still on the device.
	token int32
}

func loadModel(ctx context.Context, s *platform.Stream, cfg *config, positions int) (*model, error) {
	c, err := readCheckpoint(cfg.dir)
	if err != nil {
		return nil, err
	}
	dtype := c.matrixType()
	gain := func(name string) *platform.Tensor { return c.upload(ctx, s, c.take(name, f32, cfg.Width)) }
	matrix := func(name string, rows, columns int) kernel.Arg { return c.take(name, dtype, rows, columns) }
	upload := func(parts ...kernel.Arg) *platform.Tensor { return c.upload(ctx, s, parts...) }

	m := &model{config: cfg, kernels: newKernels(cfg, dtype)}
	m.embedding, m.norm = upload(matrix("model.embed_tokens", cfg.Vocabulary, cfg.Width)), gain("model.norm")
	if m.head = m.embedding; !cfg.Tied {
		m.head = upload(matrix("lm_head", cfg.Vocabulary, cfg.Width))
	}
	queries, keys := cfg.Heads*cfg.HeadWidth, cfg.KVHeads*cfg.HeadWidth
	for i := 0; i < cfg.Layers && c.err == nil; i++ {
		in := fmt.Sprintf("model.layers.%d.", i)
		m.layers = append(m.layers, layer{
			attentionNorm: gain(in + "input_layernorm"),
			qkv: upload(matrix(in+"self_attn.q_proj", queries, cfg.Width), matrix(in+"self_attn.k_proj", keys, cfg.Width),
				matrix(in+"self_attn.v_proj", keys, cfg.Width)),
			o:       upload(matrix(in+"self_attn.o_proj", cfg.Width, queries)),
			mlpNorm: gain(in + "post_attention_layernorm"),
			gated:   upload(interleave(matrix(in+"mlp.gate_proj", cfg.FFN, cfg.Width), matrix(in+"mlp.up_proj", cfg.FFN, cfg.Width))...),
			down:    upload(matrix(in+"mlp.down_proj", cfg.Width, cfg.FFN)),
		})
	}
	if err := c.finish(); err != nil {
		return nil, err
	}
	m.rotations, err = platform.FromSlice(ctx, s, rotations(cfg, positions), positions, 2, cfg.HeadWidth)
	return m, err
}

func rotations(cfg *config, positions int) []float32 {
	width, half := cfg.HeadWidth, cfg.HeadWidth/2
	table := make([]float32, positions*2*width)
	for i := range half {
		frequency := float32(math.Pow(cfg.Theta, -float64(i)/float64(half)))
		for position := range positions {
			sin, cos := math.Sincos(float64(float32(position) * frequency))
			at := table[position*2*width:]
			at[i], at[half+i], at[width+i], at[width+half+i] = float32(cos), float32(cos), float32(-sin), float32(sin)
		}
	}
	return table
}

// newState returns the tensors that a step keeps resident, for that many sequences and the scratch one:
// the cache, and each sequence's last choice.
func (m *model) newState(ctx context.Context, s *platform.Stream, sequences int) ([]*platform.Tensor, error) {
	return s.Run(ctx, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{s.Empty(f32, m.Layers, sequences+1, m.KVHeads, 2, m.rotations.Dim(0), m.HeadWidth), s.Zeros(i32, sequences+1)}, nil
	})
}

// sendCursors puts a batch on the device, without waiting.
func sendCursors(ctx context.Context, s *platform.Stream, cursors []cursor) ([]*platform.Tensor, error) {
	fields := lo.FlatMap(cursors, func(c cursor, _ int) []int32 { return []int32{c.slot, c.position, c.token} })
	return s.Run(ctx, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{platform.Const(s, fields, len(cursors), cursorFields)}, nil
	})
}

// step takes in the token at each cursor, and returns the best next one. It is given the cursors,
// and then the state.
func (m *model) step(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	cursors, cache, chosen := in[0], in[1], in[2]
	tokens := s.Empty(i32, cursors.Dim(0))
	s.Launch(m.choose, grid(tokens.Len(), chooseThreads), tokens, chosen, m.logits(s, cursors, cache, chosen), cursors, m.Vocabulary)
	return []*platform.Tensor{tokens}, nil
}

func (m *model) logits(s *platform.Scope, cursors, cache, chosen *platform.Tensor) *platform.Tensor {
	batch := cursors.Dim(0)
	x := s.Empty(f32, batch, m.Width)
	s.Launch(m.embed, grid(batch, maxThreads), x, m.embedding, cursors, chosen, m.Vocabulary, m.Width)

	normalized := func(k *kernel.Kernel, width int, matrix, gain *platform.Tensor) *platform.Tensor {
		out := s.Empty(f32, batch, width)
		s.Launch(k, m.matrixGrid(batch, matrix.Dim(0), m.Width), out, matrix, x, matrix.Dim(0), m.Width, gain, m.Epsilon)
		return out
	}
	accumulate := func(matrix, h *platform.Tensor) {
		s.Launch(m.accumulate, m.matrixGrid(batch, m.Width, matrix.Dim(1)), x, matrix, h, m.Width, matrix.Dim(1))
	}
	for i, l := range m.layers {
		qkv, mixed := normalized(m.project, l.qkv.Dim(0), l.qkv, l.attentionNorm), s.Empty(f32, batch, m.Heads*m.HeadWidth)
		s.Launch(m.attend, grid(batch*m.Heads, attendThreads),
			mixed, s.View(cache, platform.Index(0, i)), qkv, m.rotations, cursors, m.Heads, m.KVHeads, m.rotations.Dim(0))
		accumulate(l.o, mixed)
		accumulate(l.down, normalized(m.gate, m.FFN, l.gated, l.mlpNorm))
	}
	return normalized(m.project, m.Vocabulary, m.head, m.norm)
}
