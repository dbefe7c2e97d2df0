package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// maxEntryBytes bounds the JSON that describes one tensor, which is usually under 100 bytes. Without it, a shape with
// millions of dimensions would take many times the header's size to decode.
const maxEntryBytes = 64 << 10

// A storedTensor says what a tensor is, and where its bytes are.
type storedTensor struct {
	name string
	file *os.File
	// dataStart is where the file's data starts, after its header. begin and end count from there.
	dataStart, begin, end int64

	// unsupported says why Reprise cannot hold the tensor. If it is set, layout and upload are not.
	unsupported error
	layout      kernel.Layout
	upload      uploadFunc
}

// parseTensor decodes and checks one tensor's entry in a header.
func parseTensor(name string, text json.RawMessage) (storedTensor, error) {
	if len(text) > maxEntryBytes {
		return storedTensor{}, fmt.Errorf("its entry has %d bytes; the limit is %d", len(text), maxEntryBytes)
	}
	var entry struct {
		DType   string  `json:"dtype"`
		Shape   []int   `json:"shape"`
		Offsets []int64 `json:"data_offsets"`
	}
	err := json.Unmarshal(text, &entry)
	if err != nil {
		return storedTensor{}, err
	}
	if entry.DType == "" || entry.Shape == nil || len(entry.Offsets) != 2 {
		return storedTensor{}, errors.New("a tensor needs a dtype, a shape and two data_offsets")
	}
	t := storedTensor{name: name, begin: entry.Offsets[0], end: entry.Offsets[1]}
	if t.begin < 0 || t.end < t.begin {
		return storedTensor{}, fmt.Errorf("data_offsets %v are negative or out of order", entry.Offsets)
	}

	element, known := elementTypes[entry.DType]
	if !known {
		t.unsupported = fmt.Errorf("%w: Reprise has no element type for %q", platform.ErrUnsupported, entry.DType)
		return t, nil
	}
	if len(entry.Shape) > kernel.MaxRank {
		t.unsupported = fmt.Errorf("%w: it has %d dimensions; the limit is %d",
			platform.ErrUnsupported, len(entry.Shape), kernel.MaxRank)
		return t, nil
	}
	t.upload = element.upload
	t.layout, err = kernel.NewLayout(element.dtype, entry.Shape...)
	if err != nil {
		return storedTensor{}, err
	}
	if int64(t.layout.Span()) != t.end-t.begin {
		return storedTensor{}, fmt.Errorf("%v takes %d bytes, but data_offsets %v give it %d",
			t.layout, t.layout.Span(), entry.Offsets, t.end-t.begin)
	}
	return t, nil
}
