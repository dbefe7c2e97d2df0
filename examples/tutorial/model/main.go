// Model calls the ONNX model that its argument names.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/onnx"
)

func main() {
	ctx := context.Background()
	p := lo.Must(backends.Open())
	defer func() { lo.Must0(p.Close(ctx)) }()
	device := lo.Must(p.Device(0))
	stream := lo.Must(device.NewStream())

	model := lo.Must(onnx.Load(os.Args[1]))
	fmt.Println("inputs:", model.Info().Inputs, "outputs:", model.Info().Outputs)
	session := lo.Must(model.Open(ctx, device, onnx.Config{}))
	defer func() { lo.Must0(session.Close(ctx)) }()

	for _, values := range [][]float32{{1, 2, 3, 4}, {5, 6, 7, 8}, {1, 2, 3}} {
		out, err := session.Infer(ctx, stream, onnx.Inputs{"x": onnx.NewArray(values, 1, len(values))})
		if err != nil {
			fmt.Println(err)
			continue
		}
		fmt.Println(lo.Must(onnx.Elements[float32](out["y"])))
	}
	stats := session.Runner().Stats()
	fmt.Println("captures:", stats.Captures, "hits:", stats.Hits)
}
