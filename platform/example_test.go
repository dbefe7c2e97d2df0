package platform_test

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func Example() {
	ctx := context.Background()
	p := lo.Must(platform.New(sim.New(sim.Config{}), platform.Config{}))
	defer func() { lo.Must0(p.Close(ctx)) }()
	stream := lo.Must(lo.Must(p.Device(0)).NewStream())
	x := lo.Must(platform.FromSlice(ctx, stream, []float32{1, 2, 3}))

	square := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		return []*platform.Tensor{ops.Mul(s, in[0], in[0])}, nil
	}
	graph := lo.Must(p.Capture(ctx, stream, platform.CaptureConfig{Step: square, Inputs: []*platform.Tensor{x}}))
	defer graph.Close()

	once := lo.Must(stream.Run(ctx, square, x))
	twice := lo.Must(graph.Replay(ctx, stream, once, nil))
	result := make([]float32, 3)
	lo.Must0(platform.Download(ctx, stream, twice[0], result))
	fmt.Println(result, platform.Free(x, once[0], twice[0]))
	// Output: [1 16 81] <nil>
}
