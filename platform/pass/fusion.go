package pass

import (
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
	err := f.sweep()
	if errors.Is(err, driver.ErrUnsupported) {
		return nil // there is no compiler, and the graph stays as it was
	}
	if err != nil {
		return err
	}
	g.Nodes = f.nodes
	return nil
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

// A fuser builds the graph's new list of nodes.
type fuser struct {
	g     *ir.Graph
	usage []ir.Usage
	env   Env
	nodes []ir.Node
	// open is the cluster that is still growing. It is not in nodes yet.
	open cluster
}

func (f *fuser) sweep() error {
	for i := range f.g.Nodes {
		n := &f.g.Nodes[i]
		canFuse := fusable(f.g, n)
		var endsCluster bool
		if canFuse {
			endsCluster = !f.open.admits(n)
		} else {
			// A node that has nothing to do with the open cluster goes ahead of it.
			endsCluster = n.Anchored() || f.open.conflicts(n)
		}
		if endsCluster {
			if err := f.flush(); err != nil {
				return err
			}
		}
		if canFuse {
			f.open.add(member{n, i})
		} else {
			f.nodes = append(f.nodes, *n)
		}
	}
	return f.flush()
}

// flush emits the open cluster, and opens an empty one.
func (f *fuser) flush() error {
	members := f.open.members
	f.open = cluster{}
	if len(members) == 0 {
		return nil
	}
	return f.emit(members)
}

// emit appends the members as one kernel or, if that would have too many parameters, as several.
func (f *fuser) emit(members []member) error {
	launches := make([]*ir.Node, len(members))
	for i, m := range members {
		launches[i] = m.Node
	}
	last := members[len(members)-1].index
	perCall := func(id ir.BufferID) bool { return f.g.Buffers[id].Kind == ir.Input || f.usage[id].Returned.Len() > 0 }
	usedLater := func(id ir.BufferID) bool {
		return f.g.Buffers[id].Kind == ir.Captured || perCall(id) || f.usage[id].Last > last
	}
	fused := codegen.Fuse(launches, usedLater, perCall)
	switch {
	case fused.Anchored():
		return nil // it writes nothing that is used
	case fused.Kernel.Validate() == nil && fused.Kernel.ParamBytes() <= kernel.PortableParamBytes:
		return f.load(fused, members)
	case len(members) == 1:
		f.nodes = append(f.nodes, *members[0].Node)
		return nil
	}
	half := len(members) / 2
	if err := f.emit(members[:half]); err != nil {
		return err
	}
	return f.emit(members[half:])
}

// load appends the fused node. If that does not compile, the fault is in one kernel's
// expression and not in the step, so it appends the members instead.
func (f *fuser) load(fused ir.Node, members []member) error {
	err := f.env.Load(fused.Kernel)
	if err == nil {
		f.nodes = append(f.nodes, fused)
		return nil
	}
	if !isCompileError(err) {
		return err
	}
	f.env.Config.Logger.Warn("kernels were left unfused", "graph", f.g.Name, "kernels", fused.Name, "error", err)
	for _, m := range members {
		f.nodes = append(f.nodes, *m.Node)
	}
	return nil
}

// isCompileError reports whether a failure to load is the code's fault, and not the device's or the caller's.
func isCompileError(err error) bool {
	otherKinds := []error{
		driver.ErrUnsupported, driver.ErrDeviceLost, driver.ErrOutOfMemory, context.Canceled, context.DeadlineExceeded,
	}
	return !slices.ContainsFunc(otherKinds, func(kind error) bool { return errors.Is(err, kind) })
}

// fusable reports whether a node is an elementwise launch that a generated kernel could replace.
func fusable(g *ir.Graph, n *ir.Node) bool {
	if n.Op != ir.Launch || n.Kernel.Elementwise == nil || n.Anchored() || n.Asserts() {
		return false
	}
	out := n.Args[0].Ref
	for _, arg := range n.Tensors() {
		r := arg.Ref
		supported := r.Layout.DType().IsBasicFloat() && !g.Buffers[r.Buffer].Pinned
		partlyOverlapsOutput := r.Overlaps(out) && !r.Equal(out)
		if !supported || !r.Layout.SameShape(out.Layout) || partlyOverlapsOutput {
			return false
		}
	}
	return out.Layout.Len() > 0
}

// A cluster is nodes that one thread can take one element through, from first to last.
type cluster struct {
	members  []member
	accesses map[ir.BufferID][]ir.Arg
}

// A member is a node of a cluster, with its index in the graph.
type member struct {
	*ir.Node
	index int
}

// admits reports whether n can join the cluster. Wherever one of them writes what the other uses, the two tensors
// must be equal, so that each element stays with one thread.
func (c *cluster) admits(n *ir.Node) bool {
	if len(c.members) == 0 {
		return true
	}
	if len(c.members) == maxFusedNodes || !n.Args[0].Ref.Layout.SameShape(c.members[0].Args[0].Ref.Layout) {
		return false
	}
	for _, arg := range n.Tensors() {
		for _, earlier := range c.accesses[arg.Ref.Buffer] {
			if hazard(*arg, earlier) && !arg.Ref.Equal(earlier.Ref) {
				return false
			}
		}
	}
	return true
}

// conflicts reports whether n has to run after the cluster.
func (c *cluster) conflicts(n *ir.Node) bool {
	for _, arg := range n.Tensors() {
		for _, earlier := range c.accesses[arg.Ref.Buffer] {
			if hazard(*arg, earlier) {
				return true
			}
		}
	}
	return false
}

// hazard reports whether two accesses share a byte, and at least one of them writes.
func hazard(a, b ir.Arg) bool { return (a.Access | b.Access).Writes() && a.Ref.Overlaps(b.Ref) }

func (c *cluster) add(m member) {
	if c.accesses == nil {
		c.accesses = map[ir.BufferID][]ir.Arg{}
	}
	c.members = append(c.members, m)
	for _, arg := range m.Tensors() {
		c.accesses[arg.Ref.Buffer] = append(c.accesses[arg.Ref.Buffer], *arg)
	}
}
