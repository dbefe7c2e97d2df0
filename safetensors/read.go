package safetensors

import (
	"errors"
	"fmt"
	"io"

	"github.com/reprise/reprise/platform/kernel"
)

// Read returns a tensor in new host memory, which is aligned for its type. It allocates the whole tensor, so check the
// [Checkpoint.Layout] first if that may be too large. It fails wherever Layout does.
func (c *Checkpoint) Read(name string) (kernel.Arg, error) {
	t, err := c.findReadable(name)
	if err != nil {
		return kernel.Arg{}, err
	}
	data := alignedBytes(t.layout.Span())
	err = t.readElements(data, 0)
	if err != nil {
		return kernel.Arg{}, c.tensorError(name, err)
	}
	return kernel.Arg{Layout: t.layout, Data: data}, nil
}

// alignedBytes returns n bytes that are aligned for the widest element type.
func alignedBytes(n int) []byte {
	const wordBytes = 8
	words := make([]uint64, (n+wordBytes-1)/wordBytes)
	return kernel.Bytes(words)[:n]
}

// readElements fills dst with the tensor's elements, starting with the one at index first.
func (t storedTensor) readElements(dst []byte, first int) error {
	dtype := t.layout.DType()
	offset := t.dataStart + t.begin + int64(first*dtype.Size())
	_, err := t.file.ReadAt(dst, offset)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s has been cut short since it was opened", t.file.Name())
	}
	if err != nil {
		return err
	}
	if dtype == kernel.Bool {
		// A file may hold any byte, but a kernel's C++ bool must be 0 or 1.
		for i, value := range dst {
			dst[i] = min(value, 1)
		}
	}
	return nil
}
