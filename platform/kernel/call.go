package kernel

import (
	"fmt"
	"math"
	"unsafe"
)

// A Call is one launch, as a Go body sees it. The body must keep no part of it.
type Call struct {
	Grid Grid
	// Args has one entry for each of the kernel's parameters.
	Args []Arg
	// Again is the Go counterpart of a spin loop. A body must never block; one that
	// waits for the host sets Again and returns. It is called again later, and its
	// stream makes no progress in the meantime.
	Again bool
	// Report is how [Call.Assert] reaches the backend, which sets it for a kernel that asserts.
	Report func(Failure)
}

// An Arg is a scalar or a tensor in host memory.
type Arg struct {
	// Layout is the tensor's layout; for a scalar it gives the type.
	Layout Layout
	// Data runs from the first element to the end of the last.
	Data []byte
}

// ScalarArg returns the argument that holds a scalar of a valid type, from the low bytes of bits.
func ScalarArg(dtype DType, bits uint64) Arg {
	layout, _ := NewLayout(dtype)
	return Arg{layout, Bytes([]int64{int64(bits)})[:dtype.Size()]}
}

// Bits returns a value as an element of the type, in the low bytes. An integer type must hold it exactly.
func (d DType) Bits(value float64) (uint64, error) {
	layout, err := NewLayout(d)
	if err != nil {
		return 0, err
	}
	var bits [1]int64
	element := Arg{Layout: layout, Data: Bytes(bits[:])}
	if d.IsFloat() {
		element.Store(0, float32(value))
		return uint64(bits[0]), nil
	}
	element.StoreInt(0, int64(value))
	if float64(element.LoadInt(0)) != value || value >= math.MaxInt64 {
		return 0, invalid("%v cannot hold %v", d, value)
	}
	return uint64(bits[0]), nil
}

// Elements returns a's memory as a slice, to be indexed by [Layout.Offset]. It
// panics if T is not a's element type.
func Elements[T Element](a *Arg) []T {
	dtype := DTypeOf[T]()
	if dtype != a.Layout.DType() {
		panic(fmt.Sprintf("the argument is %v, not %v", a.Layout, dtype))
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(a.Data))), len(a.Data)/dtype.Size())
}

// Tensor returns the elements of the i-th argument; see [Elements].
func Tensor[T Element](c *Call, i int) []T { return Elements[T](&c.Args[i]) }

// Int returns the i-th argument, a scalar, as an int.
func (c *Call) Int(i int) int { return int(c.Args[i].LoadInt(0)) }

// Float returns the i-th argument, a scalar, as a float32.
func (c *Call) Float(i int) float32 { return c.Args[i].Load(0) }

// Load returns the element at offset as a float32, whatever its type.
func (a *Arg) Load(offset int) float32 {
	switch a.Layout.DType() {
	case Float32:
		return Elements[float32](a)[offset]
	case Float16:
		return Elements[F16](a)[offset].Float32()
	case BFloat16:
		return Elements[BF16](a)[offset].Float32()
	default:
		return float32(a.LoadInt(offset))
	}
}

// LoadInt returns the element at offset as an int64. A float is converted as
// [Arg.Store] converts it.
func (a *Arg) LoadInt(offset int) int64 {
	switch a.Layout.DType() {
	case Int32:
		return int64(Elements[int32](a)[offset])
	case Int64:
		return Elements[int64](a)[offset]
	case Uint8:
		return int64(a.Data[offset])
	default:
		return saturate(a.Load(offset), math.MinInt64, math.MaxInt64)
	}
}

// Store writes v at offset. A narrower float rounds to nearest; an integer
// rounds toward zero and saturates, with NaN giving 0.
func (a *Arg) Store(offset int, v float32) {
	switch a.Layout.DType() {
	case Float32:
		Elements[float32](a)[offset] = v
	case Float16:
		Elements[F16](a)[offset] = ToF16(v)
	case BFloat16:
		Elements[BF16](a)[offset] = ToBF16(v)
	case Int32:
		a.StoreInt(offset, saturate(v, math.MinInt32, math.MaxInt32))
	case Uint8:
		a.StoreInt(offset, saturate(v, 0, math.MaxUint8))
	default:
		a.StoreInt(offset, saturate(v, math.MinInt64, math.MaxInt64))
	}
}

// StoreInt writes v at offset. A narrower integer keeps the low bits.
func (a *Arg) StoreInt(offset int, v int64) {
	switch a.Layout.DType() {
	case Int32:
		Elements[int32](a)[offset] = int32(v)
	case Int64:
		Elements[int64](a)[offset] = v
	case Uint8:
		a.Data[offset] = uint8(v)
	default:
		a.Store(offset, float32(v))
	}
}

func saturate(v float32, low, high int64) int64 {
	switch {
	case math.IsNaN(float64(v)):
		return 0
	case v <= float32(low):
		return low
	case v >= float32(high):
		return high
	default:
		return int64(v)
	}
}
