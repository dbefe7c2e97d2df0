package onnx_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func TestWrongInputsSayWhatIsExpected(t *testing.T) {
	r := simRig(t)
	f := openBytes(t, r, doubling)
	for want, inputs := range map[string]onnx.Inputs{
		`was given ["z"]`:        {"z": vectorOf(1)},
		`was given ["x" "z"]`:    {"x": vectorOf(1), "z": vectorOf(1)},
		"was given i64[1]":       {"x": onnx.NewArray([]int64{1})},
		"was given f32[1 2]":     {"x": rowsOf(1, 2)},
		"it was given nothing":   {"x": nil},
		"was given nothing":      {"x": (*platform.Tensor)(nil)},
		"do not make the shape":  {"x": onnx.NewArray([]float32{1}, 2)},
		"or an onnx.Array, not ": {"x": new(vectorOf(1))},
	} {
		requireInvalid(t, f.failure(inputs), want, `"x" f32[n]`)
	}
	for _, stream := range []*platform.Stream{nil, r.NewStream(1)} {
		_, err := f.Run(t.Context(), stream, withX(1))
		requireInvalid(t, err, "the model is open on sim:0")
	}
}

func TestMisspeltOutputIsExplained(t *testing.T) {
	outputs := openBytes(t, simRig(t), doubling).infer(withX(1))
	_, err := onnx.Elements[float32](outputs["z"])
	requireInvalid(t, err, "the model has none of that name")
}

func TestRunnersErrorsNameThePackageOnce(t *testing.T) {
	r := simRig(t)
	model := mustLoad(t, b.Model(inputX, b.Input("z", b.F32, "n"), outputY, b.Node("Add", "x z", "y")))
	inputs := onnx.Inputs{"x": vectorOf(1, 2), "z": vectorOf(1, 2, 3)}
	buckets := map[string]onnx.Buckets{"n": {Sizes: []int{4}}}
	for _, name := range []string{"", "encoder"} {
		f := openModel(t, r, model, onnx.Config{Buckets: buckets, Runner: runner.Config{Name: name}})
		_, profileErr := f.Profile(t.Context(), r.Stream, inputs)
		for _, err := range []error{f.failure(inputs), f.Prepare(t.Context(), r.Stream, inputs), profileErr} {
			requireInvalid(t, err, "2 and 3 long")
			assert.Equal(t, 1, strings.Count(err.Error(), "onnx: "), err)
		}
	}
}

func TestWrongConfigs(t *testing.T) {
	device := simRig(t).Stream.Device()
	for want, cfg := range map[string]onnx.Config{
		"set only the first":       {Concurrency: 2, Runner: runner.Config{Concurrency: 3}},
		"the precision is i64":     {Precision: platform.Int64},
		"Concurrency is -1":        {Concurrency: -1},
		"no input has a dimension": {Buckets: map[string]onnx.Buckets{"m": {Sizes: []int{1}}}},
		"must be positive":         {Buckets: map[string]onnx.Buckets{"n": {Sizes: []int{2, 1}}}},
	} {
		_, err := mustLoad(t, doubling).Open(t.Context(), device, cfg)
		requireInvalid(t, err, want)
	}
}

func TestBadShapesFailOnlyTheirRequest(t *testing.T) {
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		f := openBytes(t, r, b.Model(inputX, outputY, b.Floats("w", []float32{1, 2}, 2),
			b.Node("Add", "x w", "y", b.Name("bias"))))
		for range 2 {
			requireInvalid(t, f.failure(withX(1, 2, 3)), `node "bias" (Add), with the inputs f32[3], f32[2]`)
			assert.Equal(t, []float64{2, 4}, f.y(withX(1, 2)))
		}
	})
}

func TestBadTokenFailsOnlyItsRequest(t *testing.T) {
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		f := openBytes(t, r, lookup)
		for range 2 {
			require.ErrorIs(t, f.failure(withIDs(0, 3)), platform.ErrAssertion)
			assert.Equal(t, []float64{10, 30}, f.y(withIDs(0, -1)))
		}
	})
}

func TestBadHostIndexFailsOnlyItsRequest(t *testing.T) {
	file := b.Model(inputX, b.Input("i", b.I64, "1"), outputY, b.Int64s("sizes", 1, 2),
		b.Node("Gather", "sizes i", "shape", b.Name("pick")), b.Node("Expand", "x shape", "y"))
	index := func(i int64) onnx.Inputs { return onnx.Inputs{"x": vectorOf(7), "i": onnx.NewArray([]int64{i})} }
	onSimAndCPU(t, func(t *testing.T, r *rig.Rig) {
		f := openBytes(t, r, file)
		for range 2 {
			requireInvalid(t, f.failure(index(2)), `node "pick" (Gather)`)
			assert.Equal(t, []float64{7, 7}, f.y(index(1)))
		}
		onDevice, err := platform.FromSlice(t.Context(), r.Stream, []int64{1})
		require.NoError(t, err)
		requireInvalid(t, f.failure(onnx.Inputs{"x": vectorOf(7), "i": onDevice}), "must be an onnx.Array")
	})
}
