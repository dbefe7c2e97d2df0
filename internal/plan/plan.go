// Package plan decides, by cost, how a graph will run: which nodes run side by side, which
// buffers are used in the caller's memory, and where in the pool the others lie.
package plan

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform/driver"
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
	rebound := rebind(g, usage, opts)
	serial := oneLane(len(g.Nodes))
	plan := place(g, usage, rebound, serial)
	if slices.ContainsFunc(g.Nodes, func(n ir.Node) bool { return n.Anchored() }) {
		return plan // the time of such a node cannot be guessed
	}
	limit := maxLanes
	if opts.MaxLanes > 0 {
		limit = min(limit, opts.MaxLanes)
	}
	if limit == 1 {
		return plan
	}
	parallel := branch(g, limit)
	if parallel.count > 1 && parallel.time(g, opts) < serial.time(g, opts) {
		// Lanes share no bytes, which is not worth much more memory.
		if wider := place(g, usage, rebound, parallel); wider.Size <= plan.Size+max(plan.Size/8, 1<<20) {
			return wider
		}
	}
	return plan
}

// place reuses bytes only within a lane, where every earlier user of them has finished. Inputs
// are live from before the first node; written inputs and outputs until after the last.
func place(g *ir.Graph, usage []ir.Usage, rebound []bool, l lanes) Plan {
	// A buffer that several lanes use goes in one more space, where nothing is given back.
	shared, spaceOf := l.count, make([]int, len(g.Buffers))
	for i := range g.Nodes {
		for _, arg := range g.Nodes[i].Tensors() {
			if id := arg.Ref.Buffer; usage[id].First == i {
				spaceOf[id] = l.of[i]
			} else if spaceOf[id] != l.of[i] {
				spaceOf[id] = shared
			}
		}
	}

	// Moment 0 is the copy in, moment n+1 is node n, and the last is the copy out.
	end := len(g.Nodes) + 1
	born, dead := make([][]int, end+1), make([][]int, end+1)
	for id, u := range usage {
		kind := g.Buffers[id].Kind
		if kind == ir.Captured || rebound[id] || u.Touched.Len() == 0 {
			continue
		}
		first, last := u.First+1, u.Last+1
		leaves := u.Returned.Len() > 0
		if kind == ir.Input {
			first, leaves = 0, u.Written.Len() > 0
		}
		if leaves || spaceOf[id] == shared {
			last = end
		}
		born[first], dead[last] = append(born[first], id), append(dead[last], id)
	}

	size := func(id int) int { return (g.Buffers[id].Size + driver.Alignment - 1) &^ (driver.Alignment - 1) }
	plan := Plan{After: l.after, Lanes: l.count, Rebound: rebound, Offsets: make([]int, len(g.Buffers))}
	spaces := make([]space, l.count+1)
	for moment := range end {
		for _, id := range born[moment] {
			plan.Offsets[id] = spaces[spaceOf[id]].take(size(id))
		}
		for _, id := range dead[moment] {
			spaces[spaceOf[id]].give(ir.Extent{From: plan.Offsets[id], To: plan.Offsets[id] + size(id)})
		}
	}
	starts := make([]int, len(spaces))
	for i, s := range spaces {
		starts[i], plan.Size = plan.Size, plan.Size+s.size
	}
	for _, id := range slices.Concat(born...) {
		plan.Offsets[id] += starts[spaceOf[id]]
	}
	return plan
}
