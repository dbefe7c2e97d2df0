package replay

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A Part is the nodes of a recording that lie between two breaks.
type Part struct {
	// Recording is nil if there are none. Its inputs are the step's, followed by each of Crossing
	// as bytes, and it has no outputs.
	Recording *Recording
	Crossing  []ir.BufferID
	// StandIns serve for Crossing when asking whether the part serves a call.
	StandIns []*Operand
	// Born and Dead are the crossing buffers that are first and last needed by the part, or by the
	// break that follows it.
	Born, Dead []ir.BufferID
}

// Split cuts a finished recording at the nodes that breaks lists, which belong to no part. A
// temporary crosses if it is returned, or is used by a break or by more than one part.
func (r *Recording) Split(d *order.Device, breaks []int, inputs, resident []*Operand) []Part {
	parts := make([]Part, len(breaks)+1)
	crosses := make([]bool, len(r.Buffers))
	for id, u := range r.Usage() {
		first, _ := slices.BinarySearch(breaks, u.First)
		last, byBreak := slices.BinarySearch(breaks, u.Last)
		returned := slices.ContainsFunc(r.Outputs, func(out ir.Ref) bool { return int(out.Buffer) == id })
		if crosses[id] = r.Buffers[id].Kind == ir.Temporary && (returned || byBreak || first != last); !crosses[id] {
			continue
		}
		parts[first].Born = append(parts[first].Born, ir.BufferID(id))
		if !returned {
			parts[last].Dead = append(parts[last].Dead, ir.BufferID(id))
		}
	}

	from := 0
	for i, to := range append(slices.Clip(breaks), len(r.Nodes)) {
		if p, nodes := &parts[i], r.Nodes[from:to]; len(nodes) > 0 {
			p.findCrossing(d, r, nodes, crosses)
			p.record(fmt.Sprintf("%s, part %d", r.Name, i+1), r, nodes, inputs, resident)
		}
		from = to + 1
	}
	return parts
}

func (p *Part) findCrossing(d *order.Device, whole *Recording, nodes []ir.Node, crosses []bool) {
	for i := range nodes {
		for _, arg := range nodes[i].Tensors() {
			if id := arg.Ref.Buffer; crosses[id] && !slices.Contains(p.Crossing, id) {
				size := whole.Buffers[id].Size
				layout, _ := kernel.NewLayout(kernel.Uint8, size) // it is the size of a valid tensor
				p.Crossing, p.StandIns = append(p.Crossing, id), append(p.StandIns, &Operand{Ref: d.NewStorage(nil, size), Layout: layout})
			}
		}
	}
}

func (p *Part) record(name string, whole *Recording, nodes []ir.Node, inputs, resident []*Operand) {
	r, refs := NewRecording(name, slices.Concat(inputs, p.StandIns), resident)
	renamed := map[ir.BufferID]ir.BufferID{}
	for _, g := range whole.groups {
		renamed[g.buffer] = g.buffer // the same inputs make the same groups, which have the first buffers
	}
	for i, id := range p.Crossing {
		renamed[id] = refs[len(inputs)+i].Buffer
	}
	rename := func(id ir.BufferID) ir.BufferID {
		if b := whole.Buffers[id]; b.Kind == ir.Temporary {
			return r.NewBuffer(b.Kind, b.Size)
		}
		storage := whole.origins[id].storage
		c := r.capture(storage)
		c.through = whole.captured[storage].through
		return c.buffer
	}
	for _, n := range nodes {
		n.Args = slices.Clone(n.Args)
		for _, arg := range n.Tensors() {
			if _, known := renamed[arg.Ref.Buffer]; !known {
				renamed[arg.Ref.Buffer] = rename(arg.Ref.Buffer)
			}
			arg.Ref.Buffer = renamed[arg.Ref.Buffer]
		}
		r.Nodes = append(r.Nodes, n)
	}
	r.Finish(nil)
	p.Recording = r
}

// Watch returns a set that goes stale when a tensor that the recording captured is freed.
func (r *Recording) Watch(d *order.Device) (*order.Set, error) { return d.NewSet(r.members(r.Usage())) }

func (r *Recording) members(usage []ir.Usage) []order.Member {
	members := make([]order.Member, 0, len(r.captured))
	for storage, c := range r.captured {
		members = append(members, order.Member{Storage: storage, Write: usage[c.buffer].Written.Len() > 0, Through: c.through})
	}
	return members
}

// Locate returns the storage of an input or a captured buffer in a call that r serves, and where
// in it the buffer begins.
func (r *Recording) Locate(id ir.BufferID, inputs []*Operand) (*order.Storage, int) {
	at := r.locate(id, inputs)
	return at.storage, at.offset
}
