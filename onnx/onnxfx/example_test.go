package onnxfx_test

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	"go.uber.org/fx"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/onnx/onnxfx"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/reprisefx"
)

type service struct {
	fx.In

	Platform platform.Platform
	Linear   *onnx.Session `name:"linear"`
}

// lo.Must stands in for the handling of errors.
func Example() {
	ctx := context.Background()
	inputs := onnx.Inputs{"x": onnx.NewArray([]float32{1, 1}, 1, 2)}
	var s service
	app := fx.New(
		fx.NopLogger,
		reprisefx.Module(),
		reprisefx.Sim(), // only in a test
		onnxfx.Module("linear", "../testdata/linear.onnx", onnxfx.Config{Prepare: []onnx.Inputs{inputs}}),
		fx.Populate(&s),
	)
	lo.Must0(app.Start(ctx))
	defer func() { lo.Must0(app.Stop(ctx)) }()

	device := lo.Must(s.Platform.Device(0))
	stream := lo.Must(device.NewStream())
	outputs := lo.Must(s.Linear.Infer(ctx, stream, inputs))
	fmt.Println(outputs["y"].Float64s(), "hits:", s.Linear.Runner().Stats().Hits)
	// Output: [4 6] hits: 1
}
