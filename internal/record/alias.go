package record

import (
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// An aliasGroup is a set of inputs that overlap, and so share one buffer. Most groups have one input.
type aliasGroup struct {
	buffer ir.BufferID
	inputs []int
	// offset is where in the buffer the first of the inputs begins.
	offset           int
	touched, written ir.Extent
	// fixed is set if the step also reaches the group's bytes as captured storage, and writes them under either name.
	// The group then cannot be copied, or the write would not show under the other name. It is used in place, and the
	// graph serves only inputs at that place.
	fixed Place
}

// overlapping partitions the inputs' indices by chains of overlap.
func overlapping(inputs []*device.Operand) [][]int {
	var sets [][]int
	setOf := make([]int, len(inputs))
	for i, leader := range appendLeaders(nil, inputs) {
		if leader == i {
			setOf[i] = len(sets)
			sets = append(sets, nil)
		}
		sets[setOf[leader]] = append(sets[setOf[leader]], i)
	}
	return sets
}

// addGroup gives one buffer to the inputs that members lists, and sets their refs.
func (r *Recording) addGroup(members []int, inputs []*device.Operand, refs []ir.Ref) {
	first := inputs[members[0]]
	extent := first.Extent()
	for _, i := range members[1:] {
		extent = extent.Hull(inputs[i].Extent())
	}
	base := extent.From &^ (kernel.MaxAlign - 1) // this keeps each input's alignment
	buffer := r.NewBuffer(ir.Input, extent.To-base)
	r.origins[buffer] = Place{first.Ref.Storage(), base}
	for _, i := range members {
		refs[i] = ir.Ref{Buffer: buffer, Offset: inputs[i].Offset - base, Layout: inputs[i].Layout}
		r.groupOf[i] = len(r.groups)
	}
	r.groups = append(r.groups, aliasGroup{buffer: buffer, inputs: members, offset: first.Offset - base})
}

func (r *Recording) finishGroup(g *aliasGroup, usage []ir.Usage) {
	g.touched = usage[g.buffer].Touched
	g.written = usage[g.buffer].Written
	at := r.origins[g.buffer]
	if r.collides(g, at) {
		g.fixed = at
		r.rebase(g.buffer, r.captured[at.Storage].buffer, at.Offset)
	}
}

// rebase moves every reference to one buffer to an offset in another.
func (r *Recording) rebase(from, to ir.BufferID, offset int) {
	move := func(ref *ir.Ref) {
		if ref.Buffer == from {
			ref.Buffer = to
			ref.Offset += offset
		}
	}
	for n := range r.Nodes {
		for _, arg := range r.Nodes[n].Tensors() {
			move(&arg.Ref)
		}
	}
	for i := range r.Outputs {
		move(&r.Outputs[i])
	}
}

// place returns where the group's buffer begins, for these inputs.
func (g *aliasGroup) place(inputs []*device.Operand) Place {
	first := inputs[g.inputs[0]]
	return Place{first.Ref.Storage(), first.Offset - g.offset}
}

// collides reports whether copying the group from there would hide a write.
func (r *Recording) collides(g *aliasGroup, at Place) bool {
	if !r.writesCaptured && g.written.Len() == 0 {
		return false
	}
	c := r.captured[at.Storage]
	if c == nil {
		return false
	}
	return shift(g.written, at.Offset).Overlaps(c.touched) || shift(g.touched, at.Offset).Overlaps(c.written)
}

// InputBuffers returns how many buffers the inputs have. They are the recording's first.
func (r *Recording) InputBuffers() int { return len(r.groups) }

// WritesInput reports whether the step writes the buffer of the i-th input.
func (r *Recording) WritesInput(i int) bool { return r.groups[r.groupOf[i]].written.Len() > 0 }

// Locate returns where an input's buffer or a captured one begins, in a call that r serves.
func (r *Recording) Locate(id ir.BufferID, inputs []*device.Operand) Place {
	if int(id) < len(r.groups) {
		return r.groups[id].place(inputs)
	}
	return r.origins[id]
}

// An overlapGuard is what the step was told when it asked whether two tensors overlap. It may have acted on that, so
// the graph serves only calls where the answer is the same.
type overlapGuard struct {
	a, b    ir.Ref
	overlap bool
}

// Overlap reports whether two tensors would share a byte if the step ran eagerly.
func (r *Recording) Overlap(a, b ir.Ref) bool {
	if a.Buffer == b.Buffer {
		return a.Overlaps(b)
	}
	placeA, placeB := r.origins[a.Buffer], r.origins[b.Buffer]
	if placeA.Storage == nil || placeB.Storage == nil {
		return false
	}
	overlap := overlapAt(a, placeA, b, placeB)
	r.guards = append(r.guards, overlapGuard{a, b, overlap})
	return overlap
}

func overlapAt(a ir.Ref, placeA Place, b ir.Ref, placeB Place) bool {
	if placeA.Storage != placeB.Storage {
		return false
	}
	return shift(a.Extent(), placeA.Offset).Overlaps(shift(b.Extent(), placeB.Offset))
}

// aliasesAlike reports whether inputs overlap the captured storage and each other as the recorded ones did.
func (r *Recording) aliasesAlike(inputs []*device.Operand) bool {
	for i := range r.groups {
		g := &r.groups[i]
		at := g.place(inputs)
		if at != g.fixed && (g.fixed.Storage != nil || r.collides(g, at)) {
			return false
		}
	}
	for _, guard := range r.guards {
		placeA := r.Locate(guard.a.Buffer, inputs)
		placeB := r.Locate(guard.b.Buffer, inputs)
		if overlapAt(guard.a, placeA, guard.b, placeB) != guard.overlap {
			return false
		}
	}
	return true
}

func shift(e ir.Extent, by int) ir.Extent { return ir.Extent{From: e.From + by, To: e.To + by} }
