package plan

import (
	"math"

	"github.com/reprise/reprise/platform/ir"
)

// A crossing is an input or an output: a buffer whose bytes are the caller's.
type crossing struct {
	id      ir.BufferID
	in, out int   // the bytes that copying it would move
	nodes   []int // those that rebinding it would patch, or nil if it cannot be rebound
}

// crossings lists the buffers that nodes use and that the caller supplies or receives.
func crossings(g *ir.Graph, usage []ir.Usage, patchable func(*ir.Node) bool) []crossing {
	users, fixed := make([][]int, len(g.Buffers)), make([]bool, len(g.Buffers))
	for i := range g.Nodes {
		for _, arg := range g.Nodes[i].Tensors() {
			id := arg.Ref.Buffer
			if n := len(users[id]); n == 0 || users[id][n-1] != i {
				users[id], fixed[id] = append(users[id], i), fixed[id] || g.Nodes[i].External() || !patchable(&g.Nodes[i])
			}
		}
	}
	var all []crossing
	for id, u := range usage {
		c := crossing{id: ir.BufferID(id), nodes: users[id]}
		switch kind := g.Buffers[id].Kind; {
		case u.Touched.Len() == 0:
			continue
		case kind == ir.Input:
			c.in, c.out = u.Touched.Len(), u.Written.Len()
		case kind == ir.Temporary && u.Returned.Len() > 0:
			// Rebound, the output would hold all that nodes touch of it for as long as it lives.
			c.out, fixed[id] = u.Returned.Len(), fixed[id] || u.Touched.Hull(u.Returned).Len() > 2*u.Returned.Len()+256
		default:
			continue
		}
		if fixed[id] {
			c.nodes = nil
		}
		all = append(all, c)
	}
	return all
}

// rebind chooses the buffers that nodes use in the caller's memory, by being patched on
// every replay. The rest share one copy node in and one out.
func rebind(g *ir.Graph, usage []ir.Usage, opts Options) []bool {
	costs := opts.Costs
	all := crossings(g, usage, opts.Patchable)
	var best []bool
	least := math.Inf(1)
	// A large buffer pays for its own patches. Small ones pay only if they all go, and take
	// their copy node with them.
	for _, small := range [][2]bool{{false, false}, {true, false}, {false, true}, {true, true}} {
		rebound, patched := make([]bool, len(g.Buffers)), map[int]bool{}
		in, out := 0, 0
		for _, c := range all {
			large := costs.copyTime(c.in+c.out) > costs.Patch*float64(len(c.nodes))
			if rebound[c.id] = c.nodes != nil && (large || c.in > 0 && small[0] || c.out > 0 && small[1]); !rebound[c.id] {
				in, out = in+c.in, out+c.out
				continue
			}
			for _, node := range c.nodes {
				patched[node] = true
			}
		}
		copyNodes := min(in, 1) + min(out, 1)
		if cost := costs.Patch*float64(len(patched)) + (costs.Patch+costs.Node)*float64(copyNodes) + costs.copyTime(in+out); cost < least {
			best, least = rebound, cost
		}
	}
	return best
}
