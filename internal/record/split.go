package record

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/ir"
)

// A Segment is the nodes of a recording that lie between two breaks.
//
// A temporary crosses if it is returned, or is used by a break or by more than one segment. It cannot live in a pool,
// so each replay allocates it, and passes it to the segments as one more input.
type Segment struct {
	// Recording is nil if there are no nodes. Its inputs are the step's at Inputs, followed by each of Crossing as
	// bytes. It has no outputs, and captures the residents that it uses.
	Recording *Recording
	Inputs    []int
	Crossing  []ir.BufferID
	// Born and Dead are the crossing buffers that are first and last needed by the segment, or by the break that
	// follows it.
	Born, Dead []ir.BufferID

	standIns []*device.Operand // for Crossing, while there are no real ones
}

// Split cuts a finished recording at its breaks, which belong to no segment. inputs are those it was recorded with.
func (r *Recording) Split(d *order.Device, inputs []*device.Operand) []Segment {
	segments := make([]Segment, len(r.Breaks)+1)
	crosses := r.findCrossings(segments)
	from := 0
	for i, to := range append(slices.Clip(r.Breaks), len(r.Nodes)) {
		if from < to {
			s := &segments[i]
			s.findInputs(d, r, r.Nodes[from:to], crosses)
			s.record(fmt.Sprintf("%s, part %d", r.Name, i+1), r, r.Nodes[from:to], inputs)
		}
		from = to + 1
	}
	return segments
}

// findCrossings says for each buffer whether it crosses, and sets the segments' Born and Dead.
func (r *Recording) findCrossings(segments []Segment) []bool {
	returned := make([]bool, len(r.Buffers))
	for _, out := range r.Outputs {
		returned[out.Buffer] = true
	}
	crosses := make([]bool, len(r.Buffers))
	for id, u := range r.Usage() {
		first, _ := slices.BinarySearch(r.Breaks, u.First)
		last, lastIsBreak := slices.BinarySearch(r.Breaks, u.Last)
		crosses[id] = r.Buffers[id].Kind == ir.Temporary && (returned[id] || lastIsBreak || first != last)
		if !crosses[id] {
			continue
		}
		segments[first].Born = append(segments[first].Born, ir.BufferID(id))
		if !returned[id] {
			segments[last].Dead = append(segments[last].Dead, ir.BufferID(id))
		}
	}
	return crosses
}

// findInputs lists just what the nodes use, so that a segment's cost does not depend on the size of the whole.
func (s *Segment) findInputs(d *order.Device, whole *Recording, nodes []ir.Node, crosses []bool) {
	seen := map[ir.BufferID]bool{}
	for i := range nodes {
		for _, arg := range nodes[i].Tensors() {
			id := arg.Ref.Buffer
			buffer := whole.Buffers[id]
			switch {
			case seen[id]:
			case buffer.Kind == ir.Input:
				s.Inputs = append(s.Inputs, whole.groups[id].inputs...)
			case crosses[id]:
				standIn := &device.Operand{Ref: d.NewStorage(nil, buffer.Size), Layout: device.BytesLayout(buffer.Size)}
				s.Crossing = append(s.Crossing, id)
				s.standIns = append(s.standIns, standIn)
			}
			seen[id] = true
		}
	}
}

// operands returns the segment's inputs in a call of the whole, with stand-ins for those that cross.
func (s *Segment) operands(inputs []*device.Operand) []*device.Operand {
	own := make([]*device.Operand, 0, len(s.Inputs)+len(s.standIns))
	for _, i := range s.Inputs {
		own = append(own, inputs[i])
	}
	return append(own, s.standIns...)
}

// Serves reports whether the segment can be replayed in a call that the whole recording serves.
func (s *Segment) Serves(inputs []*device.Operand) bool {
	return s.Recording == nil || len(s.Inputs) == 0 || s.Recording.aliasesAlike(s.operands(inputs))
}

// record makes the segment's own recording, whose buffers are numbered anew.
func (s *Segment) record(name string, whole *Recording, nodes []ir.Node, inputs []*device.Operand) {
	r, refs := New(name, s.operands(inputs), nil)
	renamed := map[ir.BufferID]ir.BufferID{}
	for own, i := range s.Inputs {
		renamed[whole.groups[whole.groupOf[i]].buffer] = refs[own].Buffer
	}
	for i, id := range s.Crossing {
		renamed[id] = refs[len(s.Inputs)+i].Buffer
	}
	for _, n := range nodes {
		n.Args = slices.Clone(n.Args)
		for _, arg := range n.Tensors() {
			id := arg.Ref.Buffer
			if _, known := renamed[id]; !known {
				renamed[id] = r.addBufferLike(whole, id)
			}
			arg.Ref.Buffer = renamed[id]
		}
		r.Nodes = append(r.Nodes, n)
	}
	r.Finish(nil)
	s.Recording = r
}

// addBufferLike adds a segment's own version of a temporary or a captured buffer. It lists no references to captured
// storage, since the whole recording's set watches those.
func (r *Recording) addBufferLike(whole *Recording, id ir.BufferID) ir.BufferID {
	if storage := whole.CapturedStorage(id); storage != nil {
		return r.capture(storage).buffer
	}
	return r.NewBuffer(ir.Temporary, whole.Buffers[id].Size)
}
