// Package safetensors reads model weights in Hugging Face's safetensors format, to the host or onto a device.
//
// A checkpoint is one .safetensors file, or several (its shards) with a JSON index that says which holds each tensor.
// [Open] reads and checks only the headers. A tensor's elements are read when it is asked for.
//
// The files need not be trusted: one that is damaged, or in another format, gives an error.
package safetensors

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// ErrNotFound marks a name that is not one of the checkpoint's tensors, for [errors.Is].
var ErrNotFound = errors.New("no such tensor")

// A Checkpoint is a set of named tensors in open files. It is safe for concurrent use.
type Checkpoint struct {
	path     string // of the only file, or of the index
	files    []*os.File
	tensors  map[string]storedTensor
	metadata map[string]string
	closed   atomic.Bool
}

// Open opens a .safetensors file, a .safetensors.index.json file and its shards, or a model's folder. In a folder it
// takes model.safetensors, or else model.safetensors.index.json, or else the only checkpoint there. It follows
// symbolic links. The caller must close the result.
func Open(path string) (*Checkpoint, error) {
	path, err := findCheckpoint(path)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{path: path, tensors: map[string]storedTensor{}, metadata: map[string]string{}}
	if strings.HasSuffix(path, indexSuffix) {
		err = c.addShards(path)
	} else {
		err = c.addFile(path)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// addFile opens a file, and adds its tensors and metadata to the checkpoint.
func (c *Checkpoint) addFile(path string) error {
	file, size, err := openFile(path)
	if err != nil {
		return err
	}
	c.files = append(c.files, file)
	h, err := readHeader(file, size)
	if err != nil {
		return err
	}
	for _, t := range h.tensors {
		earlier, repeated := c.tensors[t.name]
		if repeated {
			return fmt.Errorf("tensor %q is in both %s and %s", t.name, earlier.file.Name(), path)
		}
		t.file = file
		c.tensors[t.name] = t
	}
	maps.Copy(c.metadata, h.metadata)
	return nil
}

// Close closes the files. Tensors that were read or loaded stay valid, and so do the names, layouts and metadata.
// A later Read or Load gives [platform.ErrClosed]. Closing again does nothing.
func (c *Checkpoint) Close() error {
	wasClosed := c.closed.Swap(true)
	if wasClosed {
		return nil
	}
	errs := lo.Map(c.files, func(file *os.File, _ int) error { return file.Close() })
	return errors.Join(errs...)
}

// Names returns the names of all the tensors, sorted.
func (c *Checkpoint) Names() []string { return slices.Sorted(maps.Keys(c.tensors)) }

// Metadata returns a copy of the text that the writer stored under "__metadata__". That of shards is merged, and where
// they disagree the shard whose name sorts last wins. The index's own "metadata" is not included.
func (c *Checkpoint) Metadata() map[string]string { return maps.Clone(c.metadata) }

// Layout returns a tensor's type and shape, without reading it. The error is [ErrNotFound] for an unknown name, and
// [platform.ErrUnsupported] for a type that Reprise lacks or more than [kernel.MaxRank] dimensions.
func (c *Checkpoint) Layout(name string) (kernel.Layout, error) {
	t, err := c.find(name)
	return t.layout, err
}

// find returns the tensor of that name, if there is one and Reprise can hold it.
func (c *Checkpoint) find(name string) (storedTensor, error) {
	t, found := c.tensors[name]
	if !found {
		return storedTensor{}, c.tensorError(name, ErrNotFound)
	}
	if t.unsupported != nil {
		return storedTensor{}, c.tensorError(name, t.unsupported)
	}
	return t, nil
}

// findReadable is find for a caller that needs the tensor's file to be open.
func (c *Checkpoint) findReadable(name string) (storedTensor, error) {
	if c.closed.Load() {
		return storedTensor{}, c.tensorError(name, platform.ErrClosed)
	}
	return c.find(name)
}

// tensorError adds the checkpoint's path and the tensor's name to err.
func (c *Checkpoint) tensorError(name string, err error) error {
	return fmt.Errorf("%s: tensor %q: %w", c.path, name, err)
}
