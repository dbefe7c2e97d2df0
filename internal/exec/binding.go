package exec

import (
	"slices"

	"github.com/reprise/reprise/internal/order"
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

func newBindingTable(rec *record.Recording, rebound []bool) bindingTable {
	t := bindingTable{index: map[ir.BufferID]int{}}
	touched, written := inputPieces(&rec.Graph, rebound)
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
			t.addFresh(ref.Buffer, usage[ref.Buffer], rebound[ref.Buffer])
		}
		t.outputs = append(t.outputs, output{ref, captured, t.index[ref.Buffer]})
	}
	return t
}

// addFresh gives a binding to a temporary that is returned.
func (t *bindingTable) addFresh(id ir.BufferID, usage ir.Usage, rebound bool) {
	held := usage.Returned
	if rebound {
		held = held.Hull(usage.Touched)
	} else if held.Len() > 0 && usage.Touched.Len() > 0 {
		t.outbound = append(t.outbound, move{id, held})
	}
	held.From &^= kernel.MaxAlign - 1 // this keeps each output's alignment
	next := len(t.index)
	t.index[id] = next
	t.fresh = append(t.fresh, held)
}

// copyBytes returns what each replay copies in and out.
func (t *bindingTable) copyBytes() (total int) {
	for _, m := range slices.Concat(t.inbound, t.outbound) {
		total += m.extent.Len()
	}
	return total
}
