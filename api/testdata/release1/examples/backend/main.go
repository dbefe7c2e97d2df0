// Command backend is a whole backend outside Reprise, in a few hundred lines: an
// imaginary accelerator with asynchronous streams, graphs, and a kernel format of its
// own. It uses only public packages, and gets the reprise command line for free:
//
//	backend conformance --run 'clone|key|pool|failure|sync'
package main

import (
	"context"
	_ "embed"
	"os"

	"github.com/reprise/reprise/cli"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed conformance.rpn
var suiteSource []byte

// suiteCode is the conformance suite's five kernels, in this backend's format.
var suiteCode = []kernel.Code{{Format: format, Data: suiteSource}}

func main() {
	os.Exit(cli.Main(context.Background(), cli.Config{Drivers: []driver.Driver{abacus{}}, ConformanceCode: suiteCode}))
}
