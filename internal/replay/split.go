package replay

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A Part is the nodes of a recording that lie between two breaks.
type Part struct {
	// Recording is nil if there are none. Its inputs are the step's at Inputs, followed by each of Crossing as bytes.
	// It has no outputs, and captures the residents that it uses.
	Recording *Recording
	Inputs    []int
	Crossing  []ir.BufferID
	standIns  []*device.Operand // for Crossing
	// Born and Dead are the crossing buffers that are first and last needed by the part, or by the
	// break that follows it.
	Born, Dead []ir.BufferID
}

// Split cuts a finished recording at the nodes that breaks lists, which belong to no part. A
// temporary crosses if it is returned, or is used by a break or by more than one part.
func (r *Recording) Split(d *order.Device, breaks []int, inputs []*device.Operand) []Part {
	parts := make([]Part, len(breaks)+1)
	crosses := make([]bool, len(r.Buffers))
	isOutput := make([]bool, len(r.Buffers))
	for _, out := range r.Outputs {
		isOutput[out.Buffer] = true
	}
	for id, u := range r.Usage() {
		first, _ := slices.BinarySearch(breaks, u.First)
		last, byBreak := slices.BinarySearch(breaks, u.Last)
		returned := isOutput[id]
		crosses[id] = r.Buffers[id].Kind == ir.Temporary && (returned || byBreak || first != last)
		if !crosses[id] {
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
			p.findInputs(d, r, nodes, crosses)
			p.record(fmt.Sprintf("%s, part %d", r.Name, i+1), r, nodes, inputs)
		}
		from = to + 1
	}
	return parts
}

// findInputs lists just what the nodes use, so that a part's cost does not depend on the size of the whole.
func (p *Part) findInputs(d *order.Device, whole *Recording, nodes []ir.Node, crosses []bool) {
	seen := map[ir.BufferID]bool{}
	for i := range nodes {
		for _, arg := range nodes[i].Tensors() {
			id := arg.Ref.Buffer
			switch buffer := whole.Buffers[id]; {
			case seen[id]:
			case buffer.Kind == ir.Input:
				p.Inputs = append(p.Inputs, whole.groups[id].inputs...) // the groups have the first buffers
			case crosses[id]:
				layout, _ := kernel.NewLayout(kernel.Uint8, buffer.Size) // it is the size of a valid tensor
				p.Crossing = append(p.Crossing, id)
				p.standIns = append(p.standIns, &device.Operand{Ref: d.NewStorage(nil, buffer.Size), Layout: layout})
			}
			seen[id] = true
		}
	}
}

// operands returns the part's inputs in a call of the whole, with stand-ins for those that cross.
func (p *Part) operands(inputs []*device.Operand) []*device.Operand {
	own := make([]*device.Operand, 0, len(p.Inputs)+len(p.standIns))
	for _, i := range p.Inputs {
		own = append(own, inputs[i])
	}
	return append(own, p.standIns...)
}

// Serves reports whether the part can be replayed in a call that the whole recording serves.
func (p *Part) Serves(inputs []*device.Operand) bool {
	return p.Recording == nil || len(p.Inputs) == 0 || p.Recording.fits(p.operands(inputs))
}

func (p *Part) record(name string, whole *Recording, nodes []ir.Node, inputs []*device.Operand) {
	r, refs := NewRecording(name, p.operands(inputs), nil)
	renamed := map[ir.BufferID]ir.BufferID{}
	for own, i := range p.Inputs {
		renamed[whole.groups[whole.groupOf[i]].buffer] = refs[own].Buffer
	}
	for i, id := range p.Crossing {
		renamed[id] = refs[len(p.Inputs)+i].Buffer
	}
	rename := func(id ir.BufferID) ir.BufferID {
		if b := whole.Buffers[id]; b.Kind == ir.Temporary {
			return r.NewBuffer(b.Kind, b.Size)
		}
		storage := whole.origins[id].storage
		return r.capture(storage).buffer // the set of the whole watches the handles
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
func (r *Recording) Watch(d *order.Device, onStale func()) (*order.CapturedSet, error) {
	return d.NewCapturedSet(r.members(r.Usage()), onStale)
}

func (r *Recording) members(usage []ir.Usage) []order.Member {
	members := make([]order.Member, 0, len(r.captured))
	for storage, c := range r.captured {
		members = append(members, order.Member{
			Storage: storage,
			Write:   usage[c.buffer].Written.Len() > 0,
			Through: slices.Collect(maps.Keys(c.through)),
		})
	}
	return members
}

// Locate returns the storage of an input or a captured buffer in a call that r serves, and where
// in it the buffer begins.
func (r *Recording) Locate(id ir.BufferID, inputs []*device.Operand) (*order.Storage, int) {
	at := r.locate(id, inputs)
	return at.storage, at.offset
}
