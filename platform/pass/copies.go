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
	c := copier{g, g.Usage(), make([]life, len(g.Buffers))}
	for i := range g.Nodes {
		for _, arg := range g.Nodes[i].Tensors() {
			l := &c.lives[arg.Ref.Buffer]
			l.refs, l.foreign, l.latest = append(l.refs, &arg.Ref), l.foreign || g.Nodes[i].Op == ir.Foreign, -1
			if arg.Access.Writes() {
				l.writes = append(l.writes, i)
			}
		}
	}

	redundant := make([]bool, len(g.Nodes))
	for i := range g.Nodes {
		n := &g.Nodes[i]
		redundant[i] = n.Op == ir.Copy && (c.readSource(i, n.Args[0].Ref, n.Args[1].Ref) || c.writeDestination(i, n.Args[0].Ref, n.Args[1].Ref))
		for _, arg := range n.Tensors() {
			c.lives[arg.Ref.Buffer].latest = i
		}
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
	refs    []*ir.Ref
	writes  []int // the nodes that write it, in order
	latest  int   // the last node so far that touches it
	foreign bool
}

// movable reports whether temporary is a whole buffer that could lie at other instead.
func (c copier) movable(temporary, other ir.Ref) bool {
	b := c.g.Buffers[temporary.Buffer]
	return b.Kind == ir.Temporary && b.Size == temporary.Layout.Span() && c.usage[temporary.Buffer].Returned.Len() == 0 &&
		!c.lives[temporary.Buffer].foreign && !c.g.Buffers[other.Buffer].Pinned && other.Alignment() == kernel.MaxAlign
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

func (c copier) move(from ir.BufferID, to ir.Ref) {
	for _, ref := range c.lives[from].refs {
		ref.Buffer, ref.Offset = to.Buffer, ref.Offset+to.Offset
	}
	c.lives[to.Buffer].refs = append(c.lives[to.Buffer].refs, c.lives[from].refs...)
	merged := &c.usage[to.Buffer]
	merged.First, merged.Last = min(merged.First, c.usage[from].First), max(merged.Last, c.usage[from].Last)
}
