package kernel

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/x448/float16"
)

// A DType is the type of a tensor's elements. The values match the header's
// reprise::DType.
type DType uint8

// The element types.
const (
	// AnyDType lets a tensor parameter accept every type. No tensor has it.
	AnyDType DType = iota
	Float32
	Float16
	BFloat16
	Int32
	Int64
	Uint8
)

// Size returns the bytes in one element, or 0 if d is not an element type.
func (d DType) Size() int {
	switch d {
	case Uint8:
		return 1
	case Float16, BFloat16:
		return 2
	case Float32, Int32:
		return 4
	case Int64:
		return 8
	default:
		return 0
	}
}

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return d == Float32 || d == Float16 || d == BFloat16 }

func (d DType) String() string {
	if names := [...]string{"any", "f32", "f16", "bf16", "i32", "i64", "u8"}; int(d) < len(names) {
		return names[d]
	}
	return fmt.Sprintf("dtype(%d)", uint8(d))
}

// Element is the set of Go types that stand for a [DType].
type Element interface {
	float32 | F16 | BF16 | int32 | int64 | uint8
}

// DTypeOf returns the element type that T stands for.
func DTypeOf[T Element]() DType {
	var zero T
	switch any(zero).(type) {
	case float32:
		return Float32
	case F16:
		return Float16
	case BF16:
		return BFloat16
	case int32:
		return Int32
	case int64:
		return Int64
	default:
		return Uint8
	}
}

// Bytes returns the memory of s, without copying it.
func Bytes[T Element](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*DTypeOf[T]().Size())
}

// F16 holds the bits of an IEEE half-precision number.
type F16 uint16

// ToF16 rounds v to the nearest F16, ties to even.
func ToF16(v float32) F16 { return F16(float16.Fromfloat32(v)) }

// Float32 widens h exactly.
func (h F16) Float32() float32 { return float16.Float16(h).Float32() }

// BF16 holds the bits of a bfloat16: the upper half of a float32.
type BF16 uint16

// ToBF16 rounds v to the nearest BF16, ties to even.
func ToBF16(v float32) BF16 {
	bits := math.Float32bits(v)
	if math.IsNaN(float64(v)) {
		return BF16(bits>>16 | 0x40) // rounding could carry a NaN into infinity
	}
	return BF16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float32 widens b exactly.
func (b BF16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }
