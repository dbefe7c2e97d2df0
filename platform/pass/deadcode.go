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

	dead := make([]bool, len(g.Nodes))
	for i := range slices.Backward(g.Nodes) {
		n := &g.Nodes[i]
		dead[i] = !n.Anchored() && !n.Asserts() && !slices.ContainsFunc(n.Args, func(arg ir.Arg) bool { return arg.Access.Writes() && needed[arg.Ref.Buffer] })
		for _, arg := range n.Tensors() {
			// A write may be partial, so it never makes an earlier one needless.
			if !dead[i] && arg.Access&kernel.Read != 0 {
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
