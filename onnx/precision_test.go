package onnx_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform"
)

var (
	matrixX = b.Input("x", b.F32, "n 2")
	// narrowX is p = x, by way of a product, whose result is narrow.
	narrowX = append(b.Floats("eye", []float32{1, 0, 0, 1}, 2, 2), b.Node("MatMul", "x eye", "p")...)

	// attention masks its scores with the least float32.
	attention = b.Model(matrixX, b.Input("hidden", b.F32, "n 2"), outputY, narrowX,
		b.Floats("least", []float32{-math.MaxFloat32}), b.Node("Mul", "hidden least", "mask"),
		b.Node("Add", "p mask", "scores"), b.Node("Softmax", "scores", "y"))

	// normInParts divides each row by the root of its mean square.
	normInParts = b.Model(matrixX, outputY, narrowX, b.Floats("two", []float32{2}), b.Int64s("last", -1),
		b.Node("Pow", "p two", "squares"), b.Node("ReduceMean", "squares last", "mean"),
		b.Node("Sqrt", "mean", "root"), b.Node("Div", "p root", "y"))
)

func rowsOf(values ...float32) onnx.Array { return onnx.NewArray(values, len(values)/2, 2) }

func inEachPrecision(t *testing.T, test func(*testing.T, *rig.Rig, onnx.Config)) {
	for _, dtype := range []platform.DType{platform.Float16, platform.BFloat16} {
		t.Run(dtype.String(), func(t *testing.T) {
			onSimAndCPU(t, func(t *testing.T, r *rig.Rig) { test(t, r, onnx.Config{Precision: dtype}) })
		})
	}
}

func TestPrecisionHalvesWeightsAndKeepsTypes(t *testing.T) {
	const side = 256
	model := mustLoad(t, b.Model(inputX, outputY,
		b.Floats("w", repeated(0.5, side*side), side, side), b.Node("MatMul", "x w", "y")))
	inEachPrecision(t, func(t *testing.T, r *rig.Rig, cfg onnx.Config) {
		f := openModel(t, r, model, cfg)
		assert.Equal(t, 2*side*side, r.Memory().InUse)
		y, err := onnx.Elements[float32](f.infer(withX(repeated(1, side)...))["y"])
		assert.NoError(t, err)
		assert.Equal(t, repeated(side/2, side), y)
	})
}

func TestPrecisionKeepsMasks(t *testing.T) {
	inEachPrecision(t, func(t *testing.T, r *rig.Rig, cfg onnx.Config) {
		f := openModel(t, r, mustLoad(t, attention), cfg)
		y := f.y(onnx.Inputs{"x": rowsOf(1, 1, 1, 2, 1, 2), "hidden": rowsOf(0, 0, 0, 1, 1, 1)})
		assert.Equal(t, []float64{0.5, 0.5, 1, 0, 0.5, 0.5}, y)
	})
}

func TestPrecisionSquaresInFloat32(t *testing.T) {
	inEachPrecision(t, func(t *testing.T, r *rig.Rig, cfg onnx.Config) {
		y := openModel(t, r, mustLoad(t, normInParts), cfg).y(onnx.Inputs{"x": rowsOf(1024, -1024)})
		assert.InDeltaSlice(t, []float64{1, -1}, y, 0.01)
	})
}

func TestPrecisionWithCasts(t *testing.T) {
	to := func(dtype b.Type) b.Fields { return b.Int("to", int(dtype)) }
	model := mustLoad(t, b.Model(matrixX, b.Outputs("half whole same back"), narrowX,
		b.Node("Cast", "p", "half", to(b.F16)), b.Node("Cast", "p", "whole", to(b.I64)),
		b.Node("Cast", "p", "same", to(b.F32)), b.Node("CastLike", "whole p", "back")))
	inEachPrecision(t, func(t *testing.T, r *rig.Rig, cfg onnx.Config) {
		outputs := openModel(t, r, model, cfg).infer(onnx.Inputs{"x": rowsOf(3, -4)})
		for name, dtype := range map[string]platform.DType{
			"half": platform.Float16, "whole": platform.Int64, "same": platform.Float32, "back": platform.Float32,
		} {
			assert.Equal(t, dtype, outputs[name].Layout().DType(), name)
			assert.Equal(t, []float64{3, -4}, outputs[name].Float64s(), name)
		}
	})
}
