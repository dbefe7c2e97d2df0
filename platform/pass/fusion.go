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

// fuse replaces kernels that have expressions with fewer generated ones, which give the same bits. A lone one that
// takes any layout is generated anew too, for its own types and strides.
func fuse(g *ir.Graph, env Env) error { return (&fuser{g: g, env: env}).run() }

// fuseFast is fuse, but leaves out the roundings between the operations that it joins.
func fuseFast(g *ir.Graph, env Env) error { return (&fuser{g: g, env: env, fast: true}).run() }

// A fuser deals a graph's nodes into groups, each of which becomes one node. grouping.go has how.
type fuser struct {
	g     *ir.Graph
	env   Env
	fast  bool
	usage []ir.Usage
	// excluded has the indices of the nodes whose groups do not compile.
	excluded map[int]bool
	groups   []*group
}

// A group is some of the graph's nodes, and what they do together.
type group struct {
	// members has their indices. A map that is cheap to repeat may be in several groups.
	members []int
	// program is nil for a node that cannot be fused, which is then the only member.
	program *codegen.Program
	// accesses has the tensors that the group touches.
	accesses []ir.Arg
}

func (gr *group) setProgram(p *codegen.Program) {
	gr.program = p
	gr.accesses = p.Accesses()
}

func (f *fuser) run() error {
	f.usage = f.g.Usage()
	f.excluded = map[int]bool{}
	for {
		f.formGroups()
		nodes := f.emit()
		err := f.load(nodes)
		switch {
		case err == nil:
			f.g.Nodes = nodes
			return nil
		case errors.Is(err, driver.ErrUnsupported):
			return nil // there is no compiler, and the graph stays as it was
		case !isCompileError(err):
			return err
		}
		if err := f.excludeFaulty(nodes, err); err != nil {
			return err
		}
	}
}

// isPerCall reports whether a buffer's address may change from one replay to the next.
func (f *fuser) isPerCall(id ir.BufferID) bool {
	return f.g.Buffers[id].Kind == ir.Input || f.usage[id].Returned.Len() > 0
}

// isScratch reports whether only the graph's own nodes can see a buffer.
func (f *fuser) isScratch(id ir.BufferID) bool {
	return f.g.Buffers[id].Kind == ir.Temporary && !f.isPerCall(id)
}

// isUnchanging reports whether a buffer is complete before a replay begins, as weights are. An input is not, since the
// graph may start by copying it.
func (f *fuser) isUnchanging(id ir.BufferID) bool {
	return f.g.Buffers[id].Kind == ir.Captured && f.usage[id].Written.Len() == 0
}

// emit returns a node for each group.
func (f *fuser) emit() []ir.Node {
	nodes := make([]ir.Node, len(f.groups))
	for i, gr := range f.groups {
		first := &f.g.Nodes[slices.Min(gr.members)]
		changed := gr.program != nil && gr.program.ReadEarly(f.isUnchanging)
		if gr.program == nil || len(gr.members) == 1 && codegen.IsGenerated(first.Kernel) && !f.fast && !changed {
			nodes[i] = *first
			continue
		}
		if f.fast {
			gr.program.SkipRoundings()
		}
		// CUDA launches a patched graph up to 0.7 µs sooner if a node's changed bytes are close together.
		gr.program.MoveToFront(f.isPerCall)
		nodes[i] = gr.program.Compile()
		nodes[i].Name = gr.program.Label()
		nodes[i].Site = first.Site
		nodes[i].Stack = first.Stack
		nodes[i].Origins = originsOf(f.g, gr.members)
	}
	return nodes
}

// originsOf lists the origins of some nodes, once each.
func originsOf(g *ir.Graph, members []int) (origins []string) {
	for _, member := range slices.Sorted(slices.Values(members)) {
		for _, origin := range g.Nodes[member].Origins {
			if !slices.Contains(origins, origin) {
				origins = append(origins, origin)
			}
		}
	}
	return origins
}

// load readies the generated kernels, all in one module if it can.
func (f *fuser) load(nodes []ir.Node) error {
	var kernels []*kernel.Kernel
	for i := range nodes {
		if k := nodes[i].Kernel; k != nil && codegen.SharesModule(k) {
			kernels = append(kernels, k)
		}
	}
	if f.env.LoadAll != nil {
		return f.env.LoadAll(kernels)
	}
	for _, k := range kernels {
		if err := f.env.Load(k); err != nil {
			return err
		}
	}
	return nil
}

// excludeFaulty finds the fused nodes that do not compile. The fault is then in one kernel's expression and not in the
// step, so their members are to stay as they are. If there are none, it returns the cause.
func (f *fuser) excludeFaulty(nodes []ir.Node, cause error) error {
	before := len(f.excluded)
	for i, gr := range f.groups {
		if gr.program == nil {
			continue
		}
		err := f.env.Load(nodes[i].Kernel)
		if err == nil {
			continue
		}
		if !isCompileError(err) {
			return err
		}
		f.env.Config.Logger.Warn("kernels were left unfused",
			"graph", f.g.Name, "kernels", nodes[i].Label(), "error", err)
		for _, member := range gr.members {
			f.excluded[member] = true
		}
	}
	if len(f.excluded) == before {
		return cause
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
