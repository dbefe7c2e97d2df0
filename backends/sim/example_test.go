package sim_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A kernel that writes what it declared read-only would corrupt a replay on a GPU
// now and then. Here it fails every time.
func Example() {
	ctx := context.Background()
	p := lo.Must(platform.New(sim.New(sim.Config{}), platform.Config{}))
	defer func() { _ = p.Close(ctx) }()
	stream := lo.Must(lo.Must(p.Device(0)).NewStream())
	x := lo.Must(platform.FromSlice(ctx, stream, []float32{1}))

	careless := &kernel.Kernel{
		Name:   "careless",
		Params: []kernel.Param{kernel.In("x", kernel.Float32)},
		Body:   func(c *kernel.Call) { kernel.Tensor[float32](c, 0)[0]++ },
	}
	lo.Must(stream.Run(ctx, func(s *platform.Scope, _ []*platform.Tensor) ([]*platform.Tensor, error) {
		s.Launch(careless, platform.Cover(1), x)
		return nil, nil
	}))
	err := stream.Sync(ctx)
	fmt.Println(strings.Contains(err.Error(), "it wrote x, which it declared read-only"))
	// Output: true
}
