package onnx

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A Value is an input of a model: a [*platform.Tensor] on the device, or an [Array] on the host.
type Value interface{ Layout() kernel.Layout }

// An Array is a tensor's elements on the host, in row-major order. The zero Array is not valid.
type Array struct {
	layout kernel.Layout
	data   []byte
	// err says why NewArray could make none. It is reported where the array is used.
	err error
}

// NewArray returns an array that uses data in place. With no shape it has one dimension. If the shape does not fit the
// data, the call that is given the array says so.
func NewArray[T kernel.Element](data []T, shape ...int) Array {
	if len(shape) == 0 {
		shape = []int{len(data)}
	}
	return newArray(kernel.DTypeOf[T](), shape, kernel.Bytes(data))
}

// Scalar returns an array with one element and no dimensions.
func Scalar[T kernel.Element](value T) Array {
	return newArray(kernel.DTypeOf[T](), nil, kernel.Bytes([]T{value}))
}

func newArray(dtype kernel.DType, shape []int, data []byte) Array {
	layout, err := kernel.NewLayout(dtype, shape...)
	if err == nil && layout.Span() != len(data) {
		err = invalid("%d elements do not make the shape %v", len(data)/dtype.Size(), shape)
	}
	return Array{layout, data, err}
}

// Layout returns the array's type and shape.
func (a Array) Layout() kernel.Layout { return a.layout }

// Elements returns a copy of an array's elements. T must be its type.
func Elements[T kernel.Element](a Array) ([]T, error) {
	if a.err != nil {
		return nil, a.err
	}
	if a.layout.DType() == kernel.AnyDType {
		return nil, invalid("the array is the zero Array; if it is an output, the model has none of that name")
	}
	if a.layout.DType() != kernel.DTypeOf[T]() {
		return nil, invalid("the array is %v, not %v", a.layout, kernel.DTypeOf[T]())
	}
	return elementsOf[T](a), nil
}

// elementsOf makes a copy, because data that lies in a model's file may be misaligned.
func elementsOf[T kernel.Element](a Array) []T {
	elements := make([]T, a.layout.Len())
	copy(kernel.Bytes(elements), a.data)
	return elements
}

// borrowElements is elementsOf for a caller that neither keeps nor changes them. It copies only misaligned data.
func borrowElements[T kernel.Element](a Array) []T {
	start := unsafe.Pointer(unsafe.SliceData(a.data))
	if len(a.data) == 0 || uintptr(start)%uintptr(a.layout.DType().Size()) != 0 {
		return elementsOf[T](a)
	}
	return unsafe.Slice((*T)(start), a.layout.Len())
}

func (a Array) arg() *kernel.Arg { return &kernel.Arg{Layout: a.layout, Data: a.data} }

func (a Array) ints() []int {
	arg := a.arg()
	ints := make([]int, a.layout.Len())
	for i := range ints {
		ints[i] = int(arg.LoadInt(i))
	}
	return ints
}

// Float64s returns the elements of an array of any type, as float64s.
func (a Array) Float64s() []float64 {
	if a.err != nil {
		return nil
	}
	arg := a.arg()
	floats := make([]float64, a.layout.Len())
	for i := range floats {
		floats[i] = arg.LoadFloat64(i)
	}
	return floats
}

// An elementType is one of ONNX's element types that Reprise has, with the transfers of an array of it.
type elementType struct {
	dtype       kernel.DType
	constant    func(*platform.Scope, Array) *platform.Tensor
	upload      func(context.Context, *platform.Stream, *platform.Tensor, Array) error
	startUpload func(context.Context, *platform.Stream, *platform.Tensor, Array) error
	download    func(context.Context, *platform.Stream, *platform.Tensor) ([]byte, error)

	startDownload func(context.Context, *platform.Stream, *platform.Tensor) (pendingBytes, error)
}

