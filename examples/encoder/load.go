package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/safetensors"
)

// loadModel reads a Hugging Face folder onto the stream's device, and casts the weights to dtype. Closing the platform
// frees them.
func loadModel(ctx context.Context, stream *platform.Stream, dir string, dtype platform.DType) (_ *model, err error) {
	cfg, err := readConfig(dir)
	if err != nil {
		return nil, err
	}
	checkpoint, err := safetensors.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, checkpoint.Close()) }()

	l := &loader{config: cfg, ctx: ctx, stream: stream, checkpoint: checkpoint, dtype: dtype}
	// A model that was saved with a head, such as a classifier, has the encoder under this name.
	if l.has("bert.embeddings.word_embeddings.weight") {
		l.prefix = "bert."
	}
	m := l.model()
	if l.err != nil {
		return nil, errors.Join(fmt.Errorf("the weights in %s: %w", dir, l.err), platform.Free(l.loaded...))
	}
	return m, nil
}

// A loader keeps its first error, after which it loads nothing and returns nil tensors.
type loader struct {
	config
	ctx        context.Context
	stream     *platform.Stream
	checkpoint *safetensors.Checkpoint
	dtype      platform.DType
	prefix     string

	loaded []*platform.Tensor
	err    error
}

func (l *loader) model() *model {
	m := &model{
		config:    l.config,
		words:     l.tensor("embeddings.word_embeddings.weight", l.Vocabulary, l.Width),
		positions: l.tensor("embeddings.position_embeddings.weight", l.Positions, l.Width),
		segments:  l.tensor("embeddings.token_type_embeddings.weight", l.Segments, l.Width),
		norm:      l.norm("embeddings.LayerNorm"),
	}
	for i := 0; i < l.Layers && l.err == nil; i++ {
		m.layers = append(m.layers, l.layer(fmt.Sprintf("encoder.layer.%d.", i)))
	}
	return m
}

func (l *loader) layer(path string) layer {
	self := path + "attention.self."
	return layer{
		qkv:           l.linear(l.Width, l.Width, self+"query", self+"key", self+"value"),
		output:        l.linear(l.Width, l.Width, path+"attention.output.dense"),
		attentionNorm: l.norm(path + "attention.output.LayerNorm"),
		up:            l.linear(l.Width, l.Hidden, path+"intermediate.dense"),
		down:          l.linear(l.Hidden, l.Width, path+"output.dense"),
		finalNorm:     l.norm(path + "output.LayerNorm"),
	}
}

// linear loads one linear layer, or joins several of that size into one that returns their outputs side by side.
func (l *loader) linear(inputs, outputs int, names ...string) linear {
	weights := lo.Map(names, func(name string, _ int) string { return name + ".weight" })
	biases := lo.Map(names, func(name string, _ int) string { return name + ".bias" })
	return linear{weight: l.joined(weights, outputs, inputs), bias: l.joined(biases, outputs)}
}

func (l *loader) norm(name string) ops.NormConfig {
	weight, bias := name+".weight", name+".bias"
	if l.has(name + ".gamma") { // the original BERT's names
		weight, bias = name+".gamma", name+".beta"
	}
	return ops.NormConfig{Weight: l.tensor(weight, l.Width), Bias: l.tensor(bias, l.Width), Epsilon: l.Epsilon}
}

func (l *loader) has(name string) bool {
	return slices.Contains(l.checkpoint.Names(), l.prefix+name)
}

func (l *loader) tensor(name string, shape ...int) *platform.Tensor {
	return l.joined([]string{name}, shape...)
}

// joined loads tensors of one shape, casts them, and joins them along their first dimension.
func (l *loader) joined(names []string, shape ...int) *platform.Tensor {
	if l.err != nil {
		return nil
	}
	var stored []*platform.Tensor
	defer func() { l.err = errors.Join(l.err, platform.Free(stored...)) }()
	for _, name := range names {
		part, err := l.upload(l.prefix+name, shape)
		if err != nil {
			l.err = err
			return nil
		}
		stored = append(stored, part)
	}
	out, err := l.stream.Run(l.ctx, l.castAndJoin, stored...)
	if err != nil {
		l.err = err
		return nil
	}
	l.loaded = append(l.loaded, out[0])
	return out[0]
}

func (l *loader) castAndJoin(s *platform.Scope, stored []*platform.Tensor) ([]*platform.Tensor, error) {
	parts := lo.Map(stored, func(t *platform.Tensor, _ int) *platform.Tensor { return ops.Cast(s, t, l.dtype) })
	if len(parts) == 1 {
		return parts, nil
	}
	return []*platform.Tensor{ops.Concat(s, 0, parts...)}, nil
}

// upload returns a tensor of the type that it is stored in, which the caller must free.
func (l *loader) upload(name string, shape []int) (*platform.Tensor, error) {
	layout, err := l.checkpoint.Layout(name)
	if err != nil {
		return nil, err
	}
	if !layout.DType().IsBasicFloat() {
		return nil, fmt.Errorf("%s is %v, but this example supports only f32, f16 and bf16", name, layout.DType())
	}
	if !slices.Equal(layout.Shape(), shape) {
		return nil, fmt.Errorf("%s has the shape %v, but config.json calls for %v", name, layout.Shape(), shape)
	}
	return l.checkpoint.Load(l.ctx, l.stream, name)
}
