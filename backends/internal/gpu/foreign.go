//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A foreignCall names a foreign function in a capture.
type foreignCall struct {
	name string
	site kernel.Site
}

func (f foreignCall) String() string { return fmt.Sprintf("%s at %v", f.name, f.site) }

// addForeign runs the function, and fails if the capture has missed its work. Work on another stream runs once, and
// the vendor does not report that it is missing from the graph.
func (c *capture) addForeign(cmd *driver.Foreign) error {
	call := foreignCall{cmd.Name, cmd.Site}
	c.foreign = append(c.foreign, call)
	if err := c.readFrontier(); err != nil {
		return err
	}
	before := c.frontier
	err := c.stream.Submit(cmd)
	// After a failure this tells whether the capture had been invalidated, which may be the cause.
	err = errors.Join(err, c.readFrontier())
	if err != nil || !slices.Equal(c.frontier, before) || !mustEnqueue(cmd) {
		return err
	}
	return fmt.Errorf("%w: %v declares writes, but enqueued nothing on the stream that it was given, "+
		"so a replay would write nothing; use Native.Stream, or list under reads too a tensor that may stay as it is",
		kernel.ErrInvalid, call)
}

// mustEnqueue reports whether the function declares an output: bytes that it writes, and does not also list as read.
// One that works only in place may have nothing to do, as an all-reduce of one rank has.
func mustEnqueue(cmd *driver.Foreign) bool {
	return slices.ContainsFunc(cmd.Writes, func(write driver.Range) bool {
		covers := func(read driver.Range) bool {
			return read.Addr <= write.Addr && write.Addr+driver.Addr(write.Size) <= read.Addr+driver.Addr(read.Size)
		}
		return write.Size > 0 && !slices.ContainsFunc(cmd.Reads, covers)
	})
}

// checkAllocations refuses a graph whose stream-ordered allocations and frees do not pair up. The vendor would launch
// it once, and fail the second launch.
func (g *graph) checkAllocations(calls []foreignCall) error {
	if !g.has(C.GPU_graph_nodes) || !g.has(C.GPU_node_type) {
		return nil
	}
	nodes, err := g.listNodes()
	if err != nil {
		return err
	}
	counts := map[C.int]int{}
	var kind C.int
	for _, handle := range nodes {
		if err := g.check(C.gpu_node_type(g.c, handle, &kind)); err != nil {
			return err
		}
		counts[kind]++
	}
	allocations, frees := counts[C.GPU_NODE_ALLOC], counts[C.GPU_NODE_FREE]
	if allocations == frees {
		return nil
	}
	names := lo.UniqMap(calls, func(f foreignCall, _ int) string { return f.String() })
	return fmt.Errorf("%w: the step's foreign functions (%s) made %d allocations and %d frees on the stream, "+
		"so its graph could run only once; free such memory within the step, or pass a tensor as the workspace",
		kernel.ErrInvalid, strings.Join(names, ", "), allocations, frees)
}
