package onnx_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform/driver"
)

func TestInputsOfEverySizeComeBack(t *testing.T) {
	inputs := onnx.Inputs{
		"odd": vectorOf(1, 2, 3), "ids": onnx.NewArray([]int64{4, 5}), "scalar": onnx.Scalar(float32(6)),
		"empty": vectorOf(), "large": counting(0, 1<<20), "matrix": counting(7, 2, 3),
	}
	graph := b.Fields{}
	for _, input := range []struct {
		name, shape string
		dtype       b.Type
	}{
		{"odd", "3", b.F32}, {"ids", "2", b.I64}, {"scalar", "", b.F32},
		{"empty", "n", b.F32}, {"large", "m", b.F32}, {"matrix", "2 3", b.F32},
	} {
		graph = append(graph, b.Input(input.name, input.dtype, input.shape)...)
		graph = append(graph, b.Outputs(input.name)...)
	}
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		outputs := openBytes(t, r, b.Model(graph)).infer(inputs)
		for name, input := range inputs {
			want := input.(onnx.Array)
			assert.Equal(t, want.Layout(), outputs[name].Layout(), name)
			assert.Equal(t, want.Float64s(), outputs[name].Float64s(), name)
		}
		assert.Zero(t, r.Memory().InUse)
	})
}

func TestInferJoinsSmallUploadsAndWaitsLast(t *testing.T) {
	var events []string
	watch := func(c *intercept.Call, do func() error) error {
		_, isCopy := c.Command.(*driver.Copy)
		switch {
		case isCopy:
			events = append(events, "copy")
		case c.Method == intercept.Launch:
			events = append(events, "launch")
		case c.Method == intercept.Done && slices.Contains(events, "launch"):
			events = append(events, "poll")
		}
		return do()
	}
	r := rig.New(t, intercept.Wrap(sim.New(sim.Config{}), watch))
	f := openBytes(t, r, b.Model(inputX, b.Input("z", b.F32, "n"), b.Outputs("sum difference"),
		b.Node("Add", "x z", "sum"), b.Node("Sub", "x z", "difference")))
	require.NoError(t, f.Prepare(t.Context(), r.Stream, onnx.Inputs{"x": r.Vector(0, 0, 0), "z": r.Vector(0, 0, 0)}))
	inputs := onnx.Inputs{"x": vectorOf(4, 5, 6), "z": vectorOf(1, 2, 3)}
	f.infer(inputs)
	events = nil
	outputs := f.infer(inputs)
	require.Greater(t, len(events), 4)
	assert.Equal(t, []string{"copy", "launch", "copy", "copy", "poll"}, events[:5])
	assert.Equal(t, []float64{5, 7, 9}, outputs["sum"].Float64s())
	assert.Equal(t, []float64{3, 3, 3}, outputs["difference"].Float64s())
	assert.Equal(t, 1, f.Runner().Stats().Captures, "arrays share the graph of tensors")
}
