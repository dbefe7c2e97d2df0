package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/reprise/reprise/onnx"
)

// ONNX's numbers for element types.
const (
	onnxFloat32  = 1
	onnxInt32    = 6
	onnxInt64    = 7
	onnxBool     = 9
	onnxFloat16  = 10
	onnxBFloat16 = 16
)

func bytesField(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func textField(number protowire.Number, text string) []byte { return bytesField(number, []byte(text)) }

func intField(number protowire.Number, value int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(value))
}

// port encodes an input or an output. Each dimension is a length, a name, or empty for an unnamed dynamic one.
func port(name string, elementType int, dims ...string) []byte {
	var shape []byte
	for _, dim := range dims {
		length, err := strconv.Atoi(dim)
		if err == nil {
			shape = append(shape, bytesField(1, intField(1, length))...)
		} else {
			shape = append(shape, bytesField(1, textField(2, dim))...)
		}
	}
	tensorType := bytesField(1, intField(1, elementType), bytesField(2, shape))
	return slices.Concat(textField(1, name), bytesField(2, tensorType))
}

func input(name string, elementType int, dims ...string) []byte {
	return bytesField(11, port(name, elementType, dims...))
}

func output(name string, elementType int, dims ...string) []byte {
	return bytesField(12, port(name, elementType, dims...))
}

func node(operator, result string, operands ...string) []byte {
	fields := [][]byte{textField(4, operator), textField(2, result)}
	for _, operand := range operands {
		fields = append(fields, textField(1, operand))
	}
	return bytesField(1, fields...)
}

// model encodes a model of opset 17 from its inputs, nodes and outputs.
func model(parts ...[]byte) []byte {
	return slices.Concat(intField(1, 8), bytesField(8, intField(2, 17)), bytesField(7, parts...))
}

func identityModel(elementType int, dims ...string) []byte {
	return model(input("x", elementType, dims...), node("Identity", "y", "x"), output("y", elementType, dims...))
}

func gatherModel() []byte {
	return model(input("table", onnxFloat32, "rows"), input("ids", onnxInt64, ""),
		node("Gather", "y", "table", "ids"), output("y", onnxFloat32, ""))
}

// reshapeModel has a host value, its input "shape".
func reshapeModel() []byte {
	return model(input("x", onnxFloat32, "batch", "2"), input("shape", onnxInt64, "1"),
		node("Reshape", "flat", "x", "shape"), node("Tanh", "y", "flat"), output("y", onnxFloat32, ""))
}

func unsupportedModel() []byte {
	return model(input("x", onnxFloat32, "2"), node("Frobnicate", "a", "x"), node("NonZero", "y", "a"),
		output("y", onnxInt64, "1", ""))
}

func writeTemp(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o666))
	return path
}

// writeCase writes a test folder with one data set, for a model with one output.
func writeCase(t *testing.T, dir string, model []byte, want onnx.Array, inputs ...onnx.Array) {
	dataSet := filepath.Join(dir, "test_data_set_0")
	require.NoError(t, os.MkdirAll(dataSet, 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "model.onnx"), model, 0o666))
	require.NoError(t, onnx.WriteArray(filepath.Join(dataSet, "output_0.pb"), want, ""))
	for i, array := range inputs {
		require.NoError(t, onnx.WriteArray(filepath.Join(dataSet, fmt.Sprintf("input_%d.pb", i)), array, ""))
	}
}

func vector[T float32 | int64](elements ...T) onnx.Array { return onnx.NewArray(elements) }
