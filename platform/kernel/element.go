package kernel

import (
	"math"

	"github.com/x448/float16"
)

// This file has the Go types for elements that Go has no numeric type for.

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

// F8E4M3 holds the bits of an OCP 8-bit float with 4 bits of exponent and 3 of fraction, which
// PyTorch calls float8_e4m3fn. Its largest value is 448, and it has no infinity.
type F8E4M3 uint8

// ToF8E4M3 rounds v to the nearest F8E4M3, ties to even. A value that is too large gives NaN.
func ToF8E4M3(v float32) F8E4M3 { return F8E4M3(e4m3.encode(v)) }

// Float32 widens f exactly.
func (f F8E4M3) Float32() float32 { return e4m3.decode(uint8(f)) }

// F8E5M2 holds the bits of an OCP 8-bit float with 5 bits of exponent and 2 of fraction, which
// PyTorch calls float8_e5m2. Its largest finite value is 57344.
type F8E5M2 uint8

// ToF8E5M2 rounds v to the nearest F8E5M2, ties to even. A value that is too large gives infinity.
func ToF8E5M2(v float32) F8E5M2 { return F8E5M2(e5m2.encode(v)) }

// Float32 widens f exactly.
func (f F8E5M2) Float32() float32 { return e5m2.decode(uint8(f)) }

// A float8Format describes an 8-bit float: a sign bit, and then a 7-bit magnitude that is made of
// an exponent and a fraction.
type float8Format struct {
	fractionBits int
	// minExponent is the exponent of the least normal number, which subnormal numbers share.
	minExponent int
	// overflow is the least magnitude that is not finite. All above it are NaN.
	overflow uint8
}

const float8Sign, float8NaN = 0x80, 0x7f

var (
	e4m3 = float8Format{fractionBits: 3, minExponent: -6, overflow: float8NaN}
	e5m2 = float8Format{fractionBits: 2, minExponent: -14, overflow: 0x7c}
)

func (f float8Format) decode(bits uint8) float32 {
	magnitude := bits &^ float8Sign
	var value float64
	switch {
	case magnitude == float8NaN || magnitude > f.overflow:
		value = math.NaN()
	case magnitude == f.overflow:
		value = math.Inf(1)
	default:
		// What is left of the magnitude is the significand, with its leading 1 unless it is subnormal.
		aboveMin := max(int(magnitude)>>f.fractionBits-1, 0)
		significand := int(magnitude) - aboveMin<<f.fractionBits
		value = math.Ldexp(float64(significand), f.minExponent+aboveMin-f.fractionBits)
	}
	if bits&float8Sign != 0 {
		value = -value
	}
	return float32(value)
}

func (f float8Format) encode(v float32) uint8 {
	sign := uint8(math.Float32bits(v)>>24) & float8Sign
	value := math.Abs(float64(v))
	if math.IsNaN(value) {
		return sign | float8NaN
	}
	if math.IsInf(value, 0) {
		return sign | f.overflow
	}
	exponent := max(math.Ilogb(value), f.minExponent)
	significand := int(math.RoundToEven(math.Ldexp(value, f.fractionBits-exponent)))
	// Adding the significand carries its leading 1, and any carry from rounding, into the exponent.
	magnitude := (exponent-f.minExponent)<<f.fractionBits + significand
	return sign | uint8(min(magnitude, int(f.overflow)))
}

func decodeFloat32(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits))) }

func encodeFloat32(value float64) uint64 { return uint64(math.Float32bits(float32(value))) }

// Bool8 is an element of type [Bool]: a byte that is 0 for false and 1 for true. Reprise reads any
// other value as true, but a kernel's C++ bool may not.
type Bool8 uint8

// FromBools returns a copy of values as elements, ready to upload.
func FromBools(values []bool) []Bool8 {
	elements := make([]Bool8, len(values))
	for i, v := range values {
		elements[i] = Bool8(boolBits(v))
	}
	return elements
}

// ToBools returns a copy of elements as Go's bools.
func ToBools(elements []Bool8) []bool {
	values := make([]bool, len(elements))
	for i, e := range elements {
		values[i] = e != 0
	}
	return values
}

func boolBits(v bool) uint64 {
	if v {
		return 1
	}
	return 0
}
