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

// upload puts a tensor on the device, in the type that it is stored in.
func (c *checkpoint) upload(ctx context.Context, s *platform.Stream, name string, shape ...int) (t *platform.Tensor) {
	view, found := c.tensors[name]
	delete(c.tensors, name)
	stored := lo.Map(view.Shape(), func(n uint64, _ int) int { return int(n) })
	switch {
	case c.err != nil:
	case !found:
		c.err = fmt.Errorf("the weights have no %s", name)
	case !slices.Equal(stored, shape):
		c.err = fmt.Errorf("%s has shape %v, but config.json implies %v", name, stored, shape)
	case view.DType() == safetensors.F32:
		t, c.err = uploadAs[float32](ctx, s, view.Data(), shape)
	case view.DType() == safetensors.F16:
		t, c.err = uploadAs[kernel.F16](ctx, s, view.Data(), shape)
	case view.DType() == safetensors.BF16:
		t, c.err = uploadAs[kernel.BF16](ctx, s, view.Data(), shape)
	default:
		c.err = unsupported("the weights", "the dtype of "+name, view.DType())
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

func uploadAs[T kernel.Element](ctx context.Context, s *platform.Stream, data []byte, shape []int) (*platform.Tensor, error) {
	elements := make([]T, len(data)/kernel.DTypeOf[T]().Size())
	copy(kernel.Bytes(elements), data)
	return platform.FromSlice(ctx, s, elements, shape...)
}
