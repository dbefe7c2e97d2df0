// Package replay turns a recording into an executable graph in a memory pool,
// and launches it on the caller's tensors.
package replay

import (
	"encoding/binary"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// An Operand is a tensor in real storage.
type Operand struct {
	Ref    *order.Ref
	Offset int // in bytes
	Layout kernel.Layout
}

// Addr returns the address of the first element.
func (o *Operand) Addr() driver.Addr { return o.Ref.Storage().Addr + driver.Addr(o.Offset) }

// Extent returns the bytes of its storage that o spans.
func (o *Operand) Extent() ir.Extent {
	return ir.Extent{From: o.Offset, To: o.Offset + o.Layout.Span()}
}

// Overlaps reports whether the spans of two operands share a byte.
func (o *Operand) Overlaps(other *Operand) bool {
	return o.Ref.Storage() == other.Ref.Storage() && o.Extent().Overlaps(other.Extent())
}

// AppendSignature appends everything about a call's tensors that a recording
// may depend on: each input's layout, alignment and overlap with the others, and
// each resident's identity.
func AppendSignature(b []byte, inputs, resident []*Operand) []byte {
	b = binary.AppendUvarint(b, uint64(len(inputs)))
	for i, in := range inputs {
		b = append(appendLayout(b, in.Layout), byte(in.Offset%kernel.MaxAlign))
		for j, earlier := range inputs[:i] {
			if in.Overlaps(earlier) {
				b = binary.AppendUvarint(b, uint64(j+1))
				b = binary.AppendVarint(b, int64(in.Offset-earlier.Offset))
			}
		}
		b = append(b, 0)
	}
	for _, r := range resident {
		b = binary.AppendUvarint(appendLayout(b, r.Layout), r.Ref.Storage().ID)
		b = binary.AppendUvarint(b, uint64(r.Offset))
	}
	return b
}

func appendLayout(b []byte, l kernel.Layout) []byte {
	b = append(b, byte(l.DType()), byte(l.Rank()))
	for d := range l.Rank() {
		b = binary.AppendUvarint(b, uint64(l.Dim(d)))
		b = binary.AppendUvarint(b, uint64(l.Stride(d)))
	}
	return b
}
