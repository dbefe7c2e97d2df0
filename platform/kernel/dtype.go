package kernel

import (
	"fmt"
	"math"
	"strings"
	"unsafe"
)

// A DType is the type of a tensor's elements. The header has the same values.
type DType uint8

// The element types. Compiled kernels depend on their values, so a new one goes at the end.
const (
	// AnyDType lets a tensor parameter accept several types: those of [Param.Accepts], or by
	// default the [BasicDTypes]. No tensor has it.
	AnyDType DType = iota
	Float32
	Float16
	BFloat16
	Int32
	Int64
	Uint8
	Bool
	Int8
	Int16
	Uint16
	Uint32
	Uint64
	Float64
	// Float8E4M3 and Float8E5M2 are for storage: no bundled operation computes with them.
	Float8E4M3
	Float8E5M2
)

// Element is the set of Go types that stand for a [DType]. All are numeric, so generic code can
// convert a number to any of them.
type Element interface {
	float32 | F16 | BF16 | int32 | int64 | uint8 |
		Bool8 | int8 | int16 | uint16 | uint32 | uint64 | float64 | F8E4M3 | F8E5M2
}

// dtypeTable is all that is known of each element type. A row gives the Go type, the name of the
// constant, the short name and the C++ type. "make generate" copies the table to reprise.h.
var dtypeTable = [...]dtypeRow{
	AnyDType:   {name: "any"},
	Float32:    floatRow[float32]("Float32", "f32", "float", decodeFloat32, encodeFloat32),
	Float16:    smallFloatRow("Float16", "f16", "unsigned short", F16.Float32, ToF16),
	BFloat16:   smallFloatRow("BFloat16", "bf16", "unsigned short", BF16.Float32, ToBF16),
	Int32:      newRow[int32]("Int32", "i32", "int", signedKind),
	Int64:      newRow[int64]("Int64", "i64", "long long", signedKind),
	Uint8:      newRow[uint8]("Uint8", "u8", "unsigned char", unsignedKind),
	Bool:       newRow[Bool8]("Bool", "bool", "bool", boolKind),
	Int8:       newRow[int8]("Int8", "i8", "signed char", signedKind),
	Int16:      newRow[int16]("Int16", "i16", "short", signedKind),
	Uint16:     newRow[uint16]("Uint16", "u16", "unsigned short", unsignedKind),
	Uint32:     newRow[uint32]("Uint32", "u32", "unsigned int", unsignedKind),
	Uint64:     newRow[uint64]("Uint64", "u64", "unsigned long long", unsignedKind),
	Float64:    floatRow[float64]("Float64", "f64", "double", math.Float64frombits, math.Float64bits),
	Float8E4M3: smallFloatRow("Float8E4M3", "f8e4m3", "unsigned char", F8E4M3.Float32, ToF8E4M3),
	Float8E5M2: smallFloatRow("Float8E5M2", "f8e5m2", "unsigned char", F8E5M2.Float32, ToF8E5M2),
}

// A dtypeKind says how an element's bits are read.
type dtypeKind uint8

const (
	floatKind dtypeKind = iota + 1
	signedKind
	unsignedKind
	boolKind
)

// A dtypeRow describes one element type.
type dtypeRow struct {
	size int
	kind dtypeKind
	// constant is the type's identifier in Go and in the header, and name is what messages call it.
	constant, name string
	cType          string
	// zero is a value of the Go type. A type assertion on it tells which type that is.
	zero any
	// bitsOf returns the bits of a value, and whether it is of the Go type.
	bitsOf func(value any) (uint64, bool)
	// decode and encode convert between a float's bits and its value. Other kinds have neither.
	decode func(bits uint64) float64
	encode func(value float64) uint64
}

func newRow[T Element](constant, name, cType string, kind dtypeKind) dtypeRow {
	var zero T
	return dtypeRow{
		size: int(unsafe.Sizeof(zero)), kind: kind,
		constant: constant, name: name, cType: cType,
		zero: zero, bitsOf: bitsOf[T],
	}
}

