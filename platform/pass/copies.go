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
	c := copier{g, g.Usage(), livesOf(g)}
	redundant := make([]bool, len(g.Nodes))
	for i := range g.Nodes {
		n := &g.Nodes[i]
		c.followMoves(n)
		if n.Op == ir.Copy {
			dst, src := n.Args[0].Ref, n.Args[1].Ref
			redundant[i] = c.readSource(i, dst, src) || c.writeDestination(i, dst, src)
			c.followMoves(n)
		}
		for _, arg := range n.Tensors() {
			c.lives[arg.Ref.Buffer].latest = i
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
	g     *ir.Graph
	usage []ir.Usage
	lives []life
}

// A life is what the sweep knows of a buffer.
type life struct {
	// The buffer's bytes lie in host, from offset on. It is its own host until it moves.
	host   ir.BufferID
	offset int

	writes   []int // the nodes that write it, in order
	latest   int   // the last node so far that touches it
	external bool  // whether an external node uses it, and so relies on its alignment
}

func livesOf(g *ir.Graph) []life {
	lives := make([]life, len(g.Buffers))
	for id := range lives {
		lives[id] = life{host: ir.BufferID(id), latest: -1}
	}
	for i := range g.Nodes {
		for _, arg := range g.Nodes[i].Tensors() {
			l := &lives[arg.Ref.Buffer]
			l.external = l.external || g.Nodes[i].External()
			if arg.Access.Writes() {
				l.writes = append(l.writes, i)
			}
		}
	}
	return lives
}

// movable reports whether temporary is a whole buffer that could lie at other instead.
func (c copier) movable(temporary, other ir.Ref) bool {
	b := c.g.Buffers[temporary.Buffer]
	return b.Kind == ir.Temporary && b.Size == temporary.Layout.Span() && c.usage[temporary.Buffer].Returned.Len() == 0 &&
		!c.lives[temporary.Buffer].external && !c.g.Buffers[other.Buffer].Pinned && other.Alignment() == kernel.MaxAlign
}

// readSource applies if the copy is all that writes dst, and src stays as it is while dst is used.
func (c copier) readSource(at int, dst, src ir.Ref) bool {
	writes := c.lives[src.Buffer].writes
	next, _ := slices.BinarySearch(writes, at)
	if !c.movable(dst, src) || len(c.lives[dst.Buffer].writes) > 1 || c.usage[dst.Buffer].First != at ||
		next < len(writes) && writes[next] <= c.usage[dst.Buffer].Last {
		return false
	}
	c.move(dst.Buffer, src)
	return true
}

// writeDestination applies if the copy is src's last use, and nothing touches dst during src's life.
func (c copier) writeDestination(at int, dst, src ir.Ref) bool {
	if u := c.usage[src.Buffer]; !c.movable(src, dst) || u.Last != at || c.lives[dst.Buffer].latest >= u.First || len(c.lives[src.Buffer].writes) == 0 {
		return false
	}
	c.move(src.Buffer, dst)
	return true
}

// move only notes where a buffer has gone. Rewriting its references at once would take quadratic
// time on a chain of copies, where each move carries along all the earlier ones.
func (c copier) move(from ir.BufferID, to ir.Ref) {
	c.lives[from].host = to.Buffer
	c.lives[from].offset = to.Offset
	merged := &c.usage[to.Buffer]
	merged.First = min(merged.First, c.usage[from].First)
	merged.Last = max(merged.Last, c.usage[from].Last)
}

// followMoves points a node's tensors at the place where their bytes now lie.
func (c copier) followMoves(n *ir.Node) {
	for _, arg := range n.Tensors() {
		ref := &arg.Ref
		for l := &c.lives[ref.Buffer]; l.host != ref.Buffer; l = &c.lives[ref.Buffer] {
			// Skip a link of the chain, so that the next search is shorter.
			next := &c.lives[l.host]
			l.offset += next.offset
			l.host = next.host

			ref.Buffer = l.host
			ref.Offset += l.offset
		}
	}
}
