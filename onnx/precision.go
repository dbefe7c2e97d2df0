package onnx

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/reprise/reprise/platform"
)

// With [Config.Precision], a value that the model has as float32 may be narrow: held in that 16-bit type. Products make
// narrow values, and most other operators keep them so. Whatever meets a true float32 becomes one, which is how a mask
// of float32's extremes keeps its meaning. The casts that this takes cost nothing once a graph is fused.

// A precision says what an operator does with the values that the model has as float32.
type precision uint8

const (
	// promoting makes its result narrow if some input is, and the others are mild.
	promoting precision = iota
	// narrowing makes its inputs narrow. It sums in float32 all the same.
	narrowing
	// widening works in float32, since its result could overflow or lose what matters.
	widening
	// untouched takes each input as it is.
	untouched
)

// narrows reports whether an input is always made narrow. An attention's mask is not.
func (op *operator) narrows(input int) bool {
	return op.precision == narrowing && !slices.Contains(op.keptWide, input)
}

// isMild reports whether float16 can stand for an array of float32s: none overflows, and the largest is not tiny.
func isMild(a Array) bool {
	const least, greatest = 1e-4, 6e4
	peak := float64(finitePeak(a.data))
	return peak == 0 || peak >= least && peak <= greatest
}

// finitePeak returns the largest finite magnitude among float32s. Magnitudes are in the same order as their bits.
func finitePeak(data []byte) float32 {
	const sign, infinity = 1 << 31, 0xff << 23
	var peak uint32
	for ; len(data) >= 4; data = data[4:] {
		magnitude := binary.LittleEndian.Uint32(data) &^ sign
		if magnitude > peak && magnitude < infinity {
			peak = magnitude
		}
	}
	return math.Float32frombits(peak)
}

// inPrecision computes a node's first output. If narrow is set, it is the type that stands in for float32.
func (c *call) inPrecision(n *node, narrow platform.DType) *tensor {
	narrowResult := narrow != 0 && c.matchPrecision(n, narrow)
	first := n.compute(c)
	if narrowResult && !c.failed() && !c.staysWide && first.DType() == platform.Float32 {
		return c.as(first, narrow)
	}
	return first
}

// matchPrecision casts a call's inputs to suit its operator. It returns whether a float32 result is to be made narrow.
func (c *call) matchPrecision(n *node, narrow platform.DType) (narrowResult bool) {
	var floats []int
	anyNarrow, anyWide, allMild := false, false, true
	for i, t := range c.in {
		if t == nil || c.values[i].dtype != platform.Float32 {
			continue
		}
		floats = append(floats, i)
		if t.DType() == narrow {
			anyNarrow = true
		} else {
			anyWide = true
			allMild = allMild && c.values[i].isMild()
		}
	}

	kind := c.precisionOf(n)
	for _, i := range floats {
		switch {
		case kind == narrowing && n.spec.narrows(i):
			c.in[i] = c.as(c.in[i], narrow)
		case kind == widening || kind == promoting && anyWide:
			c.in[i] = c.as(c.in[i], platform.Float32)
		}
	}
	return kind == promoting && anyNarrow && allMild
}

// precisionOf makes two exceptions to the table.
func (c *call) precisionOf(n *node) precision {
	isSquare := n.operator == "Mul" && n.inputs[0] == n.inputs[1]
	// An outer product has no sum for tensor cores to do. It is how positions become angles, which need every bit.
	isOuter := n.operator == "MatMul" && c.in[0].Dim(-1) == 1
	if isSquare || isOuter {
		return widening
	}
	return n.spec.precision
}
