package onnx_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

var (
	callsOfFunctions = b.Model(inputX, b.Outputs("y given"),
		b.Node("local.leaky", "x", "y"), b.Node("local.leaky", "x", "given", b.Float("slope", 0.25)))

	// withFunctions has a function at opset 10, where Clip's bounds are attributes.
	withFunctions = slices.Concat(callsOfFunctions, b.Function("leaky", "a", "r",
		b.FunctionOpset(10), b.DefaultFloat("slope", 0.5),
		b.Step("LeakyRelu", "a", "t", b.Reference("alpha", "slope")),
		b.Step("Clip", "t", "r", b.Float("max", 3), b.Reference("min", "neverGiven"))))

	// nestedIfs gives (2|x|, 2|x|) if c and d, (|x|, |x|) if only c, and otherwise (x, w).
	nestedIfs = b.Model(inputX, inputC, b.Input("d", b.Bool, ""), b.Outputs("y z"), b.Floats("w", []float32{7}, 1),
		b.Node("Abs", "x", "outer"),
		b.Node("If", "c", "y z",
			b.Then(b.Outputs("t t"), b.Node("If", "d", "t",
				b.Then(b.Node("Add", "outer outer", "sum"), b.Outputs("sum")),
				b.Else(b.Outputs("outer")))),
			b.Else(b.Outputs("x w"))))

	// shapeArithmetic negates x, and makes it a column by way of its shape.
	shapeArithmetic = b.Model(inputX, outputY, b.Int64s("one", 1),
		b.Node("Shape", "x", "shape"), b.Node("Mul", "shape one", "rows"),
		b.Node("Concat", "rows one", "column", b.Int("axis", 0)),
		b.Node("Reshape", "x column", "reshaped"), b.Node("Neg", "reshaped", "y"))
)

func boolScalar(value bool) onnx.Array { return onnx.Scalar(kernel.FromBools([]bool{value})[0]) }

func TestDimensions(t *testing.T) {
	model := mustLoad(t, b.Model(b.Input("x", b.F32, "batch ? 2"), outputY, b.Node("Neg", "x", "y")))
	assert.Equal(t, `"x" f32[batch ? 2]`, model.Info().Inputs[0].String())
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		f := openModel(t, r, model, onnx.Config{})
		for _, shape := range [][]int{{1, 3, 2}, {2, 1, 2}, {0, 1, 2}} {
			x := onnx.NewArray(make([]float32, shape[0]*shape[1]*2), shape...)
			assert.Equal(t, shape, f.infer(onnx.Inputs{"x": x})["y"].Layout().Shape())
		}
	})
}

func TestNodesOutOfOrder(t *testing.T) {
	f := openBytes(t, simRig(t), b.Model(inputX, outputY, b.Node("Neg", "t", "y"), b.Node("Abs", "x", "t")))
	assert.Equal(t, []float64{-1, -2}, f.y(withX(-1, 2)))
}

func TestFunctions(t *testing.T) {
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		outputs := openBytes(t, r, withFunctions).infer(withX(-8, 5))
		assert.Equal(t, []float64{-4, 3}, outputs["y"].Float64s())
		assert.Equal(t, []float64{-2, 3}, outputs["given"].Float64s())
	})
}

func TestIf(t *testing.T) {
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		f := openBytes(t, r, nestedIfs)
		for range 2 {
			for _, c := range []struct {
				c, d bool
				y, z float64
			}{{true, true, 6, 6}, {true, false, 3, 3}, {false, true, -3, 7}} {
				outputs := f.infer(onnx.Inputs{"x": vectorOf(-3), "c": boolScalar(c.c), "d": boolScalar(c.d)})
				assert.Equal(t, []float64{c.y}, outputs["y"].Float64s())
				assert.Equal(t, []float64{c.z}, outputs["z"].Float64s())
			}
		}
		if r.Name() == "sim" {
			assert.Equal(t, 3, f.Runner().Stats().Captures, "each value of the host inputs is a key")
			assert.Equal(t, 3, f.Runner().Stats().Hits)
		}
	})
}

