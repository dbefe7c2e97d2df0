package onnx_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
)

// All scores are 0, so each result is the mean of the values that its query sees.
func TestCausalQueriesAreTheLastOfTheCountedKeys(t *testing.T) {
	model := b.ModelAt(24,
		b.Input("q", b.F32, "3 1 2 1"), b.Input("v", b.F32, "3 1 4 1"), b.Input("counts", b.I64, "3"), outputY,
		b.Node("Attention", "q v v _ _ _ counts", "y", b.Int("is_causal", 1)),
	)
	inputs := onnx.Inputs{
		"q":      onnx.NewArray(repeated(0, 6), 3, 1, 2, 1),
		"v":      counting(1, 3, 1, 4, 1),
		"counts": onnx.NewArray([]int64{4, 2, 1}),
	}
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		assert.InDeltaSlice(t, []float64{2, 2.5, 5, 5.5, 0, 9}, openBytes(t, r, model).y(inputs), 1e-6)
	})
}
