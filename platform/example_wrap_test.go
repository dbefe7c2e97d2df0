package platform_test

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

func ExampleStream_Wrap() {
	ctx := context.Background()
	p := lo.Must(platform.New(sim.New(sim.Config{}), platform.Config{}))
	defer func() { _ = p.Close(ctx) }()
	device := lo.Must(p.Device(0))
	stream := lo.Must(device.NewStream())

	frame := lo.Must(stream.Wrap(ctx, platform.Borrowed{
		Addr: decodeFrame(ctx, stream), DType: platform.Uint8, Shape: []int{2, 2},
		Release: func() { fmt.Println("the decoder has its frame back") },
	}))
	pixels := make([]uint8, 4)
	lo.Must0(platform.Download(ctx, stream, frame, pixels))
	fmt.Printf("%d\n", pixels)
	lo.Must0(platform.Free(frame))
	lo.Must0(device.Sync(ctx))
	// Output:
	// [10 20 30 40]
	// the decoder has its frame back
}

var decoderMemory *platform.Tensor

// decodeFrame stands in for a library that returns a device address.
func decodeFrame(ctx context.Context, stream *platform.Stream) (addr uint64) {
	decoderMemory = lo.Must(platform.FromSlice(ctx, stream, []uint8{10, 20, 30, 40}))
	lo.Must(stream.Run(ctx, func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		s.Foreign("decoder", nil, in, func(n kernel.Native) error {
			addr = n.Writes[0]
			return nil
		})
		return nil, nil
	}, decoderMemory))
	return addr
}
