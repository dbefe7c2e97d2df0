package ir

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/platform/kernel"
)

// Verify reports the first thing about the graph that could not be run.
func (g *Graph) Verify() error {
	if len(g.Nodes) > MaxNodes {
		return fmt.Errorf("it has %d nodes; the limit is %d", len(g.Nodes), MaxNodes)
	}
	for id, b := range g.Buffers {
		if b.Kind > Captured || b.Size < 0 || b.Size > kernel.MaxBytes || b.Pinned && b.Kind != Captured {
			return fmt.Errorf("buffer %d is malformed: %+v", id, b)
		}
	}
	for i := range g.Nodes {
		if err := g.verifyNode(&g.Nodes[i]); err != nil {
			return fmt.Errorf("node %d (%s): %w", i, g.Nodes[i].Label(), err)
		}
	}
	for i, out := range g.Outputs {
		if err := g.verifyRef(out); err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
	}
	return nil
}

func (g *Graph) verifyRef(r Ref) error {
	switch size := r.Layout.DType().Size(); {
	case r.Buffer < 0 || int(r.Buffer) >= len(g.Buffers):
		return fmt.Errorf("there is no buffer %d", r.Buffer)
	case size == 0 || r.Offset < 0 || r.Offset%size != 0:
		return fmt.Errorf("%v cannot be at offset %d", r.Layout, r.Offset)
	case r.Layout.Len() > 0 && r.Offset > g.Buffers[r.Buffer].Size-r.Layout.Span():
		return fmt.Errorf("%v at offset %d runs past the end of buffer %d", r.Layout, r.Offset, r.Buffer)
	}
	return nil
}

func (g *Graph) verifyNode(n *Node) error {
	for i, arg := range n.Tensors() {
		if err := g.verifyRef(arg.Ref); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
		if arg.Access.Writes() && arg.Ref.Layout.Repeats() {
			return fmt.Errorf("argument %d is a broadcast, and cannot be written", i)
		}
	}
	dense := func(i int, access kernel.Access) bool {
		return len(n.Args) == 2 && n.Args[i].Access == access && n.Args[i].Ref.Layout.Contiguous() && n.Args[i].Ref.Layout.Len() > 0
	}
	switch {
	case n.Op == Launch:
		return verifyLaunch(n)
	case n.Kernel != nil:
		return errors.New("only a launch can have a kernel")
	case n.Op == Copy && dense(0, kernel.Write) && dense(1, kernel.Read):
		if dst, src := n.Args[0].Ref, n.Args[1].Ref; dst.Layout.Span() != src.Layout.Span() || dst.Overlaps(src) {
			return errors.New("the two sides differ in size, or overlap")
		}
		return nil
	case n.Op == Fill && dense(0, kernel.Write) && n.Args[1].Access == 0, n.Op == Foreign && n.Func != nil:
		return nil
	}
	return errors.New("its arguments do not suit its operation")
}

func verifyLaunch(n *Node) error {
	if err := n.Kernel.Validate(); err != nil {
		return err
	}
	if err := n.Kernel.Admit(n.Grid); err != nil {
		return err
	}
	if len(n.Args) != len(n.Kernel.Params) || n.Grid.Blocks.X == 0 {
		return fmt.Errorf("it has %d arguments for %d parameters, and %d blocks", len(n.Args), len(n.Kernel.Params), n.Grid.Blocks.Count())
	}
	for i, p := range n.Kernel.Params {
		arg := &n.Args[i]
		if arg.Access != p.Access {
			return fmt.Errorf("argument %d is not accessed as parameter %s declares", i, p.Name)
		}
		if p.Access != 0 {
			if err := p.Admit(arg.Ref.Layout, arg.Ref.Alignment()); err != nil {
				return fmt.Errorf("argument %d (%s): %w", i, p.Name, err)
			}
		}
	}
	return nil
}