func floatRow[T Element](
	constant, name, cType string, decode func(uint64) float64, encode func(float64) uint64,
) dtypeRow {
	row := newRow[T](constant, name, cType, floatKind)
	row.decode = decode
	row.encode = encode
	return row
}

// smallFloatRow describes a float that Go holds as its bits, and converts by way of float32.
func smallFloatRow[T Element](constant, name, cType string, widen func(T) float32, narrow func(float32) T) dtypeRow {
	decode := func(bits uint64) float64 { return float64(widen(T(bits))) }
	encode := func(value float64) uint64 { return uint64(narrow(float32(value))) }
	return floatRow[T](constant, name, cType, decode, encode)
}

func bitsOf[T Element](value any) (bits uint64, ok bool) {
	element, ok := value.(T)
	*(*T)(unsafe.Pointer(&bits)) = element
	return bits, ok
}

// row returns d's row. For a value that is no element type, its size and kind are zero.
func (d DType) row() *dtypeRow {
	if int(d) >= len(dtypeTable) {
		return &dtypeTable[AnyDType]
	}
	return &dtypeTable[d]
}

// DTypes returns every element type, in order of value.
func DTypes() []DType {
	all := make([]DType, 0, len(dtypeTable))
	for d := AnyDType + 1; int(d) < len(dtypeTable); d++ {
		all = append(all, d)
	}
	return all
}

// Size returns the bytes in one element, or 0 if d is not an element type.
func (d DType) Size() int { return d.row().size }

// IsFloat reports whether d is a floating-point type, of any width.
func (d DType) IsFloat() bool { return d.row().kind == floatKind }

// IsBasicFloat reports whether d is Float32, Float16 or BFloat16. Those are the types that are
// computed in float32, and that the header's load, store and Pack take.
func (d DType) IsBasicFloat() bool { return d.IsFloat() && BasicDTypes.Has(d) }

// IsSigned reports whether d is a signed integer type.
func (d DType) IsSigned() bool { return d.row().kind == signedKind }

// CType returns the C++ type of one element, or "" if d is not an element type. A float of fewer
// than 32 bits is held as its bits, in an unsigned integer.
func (d DType) CType() string { return d.row().cType }

func (d DType) String() string {
	if int(d) >= len(dtypeTable) {
		return fmt.Sprintf("dtype(%d)", uint8(d))
	}
	return d.row().name
}

// DTypeOf returns the element type that T stands for.
func DTypeOf[T Element]() DType {
	for d := range dtypeTable {
		if _, ok := dtypeTable[d].zero.(T); ok {
			return DType(d)
		}
	}
	panic(fmt.Sprintf("%T is an Element, but has no row in dtypeTable", T(0)))
}

// Bytes returns the memory of s, without copying it.
func Bytes[T Element](s []T) []byte {
	size := int(unsafe.Sizeof(T(0)))
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*size)
}

// A DTypeSet is a set of element types, with one bit for each. The | operator joins two sets.
type DTypeSet uint32

// BasicDTypes are the types that every driver supports, and that a parameter of [AnyDType] accepts
// by default. The set never grows, so code that handles just these is never given another.
const BasicDTypes DTypeSet = 1<<Float32 | 1<<Float16 | 1<<BFloat16 | 1<<Int32 | 1<<Int64 | 1<<Uint8

// NewDTypeSet returns the set of the given types.
func NewDTypeSet(dtypes ...DType) DTypeSet {
	var set DTypeSet
	for _, d := range dtypes {
		set |= 1 << d
	}
	return set
}

// Has reports whether d is in the set.
func (s DTypeSet) Has(d DType) bool { return s>>d&1 != 0 }

func (s DTypeSet) String() string {
	var names []string
	for _, d := range DTypes() {
		if s.Has(d) {
			names = append(names, d.String())
		}
	}
	return "{" + strings.Join(names, ", ") + "}"
}
