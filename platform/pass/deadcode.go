package pass

import (
	"slices"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// removeDeadCode removes the nodes that write only temporaries that nothing goes on to use.
func removeDeadCode(g *ir.Graph, _ Env) error {
	needed := make([]bool, len(g.Buffers))
	for id, b := range g.Buffers {
		needed[id] = b.Kind != ir.Temporary
	}
	for _, out := range g.Outputs {
		needed[out.Buffer] = true
	}

	writesNeeded := func(arg ir.Arg) bool { return arg.Access.Writes() && needed[arg.Ref.Buffer] }
	dead := make([]bool, len(g.Nodes))
	for i := range slices.Backward(g.Nodes) {
		n := &g.Nodes[i]
		live := n.Anchored() || n.Asserts() || slices.ContainsFunc(n.Args, writesNeeded)
		if !live {
			dead[i] = true
			continue
		}
		// A write may be partial, so a buffer that is needed stays needed before it.
		for _, arg := range n.Tensors() {
			if arg.Access&kernel.Read != 0 {
				needed[arg.Ref.Buffer] = true
			}
		}
	}
	removeNodes(g, dead)
	return nil
}

func removeNodes(g *ir.Graph, remove []bool) {
	kept := g.Nodes[:0]
	for i, n := range g.Nodes {
		if !remove[i] {
			kept = append(kept, n)
		}
	}
	g.Nodes = kept
}
