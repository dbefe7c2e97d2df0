package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nlpodyssey/safetensors"
	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A checkpoint is a model's tensors on the host. It keeps its first error.
type checkpoint struct {
	tensors map[string]safetensors.TensorView
	err     error
}

// readCheckpoint reads model.safetensors, or else the shards that its index lists.
func readCheckpoint(dir string) (*checkpoint, error) {
	files := []string{"model.safetensors"}
	if _, missing := os.Stat(filepath.Join(dir, files[0])); missing != nil {
		var index struct {
			Files map[string]string `json:"weight_map"`
		}
		if err := readJSON(dir, "model.safetensors.index.json", &index); err != nil {
			return nil, fmt.Errorf("%w; %w", missing, err)
		}
		files = slices.Compact(slices.Sorted(maps.Values(index.Files)))
	}

	c := &checkpoint{tensors: map[string]safetensors.TensorView{}}
	for _, name := range files {
		data, err := os.ReadFile(filepath.Join(dir, filepath.Base(name)))
		if err != nil {
			return nil, err
		}
		if err := c.add(data); err != nil {
			return nil, fmt.Errorf("%s is cut short, corrupt or not safetensors: %w", name, err)
		}
	}
	return c, nil
}

func (c *checkpoint) add(data []byte) (err error) {
	defer func() {
		if value := recover(); value != nil { // the library trusts some of a header's numbers
			err = fmt.Errorf("%v", value)
		}
	}()
	file, err := safetensors.Deserialize(slices.Clip(data))
	if err != nil {
		return err
	}
	for _, t := range file.Tensors() {
		c.tensors[t.Name] = t.TensorView
	}
	return nil
}

var dtypes = map[safetensors.DType]kernel.DType{safetensors.F32: kernel.Float32, safetensors.F16: kernel.Float16, safetensors.BF16: kernel.BFloat16}

// matrixType returns the type that the matrices are stored in or, if they differ, float32.
func (c *checkpoint) matrixType() kernel.DType {
	found := lo.Uniq(lo.FilterMap(lo.Values(c.tensors), func(t safetensors.TensorView, _ int) (kernel.DType, bool) {
		return dtypes[t.DType()], len(t.Shape()) == 2 && lo.HasKey(dtypes, t.DType())
	}))
	if len(found) != 1 {
		return kernel.Float32
	}
	return found[0]
}

// take returns a weight in that type, which is its own or float32.
func (c *checkpoint) take(name string, dtype kernel.DType, shape ...int) (weight kernel.Arg) {
	name += ".weight"
	view, found := c.tensors[name]
	delete(c.tensors, name)
	stored := lo.Map(view.Shape(), func(n uint64, _ int) int { return int(n) })
	switch {
	case c.err != nil:
	case !found:
		c.err = fmt.Errorf("the weights have no %s", name)
	case !slices.Equal(stored, shape):
		c.err = fmt.Errorf("%s has shape %v, but config.json implies %v", name, stored, shape)
	case !lo.HasKey(dtypes, view.DType()):
		c.err = unsupported("the weights", "the dtype of "+name, view.DType())
	default:
		weight.Data = view.Data()
		weight.Layout, c.err = kernel.NewLayout(dtypes[view.DType()], shape...)
	}
	if c.err != nil || weight.Layout.DType() == dtype {
		return weight
	}
	weight.Data = slices.Clone(weight.Data) // in the file it may be misaligned
	widened := kernel.Arg{Data: kernel.Bytes(lo.Times(weight.Layout.Len(), weight.Load))}
	widened.Layout, c.err = kernel.NewLayout(kernel.Float32, shape...)
	return widened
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

// finish refuses weights that the model has no place for, bar two kinds that are copies.
func (c *checkpoint) finish() error {
	for _, name := range slices.Sorted(maps.Keys(c.tensors)) {
		if c.err == nil && name != "lm_head.weight" && !strings.HasSuffix(name, ".inv_freq") {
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
		rest = rest[copy(rest, p.Data):]
	}
	return platform.FromSlice(ctx, s, elements, shape...)
}
