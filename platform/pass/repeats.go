package pass

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform/ir"
)

// removeRepeats removes each generated kernel that computes what an earlier one has, such as a mask that every layer
// makes anew. It follows fusion, since a result with several readers is harder to fuse.
func removeRepeats(g *ir.Graph, _ Env) error {
	r := repeats{copier: copier{g, g.Usage(), bufferStates(g)}, writes: make([]int, len(g.Buffers))}
	earlier := map[string]int{}
	redundant := make([]bool, len(g.Nodes))
	for i := range g.Nodes {
		n := &g.Nodes[i]
		r.followMoves(n)
		if n.Anchored() {
			clear(earlier) // it may change any memory
		}
		if r.canShare(i) {
			key := r.key(n)
			if first, known := earlier[key]; known {
				r.share(n, &g.Nodes[first])
				redundant[i] = true
				continue
			}
			earlier[key] = i
		}
		for _, arg := range n.Tensors() {
			if arg.Access.Writes() {
				r.writes[arg.Ref.Buffer]++
			}
		}
	}
	removeNodes(g, redundant)
	return nil
}

type repeats struct {
	copier
	// writes counts, for each buffer, the writes so far.
	writes []int
}

// canShare reports whether a node is a generated kernel, and all that ever writes its results.
func (r repeats) canShare(index int) bool {
	n := &r.g.Nodes[index]
	if n.Op != ir.Launch || !codegen.IsGenerated(n.Kernel) || n.Asserts() || touchesPinned(r.g, n) {
		return false
	}
	return !slices.ContainsFunc(n.Args, func(arg ir.Arg) bool {
		id := arg.Ref.Buffer
		return arg.Access.Writes() &&
			(!r.movable(arg.Ref, arg.Ref) || len(r.states[id].writers) > 1 || r.usage[id].First != index)
	})
}

// key is the same for two nodes that give the same results.
func (r repeats) key(n *ir.Node) string {
	var key strings.Builder
	fmt.Fprintf(&key, "%x%v", sha256.Sum256(n.Kernel.Code[0].Data), n.Grid)
	for _, arg := range n.Args {
		switch {
		case arg.Access == 0:
			fmt.Fprint(&key, ";", arg.Bits)
		case arg.Access.Writes():
			fmt.Fprint(&key, ";", arg.Ref.Layout.Span())
		default:
			fmt.Fprint(&key, ";", arg.Ref.Buffer, arg.Ref.Offset, r.writes[arg.Ref.Buffer])
		}
	}
	return key.String()
}

// share gives the readers of a node's results those of its earlier twin.
func (r repeats) share(n, twin *ir.Node) {
	for i, arg := range n.Tensors() {
		if arg.Access.Writes() {
			r.move(arg.Ref.Buffer, twin.Args[i].Ref)
		}
	}
}
