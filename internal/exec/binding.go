package exec

import (
	"slices"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// routes says how the caller's tensors reach a graph's buffers.
//
// Each replay supplies a list of bindings: the storage of each input buffer, and then new storage for each buffer that
// is returned. The plan either rebinds such a buffer, so that nodes use the binding itself, or leaves it in the pool,
// so that it is copied in or out.
type routes struct {
	// binding is the index of a buffer's binding, for those that have one.
	binding map[ir.BufferID]int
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

func newRoutes(rec *record.Recording, rebound []bool) routes {
	r := routes{binding: map[ir.BufferID]int{}}
	touched, written := inputPieces(&rec.Graph, rebound)
	for id := range ir.BufferID(rec.InputBuffers()) {
		r.binding[id] = int(id)
		for _, piece := range touched[id] {
			r.inbound = append(r.inbound, move{id, piece})
		}
		for _, piece := range written[id] {
			r.outbound = append(r.outbound, move{id, piece})
		}
	}

	usage := rec.Usage()
	for _, ref := range rec.Outputs {
		captured := rec.CapturedStorage(ref.Buffer)
		_, bound := r.binding[ref.Buffer]
		if captured == nil && !bound {
			r.addFresh(ref.Buffer, usage[ref.Buffer], rebound[ref.Buffer])
		}
		r.outputs = append(r.outputs, output{ref, captured, r.binding[ref.Buffer]})
	}
	return r
}

// addFresh gives a binding to a temporary that is returned.
func (r *routes) addFresh(id ir.BufferID, usage ir.Usage, rebound bool) {
	held := usage.Returned
	if rebound {
		held = held.Hull(usage.Touched)
	} else if held.Len() > 0 && usage.Touched.Len() > 0 {
		r.outbound = append(r.outbound, move{id, held})
	}
	held.From &^= kernel.MaxAlign - 1 // this keeps each output's alignment
	next := len(r.binding)
	r.binding[id] = next
	r.fresh = append(r.fresh, held)
}

// copyBytes returns what each replay copies in and out.
func (r *routes) copyBytes() (total int) {
	for _, m := range slices.Concat(r.inbound, r.outbound) {
		total += m.extent.Len()
	}
	return total
}
