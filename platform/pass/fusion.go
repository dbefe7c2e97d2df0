package pass

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// maxFusedNodes bounds the time that one kernel takes to compile.
const maxFusedNodes = 64

// fuse joins elementwise kernels of one shape, dependent or not, into generated ones that
// give the same bits. A lone one is generated anew too, for its own types and strides.
func fuse(g *ir.Graph, env Env) error {
	f := &fuser{g: g, usage: g.Usage(), env: env, nodes: make([]ir.Node, 0, countUnfusable(g))}
	open := &cluster{}
	flush := func() error {
		members := open.members
		open = &cluster{}
		return f.emit(members)
	}

	var err error
	for i := 0; i < len(g.Nodes) && err == nil; i++ {
		n := &g.Nodes[i]
		if elementwise(g, n) {
			if !open.admits(n) {
				err = flush()
			}
			open.add(member{n, i})
			continue
		}
		// A node that has nothing to do with the open cluster goes ahead of it.
		if n.Anchored() || open.conflicts(n) {
			err = flush()
		}
		f.nodes = append(f.nodes, *n)
	}
	if err == nil {
		err = flush()
	}
	switch {
	case errors.Is(err, driver.ErrUnsupported):
		return nil // there is no compiler, and the graph stays as it was
	case err == nil:
		g.Nodes = f.nodes
	}
	return err
}

// countUnfusable returns how many nodes are sure to stay. Nodes are large, so it pays to make room for them at once.
func countUnfusable(g *ir.Graph) int {
	count := 0
	for i := range g.Nodes {
		if k := g.Nodes[i].Kernel; k == nil || k.Elementwise == nil {
			count++
		}
	}
	return count
}

type fuser struct {
	g     *ir.Graph
	usage []ir.Usage
	env   Env
	nodes []ir.Node
}

// emit appends the members as one kernel or, if that would have too many parameters, as several.
func (f *fuser) emit(members []member) error {
	if len(members) == 0 {
		return nil
	}
	last := members[len(members)-1].index
	launches := make([]*ir.Node, len(members))
	for i, m := range members {
		launches[i] = m.Node
	}
	fused := codegen.Fuse(launches, func(id ir.BufferID) bool {
		return f.g.Buffers[id].Kind != ir.Temporary || f.usage[id].Returned.Len() > 0 || f.usage[id].Last > last
	})
	switch half := len(members) / 2; {
	case fused.Anchored():
		return nil // it writes nothing that is used
	case fused.Kernel.Validate() == nil && fused.Kernel.ParamBytes() <= kernel.PortableParamBytes:
		return f.load(fused, members)
	case half == 0:
		f.nodes = append(f.nodes, *members[0].Node)
		return nil
	default:
		return cmp.Or(f.emit(members[:half]), f.emit(members[half:]))
	}
}

// load appends the fused node. If that does not compile, the fault is in one kernel's
// expression and not in the step, so it appends the members instead.
func (f *fuser) load(fused ir.Node, members []member) error {
	err := f.env.Load(fused.Kernel)
	notTheCodes := []error{
		driver.ErrUnsupported, driver.ErrDeviceLost, driver.ErrOutOfMemory, context.Canceled, context.DeadlineExceeded,
	}
	if err == nil || slices.ContainsFunc(notTheCodes, func(kind error) bool { return errors.Is(err, kind) }) {
		f.nodes = append(f.nodes, fused)
		return err
	}
	f.env.Config.Logger.Warn("kernels were left unfused", "graph", f.g.Name, "kernels", fused.Name, "error", err)
	for _, m := range members {
		f.nodes = append(f.nodes, *m.Node)
	}
	return nil
}

func elementwise(g *ir.Graph, n *ir.Node) bool {
	if n.Op != ir.Launch || n.Kernel.Elementwise == nil || n.Anchored() || n.Asserts() {
		return false
	}
	out := n.Args[0].Ref
	for _, arg := range n.Tensors() {
		r := arg.Ref
		if !codegen.Supports(r.Layout.DType()) || !r.Layout.SameShape(out.Layout) || g.Buffers[r.Buffer].Pinned || r.Overlaps(out) && !r.Equal(out) {
			return false
		}
	}
	return out.Layout.Len() > 0
}

// A cluster is nodes that one thread can take one element through, from first to last.
type cluster struct {
	members []member
	touches map[ir.BufferID][]ir.Arg
}

type member struct {
	*ir.Node
	index int
}

// admits reports whether n meets the cluster's writes, and the cluster meets n's, only
// element for element.
func (c *cluster) admits(n *ir.Node) bool {
	if len(c.members) == 0 {
		return true
	}
	if len(c.members) == maxFusedNodes || !n.Args[0].Ref.Layout.SameShape(c.members[0].Args[0].Ref.Layout) {
		return false
	}
	for _, arg := range n.Tensors() {
		if slices.ContainsFunc(c.touches[arg.Ref.Buffer], func(earlier ir.Arg) bool { return clash(arg, earlier) && !arg.Ref.Equal(earlier.Ref) }) {
			return false
		}
	}
	return true
}

func (c *cluster) conflicts(n *ir.Node) bool {
	for _, arg := range n.Tensors() {
		if slices.ContainsFunc(c.touches[arg.Ref.Buffer], func(earlier ir.Arg) bool { return clash(arg, earlier) }) {
			return true
		}
	}
	return false
}

func clash(a *ir.Arg, b ir.Arg) bool { return (a.Access | b.Access).Writes() && a.Ref.Overlaps(b.Ref) }

func (c *cluster) add(m member) {
	if c.touches == nil {
		c.touches = map[ir.BufferID][]ir.Arg{}
	}
	c.members = append(c.members, m)
	for _, arg := range m.Tensors() {
		c.touches[arg.Ref.Buffer] = append(c.touches[arg.Ref.Buffer], *arg)
	}
}
