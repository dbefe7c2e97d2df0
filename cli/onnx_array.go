package cli

import (
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform/kernel"
)

// An arrayType handles arrays of one element type, for code that learns the type only as it runs.
type arrayType struct {
	// numpy is NumPy's code for the type, without a byte order. It is empty if NumPy has no such type.
	numpy string
	// fromBytes returns an array with a copy of data, which holds little-endian elements in row-major order.
	fromBytes func(data []byte, shape []int) onnx.Array
	// toBytes is the reverse of fromBytes.
	toBytes func(onnx.Array) ([]byte, error)
	// compareExactly returns an error unless two arrays of one shape have equal elements.
	compareExactly func(got, want onnx.Array) error
}

// arrayTypes has every type that a model's input or output can have.
var arrayTypes = map[kernel.DType]arrayType{
	kernel.Bool:     newArrayType[kernel.Bool8]("b1"),
	kernel.Int8:     newArrayType[int8]("i1"),
	kernel.Int16:    newArrayType[int16]("i2"),
	kernel.Int32:    newArrayType[int32]("i4"),
	kernel.Int64:    newArrayType[int64]("i8"),
	kernel.Uint8:    newArrayType[uint8]("u1"),
	kernel.Uint16:   newArrayType[uint16]("u2"),
	kernel.Uint32:   newArrayType[uint32]("u4"),
	kernel.Uint64:   newArrayType[uint64]("u8"),
	kernel.Float16:  newArrayType[kernel.F16]("f2"),
	kernel.Float32:  newArrayType[float32]("f4"),
	kernel.Float64:  newArrayType[float64]("f8"),
	kernel.BFloat16: newArrayType[kernel.BF16](""),
}

func newArrayType[T kernel.Element](numpy string) arrayType {
	return arrayType{numpy, arrayFromBytes[T], arrayToBytes[T], compareExactly[T]}
}

func arrayFromBytes[T kernel.Element](data []byte, shape []int) onnx.Array {
	elements := make([]T, len(data)/kernel.DTypeOf[T]().Size())
	copy(kernel.Bytes(elements), data)
	if len(shape) == 0 {
		return onnx.Scalar(elements[0])
	}
	return onnx.NewArray(elements, shape...)
}

func arrayToBytes[T kernel.Element](array onnx.Array) ([]byte, error) {
	elements, err := onnx.Elements[T](array)
	return kernel.Bytes(elements), err
}
