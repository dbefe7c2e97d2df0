package pass

import (
	"slices"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// mostAttentionParts bounds the search from each product.
const mostAttentionParts = 32

// recognizeAttention replaces a product, a softmax of it and a product of that with one kernel, which stores no scores.
func recognizeAttention(g *ir.Graph, _ Env) error {
	f := newAttentionFinder(g)
	for first := range g.Nodes {
		if !f.removed[first] {
			f.replaceFrom(first)
		}
	}
	removeNodes(g, f.removed)
	return nil
}

type attentionFinder struct {
	g     *ir.Graph
	usage []ir.Usage
	// readers and writers list, for each buffer, the indices of those nodes in order.
	readers, writers [][]int
	// anchors counts the anchored nodes before each one.
	anchors []int
	removed []bool
}

func newAttentionFinder(g *ir.Graph) *attentionFinder {
	f := &attentionFinder{
		g: g, usage: g.Usage(), readers: make([][]int, len(g.Buffers)), writers: make([][]int, len(g.Buffers)),
		anchors: make([]int, len(g.Nodes)+1), removed: make([]bool, len(g.Nodes)),
	}
	for i := range g.Nodes {
		for _, id := range buffersOf(g.Nodes[i].Args, kernel.Read) {
			f.readers[id] = append(f.readers[id], i)
		}
		for _, id := range buffersOf(g.Nodes[i].Args, kernel.Write) {
			f.writers[id] = append(f.writers[id], i)
		}
		f.anchors[i+1] = f.anchors[i]
		if g.Nodes[i].Anchored() {
			f.anchors[i+1]++
		}
	}
	return f
}

// lift returns a node's program, or nil.
func (f *attentionFinder) lift(index int) *codegen.Program {
	n := &f.g.Nodes[index]
	if f.removed[index] || touchesPinned(f.g, n) {
		return nil
	}
	if n.Op == ir.Library {
		return codegen.LiftLibrary(n)
	}
	return codegen.Lift(n)
}

// replaceFrom looks for attention whose scores are the result of that node. The new node takes the last one's place.
func (f *attentionFinder) replaceFrom(first int) {
	if !codegen.IsProduct(&f.g.Nodes[first]) {
		return
	}
	members, programs := f.follow(first)
	if len(members) < 3 {
		return
	}
	last := len(members) - 1
	softmax := f.joinAll(programs[1:last])
	if softmax == nil {
		return
	}
	// Only the weights need to be stored, since no other node reads the rest.
	mixed := buffersOf(programs[last].Accesses(), kernel.Read)
	softmax.DropStores(func(id ir.BufferID) bool { return !slices.Contains(mixed, id) })
	p := codegen.Attention(programs[0], softmax, programs[last])
	if p == nil || !f.pays(members, p) || !f.canMoveToEnd(members, p) {
		return
	}

	n := p.Compile()
	n.Name = p.Label()
	n.Site = f.g.Nodes[first].Site
	n.Stack = f.g.Nodes[first].Stack
	n.Origins = originsOf(f.g, members)
	f.g.Nodes[members[last]] = n
	for _, member := range members[:last] {
		f.removed[member] = true
	}
}

// follow lists, in order, a product and all the nodes that its result reaches, up to a second product. It returns nil
// if anything else could see what passes between those two.
func (f *attentionFinder) follow(first int) (members []int, programs []*codegen.Program) {
	pending := []int{first}
	for len(pending) > 0 && len(members) < mostAttentionParts {
		index := pending[0]
		pending = pending[1:]
		p := f.lift(index)
		if p == nil {
			return nil, nil
		}
		members = append(members, index)
		programs = append(programs, p)
		if index != first && codegen.IsProduct(&f.g.Nodes[index]) {
			if len(pending) > 0 {
				return nil, nil
			}
			return members, programs
		}
		for _, id := range buffersOf(p.Accesses(), kernel.Write) {
			readers := f.readers[id]
			if !f.isWrittenOnce(id) || len(readers) > mostAttentionParts || len(readers) > 0 && readers[0] < index {
				return nil, nil
			}
			pending = append(pending, readers...)
		}
		pending = slices.DeleteFunc(pending, func(i int) bool { return i == index }) // a library may read its result
		slices.Sort(pending)
		pending = slices.Compact(pending)
	}
	return nil, nil
}

// isWrittenOnce reports whether a buffer is a temporary that one node writes, and that the step does not return.
func (f *attentionFinder) isWrittenOnce(id ir.BufferID) bool {
	return f.g.Buffers[id].Kind == ir.Temporary && f.usage[id].Returned.Len() == 0 && len(f.writers[id]) == 1
}

// joinAll makes one program of several, or returns nil. It inlines the fills that they read, to see their numbers.
func (f *attentionFinder) joinAll(programs []*codegen.Program) *codegen.Program {
	joined := programs[0]
	for _, next := range programs[1:] {
		joined = codegen.Join(joined, next)
		if joined == nil {
			return nil
		}
	}
	for _, id := range buffersOf(joined.Accesses(), kernel.Read) {
		if !f.isWrittenOnce(id) {
			continue
		}
		fill := f.lift(f.writers[id][0])
		if fill == nil || len(buffersOf(fill.Accesses(), kernel.Read)) > 0 {
			continue
		}
		if inlined := codegen.Inline(fill, joined, true); inlined != nil {
			joined = inlined
		}
	}
	return joined
}

// pays reports whether the device can run the one kernel, and should. A library multiplies float32 much faster.
func (f *attentionFinder) pays(members []int, p *codegen.Program) bool {
	isGenerated := func(i int) bool { return f.g.Nodes[i].Op == ir.Launch && codegen.IsGenerated(f.g.Nodes[i].Kernel) }
	isLibrary := func(i int) bool { return f.g.Nodes[i].Op == ir.Library }
	slower := p.OperandType() == kernel.Float32 && slices.ContainsFunc(members, isLibrary)
	return slices.ContainsFunc(members, isGenerated) && !slower
}

// canMoveToEnd reports whether p, in the last member's place, would read what the members did.
func (f *attentionFinder) canMoveToEnd(members []int, p *codegen.Program) bool {
	last := members[len(members)-1]
	if f.anchors[last] != f.anchors[members[0]] {
		return false
	}
	read := buffersOf(p.Accesses(), kernel.Read)
	for _, member := range members[:len(members)-1] {
		args := f.g.Nodes[member].Args
		for _, id := range buffersOf(args, kernel.Read) {
			next, _ := slices.BinarySearch(f.writers[id], member)
			if slices.Contains(read, id) && next < len(f.writers[id]) && f.writers[id][next] < last {
				return false
			}
		}
		isStillRead := func(id ir.BufferID) bool { return slices.Contains(read, id) }
		if slices.ContainsFunc(buffersOf(args, kernel.Write), isStillRead) {
			return false
		}
	}
	return true
}
