package pass

import (
	"slices"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// removeCopies removes each copy to or from a whole temporary that can just as well be the
// same bytes as the other side: its readers then read the source, or its writers write the
// destination.
func removeCopies(g *ir.Graph, _ Env) error {
	c := copier{g, g.Usage(), bufferStates(g)}
	redundant := make([]bool, len(g.Nodes))
	for i := range g.Nodes {
		n := &g.Nodes[i]
		c.followMoves(n)
		if n.Op == ir.Copy {
			dst, src := n.Args[0].Ref, n.Args[1].Ref
			switch {
			case c.canReadSource(i, dst, src):
				c.move(dst.Buffer, src)
				redundant[i] = true
			case c.canWriteDestination(i, dst, src):
				c.move(src.Buffer, dst)
				redundant[i] = true
			}
			c.followMoves(n)
		}
		for _, arg := range n.Tensors() {
			c.states[arg.Ref.Buffer].lastUser = i
		}
	}
	// A buffer may have moved after the sweep passed a node that uses it.
	for i := range g.Nodes {
		c.followMoves(&g.Nodes[i])
	}
	removeNodes(g, redundant)
	return nil
}

type copier struct {
	g      *ir.Graph
	usage  []ir.Usage
	states []bufferState
}

// A bufferState is what the sweep knows of a buffer.
type bufferState struct {
	// The buffer's bytes lie in home, from offset on. It is its own home until it moves.
	home   ir.BufferID
	offset int

	writers  []int // the nodes that write it, in order
	lastUser int   // the last node so far that touches it
	external bool  // whether an external node uses it, and so relies on its alignment
}

func bufferStates(g *ir.Graph) []bufferState {
	states := make([]bufferState, len(g.Buffers))
	for id := range states {
		states[id] = bufferState{home: ir.BufferID(id), lastUser: -1}
	}
	for i := range g.Nodes {
		for _, arg := range g.Nodes[i].Tensors() {
			state := &states[arg.Ref.Buffer]
			state.external = state.external || g.Nodes[i].External()
			if arg.Access.Writes() {
				state.writers = append(state.writers, i)
			}
		}
	}
	return states
}

// movable reports whether temporary is a whole buffer that could lie at other instead.
func (c copier) movable(temporary, other ir.Ref) bool {
	b := c.g.Buffers[temporary.Buffer]
	whole := b.Kind == ir.Temporary && b.Size == temporary.Layout.Span()
	mustStay := c.usage[temporary.Buffer].Returned.Len() > 0 || c.states[temporary.Buffer].external
	suitable := !c.g.Buffers[other.Buffer].Pinned && other.Alignment() == kernel.MaxAlign
	return whole && !mustStay && suitable
}

// canReadSource reports whether the copy is all that writes dst, and src stays as it is while dst is used.
func (c copier) canReadSource(copyIndex int, dst, src ir.Ref) bool {
	dstUsage := c.usage[dst.Buffer]
	onlyWriter := len(c.states[dst.Buffer].writers) <= 1 && dstUsage.First == copyIndex

	srcWriters := c.states[src.Buffer].writers
	next, _ := slices.BinarySearch(srcWriters, copyIndex)
	srcChanges := next < len(srcWriters) && srcWriters[next] <= dstUsage.Last
	return c.movable(dst, src) && onlyWriter && !srcChanges
}

// canWriteDestination reports whether the copy is src's last use, and nothing touches dst while src is in use.
func (c copier) canWriteDestination(copyIndex int, dst, src ir.Ref) bool {
	srcUsage := c.usage[src.Buffer]
	srcWritten := len(c.states[src.Buffer].writers) > 0
	dstIdle := c.states[dst.Buffer].lastUser < srcUsage.First
	return c.movable(src, dst) && srcUsage.Last == copyIndex && srcWritten && dstIdle
}

// move only notes where a buffer has gone. Rewriting its references at once would take quadratic
// time on a chain of copies, where each move carries along all the earlier ones.
func (c copier) move(from ir.BufferID, to ir.Ref) {
	c.states[from].home = to.Buffer
	c.states[from].offset = to.Offset
	merged := &c.usage[to.Buffer]
	merged.First = min(merged.First, c.usage[from].First)
	merged.Last = max(merged.Last, c.usage[from].Last)
}

// followMoves points a node's tensors at the place where their bytes now lie.
func (c copier) followMoves(n *ir.Node) {
	for _, arg := range n.Tensors() {
		ref := &arg.Ref
		for state := &c.states[ref.Buffer]; state.home != ref.Buffer; state = &c.states[ref.Buffer] {
			// Skip a link of the chain, so that the next search is shorter.
			next := &c.states[state.home]
			state.offset += next.offset
			state.home = next.home

			ref.Buffer = state.home
			ref.Offset += state.offset
		}
	}
}
