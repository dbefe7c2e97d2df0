package cpu_test

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/platform"
)

func Example() {
	ctx := context.Background()
	p := lo.Must(platform.New(cpu.New(), platform.Config{}))
	defer func() { lo.Must0(p.Close(ctx)) }()
	stream := lo.Must(lo.Must(p.Device(0)).NewStream())

	// Nothing is ever waited for, so even the strictest mode has nothing to refuse.
	lo.Must0(p.SetSyncDebugMode(platform.SyncRefuse))
	fmt.Println(stream.Sync(ctx))
	// Output: <nil>
}
