// Package plan decides, by cost, how a graph will run: which nodes run side by side, which
// buffers are used in the caller's memory, and where in the pool the others lie.
//
// A lane is a chain of nodes that run one after another. A buffer is rebound if the nodes that use it are patched on
// each replay to point at the caller's memory; otherwise its bytes are copied through the pool.
package plan

import (
	"fmt"

	"github.com/reprise/reprise/platform/ir"
)

// A Plan is the decisions for one graph.
type Plan struct {
	// After lists, for each node, the nodes that it runs after, and Lanes is how many
	// chains they form.
	After [][]int
	Lanes int
	// Rebound marks the buffers that are the caller's own memory.
	Rebound []bool
	// Fixable lists those of the other inputs and outputs that are worth lowering the graph again for.
	Fixable []Fixable
	// Offsets is indexed by buffer, and is zero for one that needs no place in the pool.
	Offsets []int
	// Size is the bytes that the pool must have.
	Size int
}

// Options say what the device can do with the nodes.
type Options struct {
	// Patchable reports whether a node's addresses can change between replays. An external node's never can.
	Patchable func(*ir.Node) bool
	// Early marks the nodes that can start before the one that they follow has finished.
	Early []bool
	// MaxLanes, if positive, bounds [Plan.Lanes].
	MaxLanes int
	// Costs must be set.
	Costs Costs
}

// New plans g. It panics if the costs are not valid, which is a bug in the caller.
func New(g *ir.Graph, opts Options) Plan {
	if !opts.Costs.valid() {
		panic(fmt.Sprintf("plan: every cost must be positive: %+v", opts.Costs))
	}
	usage := g.Usage()
	buffers := callerBuffers(g, usage, opts.Patchable)
	plan := schedule(g, usage, rebind(g, buffers, opts.Costs), opts)
	plan.Fixable = fixable(g, buffers, opts.Costs)
	return plan
}

// schedule chooses between one lane and several, and places the buffers to suit.
func schedule(g *ir.Graph, usage []ir.Usage, rebound []bool, opts Options) Plan {
	serial := oneLane(len(g.Nodes))
	plan := place(g, usage, rebound, serial)
	limit := maxLanes
	if opts.MaxLanes > 0 {
		limit = min(limit, opts.MaxLanes)
	}
	if limit == 1 {
		return plan
	}
	parallel := branch(g, limit)
	if parallel.count <= 1 || parallel.time(g, opts) >= serial.time(g, opts) {
		return plan
	}
	// Lanes cannot reuse each other's bytes, so the pool grows. Their speed is worth only a little more memory.
	wider := place(g, usage, rebound, parallel)
	allowedGrowth := max(plan.Size/8, 1<<20)
	if wider.Size > plan.Size+allowedGrowth {
		return plan
	}
	return wider
}
