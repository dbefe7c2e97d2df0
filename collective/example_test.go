package collective_test

import (
	"context"
	"fmt"
	"sync"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/collective"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// Here the ranks are goroutines on simulated devices. On GPUs each is a process, which takes its
// device from [collective.LocalRank] and joins with the zero Config.
func Example() {
	ctx := context.Background()
	p := lo.Must(platform.New(sim.New(sim.Config{}), platform.Config{}))
	defer func() { lo.Must0(p.Close(ctx)) }()

	var sums [2]float32
	var wg sync.WaitGroup
	for rank := range sums {
		wg.Go(func() {
			stream := lo.Must(lo.Must(p.Device(rank)).NewStream())
			cfg := collective.Config{Rank: rank, Size: 2, Address: "localhost:29501"}
			comm := lo.Must(collective.Join(ctx, stream, cfg))
			run := lo.Must(runner.New(p, runner.Config{Pool: p.NewPool()}))
			step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
				return []*platform.Tensor{comm.AllReduce(s, in[0], collective.Sum)}, nil
			}

			x := lo.Must(platform.FromSlice(ctx, stream, []float32{float32(rank + 1)}))
			for range 3 { // one capture, and two replays
				out := lo.Must(run.Run(ctx, stream, runner.Call{Op: "sum", Inputs: []*platform.Tensor{x}, Func: step}))
				lo.Must0(platform.Free(x))
				x = out[0]
			}
			sums[rank] = lo.Must(platform.Item[float32](ctx, stream, x))
		})
	}
	wg.Wait()
	fmt.Println(sums)
	// Output: [12 12]
}
