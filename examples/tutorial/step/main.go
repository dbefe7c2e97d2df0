// Step runs one step eagerly.
package main

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// squarePlusOne returns x² + 1.
func squarePlusOne(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	square := ops.Mul(s, in[0], in[0])
	return []*platform.Tensor{ops.AddScalar(s, square, 1)}, nil
}

func main() {
	ctx := context.Background()
	p := lo.Must(backends.Open())
	defer func() { lo.Must0(p.Close(ctx)) }()
	device := lo.Must(p.Device(0))
	stream := lo.Must(device.NewStream())

	x := lo.Must(platform.FromSlice(ctx, stream, []float32{1, 2, 3}))
	out := lo.Must(stream.Run(ctx, squarePlusOne, x))
	y := make([]float32, out[0].Len())
	lo.Must0(platform.Download(ctx, stream, out[0], y))
	lo.Must0(platform.Free(x, out[0]))
	fmt.Println(y)
}
