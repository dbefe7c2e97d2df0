package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/safetensors"
)

// A checkpoint hands out a model's weights. It keeps its first error.
type checkpoint struct {
	file *safetensors.Checkpoint
	// unused has the names that have not been taken yet.
	unused map[string]struct{}
	err    error
}

// matrixType returns the type that the matrices are stored in or, if they differ, float32.
func (c *checkpoint) matrixType() kernel.DType {
	found := lo.Uniq(lo.FilterMap(c.file.Names(), func(name string, _ int) (kernel.DType, bool) {
		layout, err := c.file.Layout(name)
		return layout.DType(), err == nil && layout.Rank() == 2 && layout.DType().IsBasicFloat()
	}))
	if len(found) != 1 {
		return kernel.Float32
	}
	return found[0]
}

// take returns a weight in that type, which is its own or float32.
func (c *checkpoint) take(name string, dtype kernel.DType, shape ...int) (weight kernel.Arg) {
	name += ".weight"
	delete(c.unused, name)
	stored, err := c.file.Layout(name)
	switch {
	case c.err != nil:
	case errors.Is(err, safetensors.ErrNotFound):
		c.err = fmt.Errorf("the weights have no %s", name)
	case err != nil:
		c.err = err
	case !slices.Equal(stored.Shape(), shape):
		c.err = fmt.Errorf("%s has shape %v, but config.json implies %v", name, stored.Shape(), shape)
	case !stored.DType().IsBasicFloat():
		c.err = unsupported("the weights", "the dtype of "+name, strings.ToUpper(stored.DType().String()))
	default:
		weight, c.err = c.file.Read(name)
	}
	if c.err != nil || weight.Layout.DType() == dtype {
		return weight
	}
	widened := kernel.Arg{Data: kernel.Bytes(lo.Times(weight.Layout.Len(), weight.Load))}
	widened.Layout, c.err = kernel.NewLayout(kernel.Float32, shape...)
	return widened
}

// takeEmbeddings returns the input embedding and the output head, and whether they are one matrix.
// As in transformers, a tied model may store that matrix under either name, and is untied if it stores two that differ.
func (c *checkpoint) takeEmbeddings(cfg *config, dtype kernel.DType) (embedding, head kernel.Arg, shared bool) {
	const embeddingName, headName = "model.embed_tokens", "lm_head"
	take := func(name string) kernel.Arg { return c.take(name, dtype, cfg.Vocabulary, cfg.Width) }
	switch {
	case cfg.Tied && !lo.HasKey(c.unused, headName+".weight"):
		embedding = take(embeddingName)
		return embedding, embedding, true
	case cfg.Tied && !lo.HasKey(c.unused, embeddingName+".weight"):
		head = take(headName)
		return head, head, true
	}
	embedding = take(embeddingName)
	head = take(headName)
	return embedding, head, cfg.Tied && bytes.Equal(embedding.Data, head.Data)
}

// interleave returns a row of each matrix in turn.
func interleave(a, b kernel.Arg) (rows []kernel.Arg) {
	row, _, err := a.Layout.Slice(0, 0, 1)
	for r := 0; err == nil && r < b.Layout.Dim(0); r++ {
		for _, matrix := range []kernel.Arg{a, b} {
			rows = append(rows, kernel.Arg{Layout: row, Data: matrix.Data[r*row.Span():][:row.Span()]})
		}
	}
	return rows
}

// upload puts the parts on the device, one after another along their first dimension.
func (c *checkpoint) upload(ctx context.Context, s *platform.Stream, parts ...kernel.Arg) (t *platform.Tensor) {
	if c.err != nil {
		return nil
	}
	switch parts[0].Layout.DType() {
	case kernel.Float16:
		t, c.err = uploadAs[kernel.F16](ctx, s, parts)
	case kernel.BFloat16:
		t, c.err = uploadAs[kernel.BF16](ctx, s, parts)
	default:
		t, c.err = uploadAs[float32](ctx, s, parts)
	}
	return t
}

// finish refuses weights that the model has no place for, bar the RoPE frequencies, which it computes.
func (c *checkpoint) finish() error {
	for _, name := range slices.Sorted(maps.Keys(c.unused)) {
		if c.err == nil && !strings.HasSuffix(name, ".inv_freq") {
			c.err = fmt.Errorf("the weights have %s, which config.json does not account for", name)
		}
	}
	return c.err
}

func uploadAs[T kernel.Element](ctx context.Context, s *platform.Stream, parts []kernel.Arg) (*platform.Tensor, error) {
	shape := parts[0].Layout.Shape()
	shape[0] = lo.SumBy(parts, func(p kernel.Arg) int { return p.Layout.Dim(0) })
	elements := make([]T, lo.Product(shape))
	rest := kernel.Bytes(elements)
	for _, p := range parts {
		n := copy(rest, p.Data)
		rest = rest[n:]
	}
	return platform.FromSlice(ctx, s, elements, shape...)
}
