// Replay shows when a runner runs a step's Go code, and when it replays a graph.
package main

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func squarePlusOne(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	fmt.Println("  the step's Go code runs")
	square := ops.Mul(s, in[0], in[0])
	return []*platform.Tensor{ops.AddScalar(s, square, 1)}, nil
}

func main() {
	ctx := context.Background()
	p := lo.Must(backends.Open())
	defer func() { lo.Must0(p.Close(ctx)) }()
	device := lo.Must(p.Device(0))
	stream := lo.Must(device.NewStream())
	run := lo.Must(runner.New(p, runner.Config{}))

	for _, values := range [][]float32{{1, 2, 3}, {4, 5, 6}, {7, 8}} {
		fmt.Println("call with", values)
		x := lo.Must(platform.FromSlice(ctx, stream, values))
		call := runner.Call{Op: "square plus one", Inputs: []*platform.Tensor{x}, Func: squarePlusOne}
		out := lo.Must(run.Run(ctx, stream, call))
		y := make([]float32, out[0].Len())
		lo.Must0(platform.Download(ctx, stream, out[0], y))
		lo.Must0(platform.Free(x, out[0]))
		fmt.Println("  result", y)
	}
	stats := run.Stats()
	fmt.Println("captures:", stats.Captures, "hits:", stats.Hits)
}
