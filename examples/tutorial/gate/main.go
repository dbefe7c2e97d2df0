// Gate has the sync gate refuse a wait for the device, and then allows that wait.
package main

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/syncgate"
)

func main() {
	ctx := context.Background()
	p := lo.Must(backends.Open())
	defer func() { lo.Must0(p.Close(ctx)) }()
	device := lo.Must(p.Device(0))
	stream := lo.Must(device.NewStream())
	x := lo.Must(platform.FromSlice(ctx, stream, []float32{7}))

	gate := lo.Must(syncgate.New(syncgate.Config{Mode: platform.SyncRefuse}))
	gate.Enable()
	lo.Must0(gate.Check(ctx, func(ctx context.Context) error {
		_, err := platform.Item[float32](ctx, stream, x)
		fmt.Println("refused:", err)

		value, err := platform.Item[float32](syncgate.Allow(ctx), stream, x)
		fmt.Println("allowed:", value)
		return err
	}))
	lo.Must0(platform.Free(x))
}
