package exec

import (
	"slices"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A bindingTable says how the caller's tensors reach a graph's buffers.
//
// Each replay supplies a list of bindings: the storage of each input buffer, and then new storage for each buffer that
// is returned. The plan either rebinds such a buffer, so that nodes use the binding itself, or leaves it in the pool,
// so that it is copied in or out.
type bindingTable struct {
	// index has the place of each buffer's binding in that list.
	index map[ir.BufferID]int
	// fresh has, for each binding after the inputs', the part of its buffer that it holds.
	fresh             []ir.Extent
	inbound, outbound []move
	outputs           []output
	// fixable lists the copied buffers that a variant may use in their bindings.
	fixable []fixableBuffer
	// copied is the bytes of all the moves.
	copied int
}

type fixableBuffer struct {
	plan.Fixable
	binding int
	copied  int // the bytes of its moves
}

// A move is an extent of a buffer that is copied in or out on every replay.
type move struct {
	buffer ir.BufferID
	extent ir.Extent
}

// An output is in captured storage, or else in a binding.
type output struct {
	ir.Ref
	captured *order.Storage
	binding  int
}

func newBindingTable(rec *record.Recording, p *plan.Plan) bindingTable {
	t := bindingTable{index: map[ir.BufferID]int{}}
	touched, written := inputPieces(&rec.Graph, p.Rebound)
	for id := range ir.BufferID(rec.InputBuffers()) {
		t.index[id] = int(id)
		for _, piece := range touched[id] {
			t.inbound = append(t.inbound, move{id, piece})
		}
		for _, piece := range written[id] {
			t.outbound = append(t.outbound, move{id, piece})
		}
	}

	usage := rec.Usage()
	for _, ref := range rec.Outputs {
		captured := rec.CapturedStorage(ref.Buffer)
		_, bound := t.index[ref.Buffer]
		if captured == nil && !bound {
			t.addFresh(ref.Buffer, usage[ref.Buffer], p)
		}
		t.outputs = append(t.outputs, output{ref, captured, t.index[ref.Buffer]})
	}

	copied := map[ir.BufferID]int{}
	for _, m := range slices.Concat(t.inbound, t.outbound) {
		copied[m.buffer] += m.extent.Len()
		t.copied += m.extent.Len()
	}
	for _, f := range p.Fixable {
		t.fixable = append(t.fixable, fixableBuffer{f, t.index[f.Buffer], copied[f.Buffer]})
	}
	return t
}

// addFresh gives a binding to a temporary that is returned.
func (t *bindingTable) addFresh(id ir.BufferID, usage ir.Usage, p *plan.Plan) {
	held := usage.Returned
	if !p.Rebound[id] && held.Len() > 0 && usage.Touched.Len() > 0 {
		t.outbound = append(t.outbound, move{id, held})
	}
	if p.Rebound[id] || slices.ContainsFunc(p.Fixable, func(f plan.Fixable) bool { return f.Buffer == id }) {
		held = held.Hull(usage.Touched)
	}
	held.From &^= kernel.MaxAlign - 1 // this keeps each output's alignment
	next := len(t.index)
	t.index[id] = next
	t.fresh = append(t.fresh, held)
}

// copyBytes returns what a replay copies in and out, if those buffers are fixed.
func (t *bindingTable) copyBytes(fixed fixedSet) int {
	total := t.copied
	for i := range t.fixable {
		if fixed.has(i) {
			total -= t.fixable[i].copied
		}
	}
	return total
}
