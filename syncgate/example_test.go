package syncgate_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/syncgate"
)

func Example() {
	ctx := context.Background()
	p := lo.Must(platform.New(sim.New(sim.Config{}), platform.Config{}))
	defer func() { lo.Must0(p.Close(ctx)) }()
	stream := lo.Must(lo.Must(p.Device(0)).NewStream())
	gate := lo.Must(syncgate.New(syncgate.Config{Mode: platform.SyncRefuse}))
	gate.Enable()

	err := gate.Check(ctx, func(ctx context.Context) error {
		fmt.Println("allowed:", stream.Sync(syncgate.Allow(ctx)))
		return stream.Sync(ctx)
	})
	if stray, ok := errors.AsType[*platform.SyncError](err); ok {
		fmt.Println("stray:", stray.Op, "in", filepath.Base(stray.Site.Frame().File))
	}
	// Output:
	// allowed: <nil>
	// stray: stream sync in example_test.go
}
