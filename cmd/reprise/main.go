// Command reprise shows Reprise at work, and qualifies a machine's GPUs. Build it
// with -tags cuda or -tags rocm for a GPU. Run "reprise --help" for its commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/reprise/reprise/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills the process
	os.Exit(cli.Main(ctx, cli.Config{}))
}