// elementTypes is by ONNX's number for each.
var elementTypes = map[int64]elementType{
	1:  elementTypeFor[float32](),
	2:  elementTypeFor[uint8](),
	3:  elementTypeFor[int8](),
	4:  elementTypeFor[uint16](),
	5:  elementTypeFor[int16](),
	6:  elementTypeFor[int32](),
	7:  elementTypeFor[int64](),
	9:  elementTypeFor[kernel.Bool8](),
	10: elementTypeFor[kernel.F16](),
	11: elementTypeFor[float64](),
	12: elementTypeFor[uint32](),
	13: elementTypeFor[uint64](),
	16: elementTypeFor[kernel.BF16](),
}

// otherTypes names the types that ONNX has too.
var otherTypes = map[int64]string{
	8: "string", 14: "complex64", 15: "complex128", 17: "float8e4m3fn", 18: "float8e4m3fnuz", 19: "float8e5m2",
	20: "float8e5m2fnuz", 21: "uint4", 22: "int4", 23: "float4e2m1", 24: "float8e8m0", 25: "uint2", 26: "int2",
}

// dtypeOf returns the type with that number, or else says which it is that Reprise lacks.
func dtypeOf(number int64) (_ kernel.DType, lacking string) {
	if known, ok := elementTypes[number]; ok {
		return known.dtype, ""
	}
	if name, ok := otherTypes[number]; ok {
		return kernel.AnyDType, "the element type " + name
	}
	return kernel.AnyDType, fmt.Sprint("the element type numbered ", number)
}

// typeNumbers is the reverse of elementTypes.
var typeNumbers = func() map[kernel.DType]int64 {
	numbers := map[kernel.DType]int64{}
	for number, t := range elementTypes {
		numbers[t.dtype] = number
	}
	return numbers
}()

func transfersOf(dtype kernel.DType) elementType { return elementTypes[typeNumbers[dtype]] }

func elementTypeFor[T kernel.Element]() elementType {
	return elementType{
		dtype: kernel.DTypeOf[T](),
		constant: func(s *platform.Scope, a Array) *platform.Tensor {
			return s.View(platform.Const(s, elementsOf[T](a)), platform.Reshape(a.layout.Shape()...))
		},
		upload: func(ctx context.Context, stream *platform.Stream, t *platform.Tensor, a Array) error {
			return platform.Upload(ctx, stream, t, borrowElements[T](a))
		},
		startUpload: func(ctx context.Context, stream *platform.Stream, t *platform.Tensor, a Array) error {
			return platform.StartUpload(ctx, stream, t, borrowElements[T](a))
		},
		download: func(ctx context.Context, stream *platform.Stream, t *platform.Tensor) ([]byte, error) {
			elements := make([]T, t.Len())
			err := platform.Download(ctx, stream, t, elements)
			return kernel.Bytes(elements), err
		},
		startDownload: startDownload[T],
	}
}

// Download waits for a tensor, and returns its elements. It is a sync, as [platform.Download] is.
func Download(ctx context.Context, stream *platform.Stream, t *platform.Tensor) (Array, error) {
	transfers := transfersOf(t.DType())
	if transfers.download == nil {
		return Array{}, invalid("an array cannot hold %v", t)
	}
	data, err := transfers.download(ctx, stream, t)
	if err != nil {
		return Array{}, err
	}
	return newArray(t.DType(), t.Shape(), data), nil
}

// FromArray returns a new tensor with an array's elements, which the caller owns. Unlike [platform.FromSlice] it does
// not wait. The array may be changed at once.
func FromArray(ctx context.Context, stream *platform.Stream, a Array) (*platform.Tensor, error) {
	return upload(ctx, stream, a, transfersOf(a.layout.DType()).startUpload)
}

func upload(
	ctx context.Context, stream *platform.Stream, a Array,
	send func(context.Context, *platform.Stream, *platform.Tensor, Array) error,
) (*platform.Tensor, error) {
	if a.err != nil {
		return nil, a.err
	}
	if send == nil {
		return nil, invalid("a model cannot take an array of %v", a.layout.DType())
	}
	t, err := stream.Empty(ctx, a.layout.DType(), a.layout.Shape()...)
	if err != nil {
		return nil, err
	}
	if err := send(ctx, stream, t, a); err != nil {
		_ = platform.Free(t) // the first error says more
		return nil, err
	}
	return t, nil
}
