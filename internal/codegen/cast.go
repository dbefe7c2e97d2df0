package codegen

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/reprise/reprise/platform/kernel"
)

// Cast converts v, as [kernel.Arg] converts what it stores. The 8-bit floats cannot be converted.
func (v Value) Cast(to kernel.DType) Value {
	from := v.DType()
	if from == to {
		return v
	}
	if (isHalf(from) || isHalf(to)) && from != kernel.Float32 && to != kernel.Float32 {
		v = v.Cast(kernel.Float32)
	}
	return v.p.value(node{kind: castNode, dtype: to, args: []nodeID{v.id}})
}

// Widen returns a 16-bit float as a float32, and any other value as it is.
func (v Value) Widen() Value {
	if isHalf(v.DType()) {
		return v.Cast(kernel.Float32)
	}
	return v
}

func isHalf(dtype kernel.DType) bool { return dtype == kernel.Float16 || dtype == kernel.BFloat16 }

// cType returns the C++ type that holds a value. A Bool is a byte, since memory may hold any.
func cType(dtype kernel.DType) string {
	if dtype == kernel.Bool {
		return kernel.Uint8.CType()
	}
	return dtype.CType()
}

// castCPP returns a cast node's C++, with $0 for its argument.
func castCPP(from, to kernel.DType) string {
	switch {
	case isHalf(from):
		return fmt.Sprintf("from_%v($0)", from)
	case isHalf(to):
		return fmt.Sprintf("to_%v($0)", to)
	case from == kernel.Bool || to == kernel.Bool:
		return "$0 != 0"
	case from.IsFloat() && !to.IsFloat():
		return fmt.Sprintf("gen::saturate<%s>($0)", cType(to))
	default:
		return fmt.Sprintf("(%s)$0", cType(to))
	}
}

// convert returns a cast node's function in Go.
func convert(from, to kernel.DType) func(bits uint64) uint64 {
	switch {
	case from == to:
		return func(bits uint64) uint64 { return bits }
	case from == kernel.Float16:
		return func(bits uint64) uint64 { return uint64(math.Float32bits(kernel.F16(bits).Float32())) }
	case from == kernel.BFloat16:
		return func(bits uint64) uint64 { return bits << 16 }
	case to == kernel.Float16:
		return func(bits uint64) uint64 { return uint64(kernel.ToF16(math.Float32frombits(uint32(bits)))) }
	case to == kernel.BFloat16:
		return func(bits uint64) uint64 { return uint64(kernel.ToBF16(math.Float32frombits(uint32(bits)))) }
	case !from.IsFloat() && !to.IsFloat() && from != kernel.Bool && to != kernel.Bool:
		return func(bits uint64) uint64 { return extend(to, bits) }
	}

	// The rarer conversions go through memory, where package kernel defines them.
	var source, result [8]byte
	in := kernel.Arg{Layout: kernel.ScalarArg(from, 0).Layout, Data: source[:]}
	out := kernel.Arg{Layout: kernel.ScalarArg(to, 0).Layout, Data: result[:]}
	return func(bits uint64) uint64 {
		binary.LittleEndian.PutUint64(source[:], bits)
		switch {
		case from.IsFloat():
			out.StoreFloat64(0, in.LoadFloat64(0))
		case from.IsSigned():
			out.StoreInt(0, in.LoadInt(0))
		default:
			out.StoreUint(0, in.LoadUint(0))
		}
		return extend(to, binary.LittleEndian.Uint64(result[:]))
	}
}

// extend keeps the bits that a type has, and extends a signed integer's sign.
func extend(dtype kernel.DType, bits uint64) uint64 {
	unused := 64 - 8*dtype.Size()
	if dtype.IsSigned() {
		return uint64(int64(bits<<unused) >> unused)
	}
	return bits << unused >> unused
}
