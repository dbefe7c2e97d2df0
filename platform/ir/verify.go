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
	size := r.Layout.DType().Size()
	switch {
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
	info := n.Op.info()
	switch {
	case !n.Op.known():
		return errors.New("its kind is unknown")
	case info.arity != variadic && len(n.Args) != info.arity:
		return fmt.Errorf("it has %d arguments, and a %v takes %d", len(n.Args), n.Op, info.arity)
	case !info.hasKernel && n.Kernel != nil:
		return errors.New("only a launch can have a kernel")
	}
	for i, arg := range n.Tensors() {
		if err := g.verifyRef(arg.Ref); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
		if arg.Access.Writes() && arg.Ref.Layout.Repeats() {
			return fmt.Errorf("argument %d is a broadcast, and cannot be written", i)
		}
	}
	return info.verify(n)
}

// isDense reports whether arg is a contiguous tensor with that access, and is not empty.
func isDense(arg Arg, access kernel.Access) bool {
	return arg.Access == access && arg.Ref.Layout.Contiguous() && arg.Ref.Layout.Len() > 0
}

func verifyCopy(n *Node) error {
	dst, src := n.Args[0], n.Args[1]
	if !isDense(dst, kernel.Write) || !isDense(src, kernel.Read) {
		return errors.New("it must write one contiguous tensor and read another, and neither may be empty")
	}
	if dst.Ref.Layout.Span() != src.Ref.Layout.Span() || dst.Ref.Overlaps(src.Ref) {
		return errors.New("the two sides differ in size, or overlap")
	}
	return nil
}

func verifyFill(n *Node) error {
	if !isDense(n.Args[0], kernel.Write) || n.Args[1].Access != 0 {
		return errors.New("it must write a contiguous tensor that is not empty, and take a scalar")
	}
	return nil
}

func verifyExternal(n *Node) error {
	if n.Func == nil {
		return errors.New("it has no function")
	}
	return nil
}

func verifyLaunch(n *Node) error {
	if err := n.Kernel.Validate(); err != nil {
		return err
	}
	if err := n.Kernel.Admit(n.Grid); err != nil {
		return err
	}
	if !n.Kernel.IsFlat() {
		return errors.New("its kernel has parameters that are not one tensor or scalar each; see Kernel.Flatten")
	}
	if len(n.Args) != len(n.Kernel.Params) || n.Grid.Blocks.X == 0 {
		return fmt.Errorf("it has %d arguments for %d parameters, and %d blocks",
			len(n.Args), len(n.Kernel.Params), n.Grid.Blocks.Count())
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
