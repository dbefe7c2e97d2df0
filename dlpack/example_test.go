//go:build cgo

package dlpack_test

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/dlpack"
	"github.com/reprise/reprise/platform"
)

// Here Reprise is both the producer and the consumer. In examples/pytorch the other side is PyTorch.
func Example() {
	ctx := context.Background()
	p := lo.Must(platform.New(sim.New(sim.Config{}), platform.Config{}))
	device := lo.Must(p.Device(0))
	producer := lo.Must(device.NewStream())
	consumer := lo.Must(device.NewStream())
	matrix := lo.Must(platform.FromSlice(ctx, producer, []float32{1, 2, 3, 4}, 2, 2))
	transposed := lo.Must(matrix.View(platform.Transpose(0, 1)))

	request := dlpack.Request{Stream: int(lo.Must(consumer.NativeHandle(ctx))), Versioned: true}
	managed := lo.Must(dlpack.Export(ctx, producer, transposed, request))
	lo.Must0(platform.Free(matrix, transposed)) // the memory stays until the deleter is called

	shared := lo.Must(dlpack.Import(ctx, consumer, managed))
	values := make([]float32, 4)
	lo.Must0(platform.Download(ctx, consumer, shared, values))
	fmt.Println(shared.Layout(), values)

	lo.Must0(platform.Free(shared))
	lo.Must0(device.Sync(ctx))
	lo.Must0(dlpack.WaitForDeleters(ctx))
	lo.Must0(p.Close(ctx))
	// Output: f32[2 2] with strides [1 2] [1 3 2 4]
}
