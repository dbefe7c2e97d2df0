package onnx

import (
	"fmt"
	"os"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/reprise/reprise/platform"
)

// ReadArray reads a file that holds one of ONNX's tensors, as the .pb files of its test data do. It also returns the
// tensor's name, which may be empty.
func ReadArray(path string) (_ Array, name string, _ error) {
	a, name, err := readArray(path)
	if err != nil {
		return Array{}, "", fmt.Errorf("onnx: %s: %w", path, err)
	}
	return a, name, nil
}

func readArray(path string) (_ Array, name string, _ error) {
	data, err := readFile(path)
	if err != nil {
		return Array{}, "", err
	}
	var d decoder
	t := d.tensor(data)
	switch {
	case d.err != nil:
		return Array{}, "", fmt.Errorf("%w: %w", platform.ErrInvalid, d.err)
	case t.lacking != "":
		return Array{}, "", fmt.Errorf("%w: it has %s", platform.ErrUnsupported, t.lacking)
	case t.external != nil:
		return Array{}, "", fmt.Errorf("%w: its data is in another file", platform.ErrUnsupported)
	}
	return Array{layout: t.layout, data: t.data}, t.name, nil
}

// WriteArray writes a file that [ReadArray] reads.
func WriteArray(path string, a Array, name string) error {
	number, known := typeNumbers[a.layout.DType()]
	if a.err != nil || !known {
		return fmt.Errorf("onnx: %s: %w", path, invalid("the array %v cannot be written", a.layout))
	}
	var message []byte
	appendNumber := func(field protowire.Number, n int64) {
		message = protowire.AppendVarint(protowire.AppendTag(message, field, protowire.VarintType), uint64(n))
	}
	for _, length := range a.layout.Shape() {
		appendNumber(1, int64(length))
	}
	appendNumber(2, number)
	message = protowire.AppendString(protowire.AppendTag(message, 8, protowire.BytesType), name)
	message = protowire.AppendBytes(protowire.AppendTag(message, 9, protowire.BytesType), a.data)
	return os.WriteFile(path, message, 0o644)
}
