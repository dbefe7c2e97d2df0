package runner_test

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

func Example() {
	ctx := context.Background()
	p := lo.Must(platform.New(sim.New(sim.Config{}), platform.Config{}))
	defer func() { lo.Must0(p.Close(ctx)) }()
	stream := lo.Must(lo.Must(p.Device(0)).NewStream())
	run := lo.Must(runner.New(p, runner.Config{Name: "doubler"}))

	double := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{ops.Add(s, in[0], in[0])}, nil
	}
	x := []*platform.Tensor{lo.Must(platform.FromSlice(ctx, stream, []float32{1}))}
	for range 10 {
		y := lo.Must(run.Run(ctx, stream, runner.Call{Op: "double", Inputs: x, Func: double}))
		lo.Must0(platform.Free(x...))
		x = y
	}
	fmt.Println(lo.Must(platform.Item[float32](ctx, stream, x[0])), run.Stats().Captures, run.Stats().Hits)
	// Output: 1024 1 9
}