func TestShapeOfAWeightThatAnIfChooses(t *testing.T) {
	f := openBytes(t, simRig(t), b.Model(inputC, outputY,
		b.Floats("w", make([]float32, 6), 2, 3), b.Node("Transpose", "w", "folded"),
		b.Node("If", "c", "chosen", b.Then(b.Outputs("w")), b.Else(b.Outputs("folded"))),
		b.Node("Shape", "chosen", "y")))
	assert.Equal(t, []float64{2, 3}, f.y(onnx.Inputs{"c": boolScalar(true)}))
	assert.Equal(t, []float64{3, 2}, f.y(onnx.Inputs{"c": boolScalar(false)}))
}

func TestBadConstantFailsOnlyItsBranch(t *testing.T) {
	bad := b.Then(b.Int64s("shape", 5), b.Node("Reshape", "shape shape", "t"), b.Outputs("t"))
	f := openBytes(t, simRig(t), b.Model(inputX, inputC, outputY, b.Node("If", "c", "y", bad, b.Else(b.Outputs("x")))))
	requireInvalid(t, f.failure(onnx.Inputs{"x": vectorOf(1), "c": boolScalar(true)}), "Reshape")
	assert.Equal(t, []float64{1}, f.y(onnx.Inputs{"x": vectorOf(1), "c": boolScalar(false)}))
}

// graphNodes counts the operations that a model records, with no pass to fuse them.
func graphNodes(t *testing.T, file []byte) int {
	r := simRig(t)
	graph, err := r.Capture(t.Context(), r.Stream, platform.CaptureConfig{
		Step: stepOf(openBytes(t, r, file).Session), Inputs: []*platform.Tensor{r.Vector(1, 2)},
	})
	require.NoError(t, err)
	defer graph.Close()
	return graph.Info().Nodes
}

func stepOf(session *onnx.Session) platform.Step {
	return func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{session.Call(s, onnx.Inputs{"x": in[0]})["y"]}, nil
	}
}

func TestShapeArithmeticLeavesNoKernel(t *testing.T) {
	assert.Equal(t, graphNodes(t, chainOf(1)), graphNodes(t, shapeArithmetic))
	y := openBytes(t, simRig(t), shapeArithmetic).infer(withX(1, 2))["y"]
	assert.Equal(t, []int{2, 1}, y.Layout().Shape())
}

func TestConstantsAreFolded(t *testing.T) {
	folded := b.Model(inputX, outputY, b.Floats("w", repeated(1.0/2048, 2048), 2048),
		b.Node("Neg", "w", "negative"), b.Node("Add", "negative negative", "twice"),
		b.Node("Sub", "negative twice", "again"), b.Node("Add", "again w", "sum"),
		b.Node("ReduceSum", "sum", "two"), b.Node("Mul", "x two", "y"))
	assert.Equal(t, graphNodes(t, doubling), graphNodes(t, folded))
	r := simRig(t)
	f := openBytes(t, r, folded)
	assert.Less(t, r.Memory().InUse, 2048*4, "only the result is on the device")
	assert.Equal(t, []float64{6}, f.y(withX(3)))
}

func TestUnsupportedThingsAreNamedTogether(t *testing.T) {
	_, err := loadBytes(t, slices.Concat(b.ModelAt(99,
		b.Input("x", b.F32, "n m"), b.Input("text", b.String, "1"), b.Outputs("y z v u"),
		b.Node("NonZero", "x", "y", b.Name("find")),
		b.Node("local.Custom", "x", "z"),
		b.Node("Cast", "x", "shape", b.Int("to", int(b.I64))), b.Node("Reshape", "x shape", "v", b.Name("fit")),
		b.Node("local.f", "x", "u"),
		b.Node("Unique", "x", "unused")),
		b.Function("f", "a", "r", b.FunctionOpset(98), b.Step("Neg", "a", "r", b.Int("novel", 1)))))
	require.ErrorIs(t, err, platform.ErrUnsupported)
	var refusal *onnx.UnsupportedError
	require.ErrorAs(t, err, &refusal)
	assert.ElementsMatch(t, []string{
		"opset 99; the newest that is known is 28",
		"opset 98; the newest that is known is 28",
		`input "text" has the element type string`,
		`node "fit" (Reshape), whose output's shape depends on the data of input "x" f32[n m]`,
		`operator NonZero, whose output's shape depends on the data, in node "find"`,
		"operator local.Custom",
		`operator Neg with the attribute "novel"`,
	}, refusal.Info.Unsupported)
}
