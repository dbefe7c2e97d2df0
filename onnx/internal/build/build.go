// Package build writes ONNX's messages, sound or not, for tests. The numbers are those of the fields in onnx.proto.
package build

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/reprise/reprise/platform/kernel"
)

// Fields holds encoded fields of a message. Several are joined by concatenation.
type Fields = []byte

// A Type is ONNX's number for an element type.
type Type int

// The element types that tests use.
const (
	F32    Type = 1
	I64    Type = 7
	String Type = 8
	Bool   Type = 9
	F16    Type = 10
	Float8 Type = 17
)

// Domain is that of every function.
const Domain = "local"

func message(field protowire.Number, parts ...Fields) Fields {
	tag := protowire.AppendTag(nil, field, protowire.BytesType)
	return protowire.AppendBytes(tag, slices.Concat(parts...))
}

func text(field protowire.Number, value string) Fields { return message(field, []byte(value)) }

// names takes a list with spaces between its names, in which "_" stands for an absent value.
func names(field protowire.Number, list string) (fields Fields) {
	for name := range strings.FieldsSeq(list) {
		fields = append(fields, text(field, strings.TrimPrefix(name, "_"))...)
	}
	return fields
}

func numbers(field protowire.Number, values ...int) (fields Fields) {
	for _, value := range values {
		fields = protowire.AppendTag(fields, field, protowire.VarintType)
		fields = protowire.AppendVarint(fields, uint64(value))
	}
	return fields
}

// Model is a whole file at opset 21, whose graph has those nodes, weights, inputs and outputs.
func Model(graph ...Fields) Fields { return ModelAt(21, graph...) }

// ModelAt is [Model] at another opset.
func ModelAt(opset int, graph ...Fields) Fields {
	return slices.Concat(message(8, numbers(2, opset)), message(7, graph...))
}

// Input is a graph's input. Its shape is as in "batch 3 ?".
func Input(name string, dtype Type, shape string) Fields { return port(11, name, dtype, shape) }

// Output is a graph's output with a type and a shape.
func Output(name string, dtype Type, shape string) Fields { return port(12, name, dtype, shape) }

// Outputs is a graph's outputs with only their names.
func Outputs(list string) (fields Fields) {
	for name := range strings.FieldsSeq(list) {
		fields = append(fields, message(12, text(1, name))...)
	}
	return fields
}

func port(field protowire.Number, name string, dtype Type, shape string) Fields {
	var dims Fields
	for word := range strings.FieldsSeq(shape) {
		dim := text(2, strings.TrimPrefix(word, "?"))
		if length, err := strconv.Atoi(word); err == nil {
			dim = numbers(1, length)
		}
		dims = append(dims, message(1, dim)...)
	}
	tensorType := message(1, numbers(1, int(dtype)), message(2, dims))
	return message(field, text(1, name), message(2, tensorType))
}

// Node is a graph's node. An operator that begins with "local." calls a function. more has attributes and a [Name].
func Node(operator, inputs, outputs string, more ...Fields) Fields {
	return node(1, operator, inputs, outputs, more)
}

// Step is [Node] for the body of a function.
func Step(operator, inputs, outputs string, more ...Fields) Fields {
	return node(7, operator, inputs, outputs, more)
}

func node(field protowire.Number, operator, inputs, outputs string, more []Fields) Fields {
	kind := text(4, operator)
	if function, isCall := strings.CutPrefix(operator, Domain+"."); isCall {
		kind = slices.Concat(text(4, function), text(7, Domain))
	}
	return message(field, names(1, inputs), names(2, outputs), kind, slices.Concat(more...))
}

// Name names a node.
func Name(name string) Fields { return text(3, name) }

// Function is to be appended to a model. Its body has steps, defaults and an opset.
func Function(name, inputs, outputs string, body ...Fields) Fields {
	return message(25, text(1, name), text(10, Domain), names(4, inputs), names(5, outputs), slices.Concat(body...))
}

// FunctionOpset is a function's own opset.
func FunctionOpset(opset int) Fields { return message(9, numbers(2, opset)) }

// DefaultFloat is the default of a function's attribute.
func DefaultFloat(name string, value float32) Fields { return message(11, floatAttribute(name, value)) }

func floatAttribute(name string, value float32) Fields {
	tag := protowire.AppendTag(nil, 2, protowire.Fixed32Type)
	return slices.Concat(text(1, name), numbers(20, 1), protowire.AppendFixed32(tag, math.Float32bits(value)))
}

// Float is a node's attribute.
func Float(name string, value float32) Fields { return message(5, floatAttribute(name, value)) }

// Int is a node's attribute.
func Int(name string, value int) Fields {
	return message(5, text(1, name), numbers(20, 2), numbers(3, value))
}

// Text is a node's attribute.
func Text(name, value string) Fields {
	return message(5, text(1, name), numbers(20, 3), text(4, value))
}

// Ints is a node's attribute.
func Ints(name string, values ...int) Fields {
	return message(5, text(1, name), numbers(20, 7), numbers(8, values...))
}

// Graph is a node's attribute.
func Graph(name string, graph ...Fields) Fields {
	return message(5, text(1, name), numbers(20, 5), message(6, graph...))
}

// Then is an If's graph for true.
func Then(graph ...Fields) Fields { return Graph("then_branch", graph...) }

// Else is an If's graph for false.
func Else(graph ...Fields) Fields { return Graph("else_branch", graph...) }

// Reference is a node's attribute that stands for one of the enclosing function.
func Reference(name, target string) Fields { return message(5, text(1, name), text(21, target)) }

// Raw is a weight with those bytes, whether or not they fit.
func Raw(name string, dtype Type, data []byte, shape ...int) Fields {
	return message(5, text(8, name), numbers(2, int(dtype)), numbers(1, shape...), message(9, data))
}

// Floats is a weight. With no shape it is a scalar.
func Floats(name string, data []float32, shape ...int) Fields {
	return Raw(name, F32, kernel.Bytes(data), shape...)
}

// Int64s is a weight with one dimension, whose elements are listed one by one.
func Int64s(name string, data ...int) Fields {
	return message(5, text(8, name), numbers(2, int(I64)), numbers(1, len(data)), numbers(7, data...))
}

// Int64 is a scalar weight.
func Int64(name string, value int64) Fields { return Raw(name, I64, kernel.Bytes([]int64{value})) }

// External is a weight of float32s in another file.
func External(name, location string, offset int, shape ...int) Fields {
	where := message(13, text(1, "location"), text(2, location))
	start := message(13, text(1, "offset"), text(2, strconv.Itoa(offset)))
	return message(5, text(8, name), numbers(2, int(F32)), numbers(1, shape...), where, start, numbers(14, 1))
}
