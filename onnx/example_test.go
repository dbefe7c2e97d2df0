package onnx_test

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform"
)

// The model multiplies each row of x by a matrix. lo.Must stands in for the handling of errors.
func Example() {
	ctx := context.Background()
	p := lo.Must(platform.New(cpu.New(), platform.Config{})) // package backends finds a GPU
	defer func() { lo.Must0(p.Close(ctx)) }()
	device := lo.Must(p.Device(0))
	stream := lo.Must(device.NewStream())

	model := lo.Must(onnx.Load("testdata/linear.onnx"))
	session := lo.Must(model.Open(ctx, device, onnx.Config{}))
	defer func() { lo.Must0(session.Close(ctx)) }()

	x := onnx.NewArray([]float32{1, 0, 1, 1}, 2, 2)
	outputs := lo.Must(session.Infer(ctx, stream, onnx.Inputs{"x": x}))
	y := lo.Must(onnx.Elements[float32](outputs["y"]))

	fmt.Println(model.Info().Inputs, y)
	// Output: ["x" f32[batch 2]] [1 2 4 6]
}
