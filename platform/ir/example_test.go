package ir_test

import (
	"fmt"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

func Example() {
	four, _ := kernel.NewLayout(kernel.Float32, 4)
	in, out := ir.Ref{Buffer: 0, Layout: four}, ir.Ref{Buffer: 1, Layout: four}
	g := ir.Graph{
		Buffers: []ir.Buffer{{Kind: ir.Input, Size: 16}, {Kind: ir.Temporary, Size: 16}},
		Nodes: []ir.Node{{
			Op:   ir.Copy,
			Args: []ir.Arg{{Access: kernel.Write, Ref: out}, {Access: kernel.Read, Ref: in}},
		}},
		Outputs: []ir.Ref{out},
	}
	for id, u := range g.Usage() {
		fmt.Println("buffer", id, "has", u.Written.Len(), "bytes written")
	}
	// Output:
	// buffer 0 has 0 bytes written
	// buffer 1 has 16 bytes written
}
