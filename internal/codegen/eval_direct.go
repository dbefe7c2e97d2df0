package codegen

import (
	"math"

	"github.com/reprise/reprise/platform/kernel"
)

// A function's form makes a Go call for each point, which costs several times as much as an addition. This file has
// loops without that call for the commonest functions. Each gives what the form gives.

// A directLoop computes a function of two arguments for a block. A function of one ignores y.
type directLoop func(out, x, y []uint64)

type typedFunction struct {
	function *Function
	// dtype is that of the arguments.
	dtype kernel.DType
}

var directLoops = map[typedFunction]directLoop{
	{Add, kernel.Float32}:     addFloat32,
	{Sub, kernel.Float32}:     subFloat32,
	{Mul, kernel.Float32}:     mulFloat32,
	{Div, kernel.Float32}:     divFloat32,
	{Less, kernel.Float32}:    lessFloat32,
	{Add, kernel.Int32}:       addInt32,
	{Add, kernel.Int64}:       addInt64,
	{Mul, kernel.Int32}:       mulInt32,
	{Mul, kernel.Int64}:       mulInt64,
	{Less, kernel.Int32}:      lessSigned,
	{Less, kernel.Int64}:      lessSigned,
	{LessEqual, kernel.Int32}: lessEqualSigned,
	{LessEqual, kernel.Int64}: lessEqualSigned,
	{Equal, kernel.Int32}:     equalSigned,
	{Equal, kernel.Int64}:     equalSigned,
	{And, kernel.Bool}:        andBool,
	{Or, kernel.Bool}:         orBool,
	{Not, kernel.Bool}:        notBool,
}

// directLoopOf returns the loop for a call, or nil if it has none.
func (p *Program) directLoopOf(n *node) directLoop {
	return directLoops[typedFunction{n.function, p.nodes[n.args[0]].dtype}]
}

func asFloat32(bits uint64) float32 { return math.Float32frombits(uint32(bits)) }

func float32Bits(v float32) uint64 { return uint64(math.Float32bits(v)) }

func addFloat32(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = float32Bits(asFloat32(x[i]) + asFloat32(y[i]))
	}
}

func subFloat32(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = float32Bits(asFloat32(x[i]) - asFloat32(y[i]))
	}
}

func mulFloat32(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = float32Bits(asFloat32(x[i]) * asFloat32(y[i]))
	}
}

func divFloat32(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = float32Bits(asFloat32(x[i]) / asFloat32(y[i]))
	}
}

func lessFloat32(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = toBool(asFloat32(x[i]) < asFloat32(y[i]))
	}
}

func addInt32(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = uint64(int32(x[i] + y[i]))
	}
}

func addInt64(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = x[i] + y[i]
	}
}

func mulInt32(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = uint64(int32(x[i] * y[i]))
	}
}

func mulInt64(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = x[i] * y[i]
	}
}

func lessSigned(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = toBool(int64(x[i]) < int64(y[i]))
	}
}

func lessEqualSigned(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = toBool(int64(x[i]) <= int64(y[i]))
	}
}

func equalSigned(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = toBool(x[i] == y[i])
	}
}

func andBool(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = toBool(x[i] != 0) & toBool(y[i] != 0)
	}
}

func orBool(out, x, y []uint64) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = toBool(x[i]|y[i] != 0)
	}
}

func notBool(out, x, _ []uint64) {
	for i, bits := range x[:len(out)] {
		out[i] = toBool(bits == 0)
	}
}

func chooseBlock(out, conditions, yes, no []uint64) {
	conditions, yes, no = conditions[:len(out)], yes[:len(out)], no[:len(out)]
	for i := range out {
		mask := -toBool(conditions[i] != 0)
		out[i] = yes[i]&mask | no[i]&^mask
	}
}

// blockCast is [convert] for a block. Launches may share the result.
func blockCast(from, to kernel.DType) func(out, in []uint64) {
	if from == kernel.Int32 && to == kernel.Int64 {
		return func(out, in []uint64) { copy(out, in) } // the sign is already extended
	}
	if from == kernel.Int64 && to == kernel.Int32 {
		return func(out, in []uint64) {
			for i, bits := range in[:len(out)] {
				out[i] = uint64(int32(bits))
			}
		}
	}
	return func(out, in []uint64) {
		cast := convert(from, to) // it may have memory of its own, so launches cannot share it
		for i, bits := range in[:len(out)] {
			out[i] = cast(bits)
		}
	}
}
