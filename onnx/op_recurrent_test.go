package onnx_test

import (
	"math"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
)

// ONNX's own cases have no layer in both directions. This compares one with a node for each direction.
func TestBidirectionalLayer(t *testing.T) {
	const inputs, hidden = 2, 3
	waves := func(count int) []float32 {
		return lo.Times(count, func(i int) float32 { return float32(math.Sin(float64(i*i + count))) })
	}
	// Each operand also comes in its two halves.
	operand := func(name string, rows, columns int) b.Fields {
		return slices.Concat(b.Floats(name, waves(2*rows*columns), 2, rows, columns),
			b.Node("Split", name, name+"0 "+name+"1", b.Int("num_outputs", 2)))
	}
	for operator, gates := range map[string]int{"RNN": 1, "GRU": 3, "LSTM": 4} {
		for _, lengths := range [][]int{{4, 4}, {2, 3}} {
			f := openBytes(t, simRig(t), b.Model(b.Input("x", b.F32, "4 2 2"), b.Outputs("y h wantY wantH"),
				operand("w", gates*hidden, inputs), operand("r", gates*hidden, hidden), operand("s", 2, hidden),
				b.Floats("b", waves(4*gates*hidden), 2, 2*gates*hidden), b.Int64s("n", lengths...),
				b.Node("Split", "b", "b0 b1", b.Int("num_outputs", 2)),
				b.Node(operator, "x w r b n s", "y h", b.Text("direction", "bidirectional")),
				b.Node(operator, "x w0 r0 b0 n s0", "y0 h0"),
				b.Node(operator, "x w1 r1 b1 n s1", "y1 h1", b.Text("direction", "reverse")),
				b.Node("Concat", "y0 y1", "wantY", b.Int("axis", 1)),
				b.Node("Concat", "h0 h1", "wantH", b.Int("axis", 0))))
			out := f.infer(onnx.Inputs{"x": onnx.NewArray(waves(16), 4, 2, inputs)})
			assert.Equal(t, out["wantY"], out["y"], "%s with the lengths %v", operator, lengths)
			assert.Equal(t, out["wantH"], out["h"], "%s with the lengths %v", operator, lengths)
		}
	}
}
