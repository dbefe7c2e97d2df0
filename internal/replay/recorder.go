package replay

import (
	"crypto/sha256"
	"fmt"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A Recording is a step's IR, and what its buffers stand for. It is built by one
// goroutine at a time, and is read-only once finished.
type Recording struct {
	ir.Graph
	// Constants has a digest of each captured buffer that holds values from Go.
	Constants map[ir.BufferID][sha256.Size]byte
	// Collective says that other ranks lower it whenever this one does, so it must not be
	// lowered again for this rank's own reasons.
	Collective bool

	signature string
	groups    []aliasGroup
	groupOf   []int // by input
	captured  map[*order.Storage]*captured
	origins   map[ir.BufferID]place // where outside buffers were when recorded
	guards    []overlapGuard
}

// A aliasGroup is a set of inputs that overlap, and so share one buffer.
type aliasGroup struct {
	buffer ir.BufferID
	inputs []int
	// The buffer begins lead bytes before the input at index leader.
	leader, lead     int
	touched, written ir.Extent
	// A group that the step also reaches as captured storage cannot be copied,
	// for a write through one name would not show through the other. It is
	// fixed in place, and the graph serves only inputs at that place.
	fixed place
}

// A place is a byte of a storage.
type place struct {
	storage *order.Storage
	offset  int
}

// captured is outside storage that the step reached other than as an input.
type captured struct {
	buffer           ir.BufferID
	through          map[*order.Ref]struct{}
	touched, written ir.Extent
}

// NewRecording begins a recording, and returns where the inputs and then the
// residents are in it.
func NewRecording(name string, inputs, resident []*device.Operand) (*Recording, []ir.Ref) {
	r := &Recording{
		Graph:     ir.Graph{Name: name},
		signature: string(AppendSignature(nil, inputs, resident)),
		Constants: map[ir.BufferID][sha256.Size]byte{},
		groupOf:   make([]int, len(inputs)),
		captured:  map[*order.Storage]*captured{},
		origins:   map[ir.BufferID]place{},
	}
	refs := make([]ir.Ref, len(inputs), len(inputs)+len(resident))
	for _, members := range overlapping(inputs) {
		extent := inputs[members[0]].Extent()
		for _, i := range members[1:] {
			extent = extent.Hull(inputs[i].Extent())
		}
		base := extent.From &^ (kernel.MaxAlign - 1)
		buffer := r.NewBuffer(ir.Input, extent.To-base)
		r.origins[buffer] = place{inputs[members[0]].Ref.Storage(), base}
		for _, i := range members {
			refs[i] = ir.Ref{Buffer: buffer, Offset: inputs[i].Offset - base, Layout: inputs[i].Layout}
			r.groupOf[i] = len(r.groups)
		}
		r.groups = append(r.groups, aliasGroup{buffer: buffer, inputs: members, leader: members[0], lead: refs[members[0]].Offset})
	}
	for _, o := range resident {
		refs = append(refs, ir.Ref{Buffer: r.capture(o.Ref.Storage()).buffer, Offset: o.Offset, Layout: o.Layout})
	}
	return r, refs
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

// Add appends a node.
func (r *Recording) Add(n ir.Node) error {
	if len(r.Nodes) == ir.MaxNodes {
		return fmt.Errorf("%w: the step has more operations than the limit of %d for a graph; capture it in pieces",
			kernel.ErrInvalid, ir.MaxNodes)
	}
	r.Nodes = append(r.Nodes, n)
	return nil
}

// NewBuffer adds a buffer.
func (r *Recording) NewBuffer(kind ir.Kind, size int) ir.BufferID {
	r.Buffers = append(r.Buffers, ir.Buffer{Kind: kind, Size: size})
	return ir.BufferID(len(r.Buffers) - 1)
}

// Capture fixes an outside tensor in the graph, which goes stale if o.Ref is freed.
func (r *Recording) Capture(o device.Operand) ir.Ref {
	c := r.capture(o.Ref.Storage())
	c.through[o.Ref] = struct{}{}
	return ir.Ref{Buffer: c.buffer, Offset: o.Offset, Layout: o.Layout}
}

func (r *Recording) capture(s *order.Storage) *captured {
	if r.captured[s] == nil {
		r.captured[s] = &captured{buffer: r.NewBuffer(ir.Captured, s.Size), through: map[*order.Ref]struct{}{}}
		r.origins[r.captured[s].buffer] = place{storage: s}
		r.Buffers[r.captured[s].buffer].Pinned = s.Host != nil
	}
	return r.captured[s]
}

// An overlapGuard is what the step was told about the overlap of two tensors. It may have
// acted on it, so the graph serves only calls where it is still true.
type overlapGuard struct {
	a, b    ir.Ref
	overlap bool
}

// Overlap reports whether two tensors would share a byte if the step ran eagerly.
func (r *Recording) Overlap(a, b ir.Ref) bool {
	if a.Buffer == b.Buffer {
		return a.Overlaps(b)
	}
	at, bt := r.origins[a.Buffer], r.origins[b.Buffer]
	if at.storage == nil || bt.storage == nil {
		return false
	}
	overlap := overlapAt(a, at, b, bt)
	r.guards = append(r.guards, overlapGuard{a, b, overlap})
	return overlap
}

func overlapAt(a ir.Ref, at place, b ir.Ref, bt place) bool {
	return at.storage == bt.storage && shift(a.Extent(), at.offset).Overlaps(shift(b.Extent(), bt.offset))
}

// Finish ends the recording.
func (r *Recording) Finish(outputs []ir.Ref) {
	r.Outputs = outputs
	usage := r.Usage()
	for _, c := range r.captured {
		c.touched = usage[c.buffer].Touched
		c.written = usage[c.buffer].Written
	}
	for i := range r.groups {
		g := &r.groups[i]
		g.touched = usage[g.buffer].Touched
		g.written = usage[g.buffer].Written
		if at := r.origins[g.buffer]; r.collides(g, at) {
			g.fixed = at
			r.rebase(g.buffer, r.captured[at.storage].buffer, at.offset)
		}
	}
}

// place returns where the group's buffer begins, for these inputs.
func (g *aliasGroup) place(inputs []*device.Operand) place {
	leader := inputs[g.leader]
	return place{leader.Ref.Storage(), leader.Offset - g.lead}
}

// collides reports whether copying the group from there would hide a write.
func (r *Recording) collides(g *aliasGroup, at place) bool {
	c := r.captured[at.storage]
	return c != nil && (shift(g.written, at.offset).Overlaps(c.touched) || shift(g.touched, at.offset).Overlaps(c.written))
}

// fits reports whether inputs overlap the captured storage as the recorded ones did.
func (r *Recording) fits(inputs []*device.Operand) bool {
	for i := range r.groups {
		g := &r.groups[i]
		at := g.place(inputs)
		if at != g.fixed && (g.fixed.storage != nil || r.collides(g, at)) {
			return false
		}
	}
	for _, guard := range r.guards {
		if overlapAt(guard.a, r.locate(guard.a.Buffer, inputs), guard.b, r.locate(guard.b.Buffer, inputs)) != guard.overlap {
			return false
		}
	}
	return true
}

func (r *Recording) locate(id ir.BufferID, inputs []*device.Operand) place {
	if int(id) < len(r.groups) { // the groups have the first buffers
		return r.groups[id].place(inputs)
	}
	return r.origins[id]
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

func shift(e ir.Extent, by int) ir.Extent { return ir.Extent{From: e.From + by, To: e.To + by} }
