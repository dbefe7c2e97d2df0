package device

import (
	"iter"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// InlineArgs is how many tensors a call can have before its bookkeeping spills from the stack to the heap.
const InlineArgs = 16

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

// pinned reports whether an operand that has elements is in host memory.
func (o *Operand) pinned() bool { return o.Ref.Storage().Host != nil }

// packedBytes returns the size of o's elements, without any gaps between them.
func (o *Operand) packedBytes() int { return o.Layout.Len() * o.Layout.DType().Size() }

// runs yields the offset in storage and the size of each of o's runs of adjacent bytes, in row-major order.
func (o *Operand) runs() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		run := o.Layout.RunLength()
		width := o.Layout.DType().Size()
		for i := 0; i < o.Layout.Len(); i += run {
			if !yield(o.Offset+o.Layout.Offset(i)*width, run*width) {
				return
			}
		}
	}
}

// BytesLayout returns the layout of n bytes. n must be the size of a valid tensor, or of a part of one.
func BytesLayout(n int) kernel.Layout {
	layout, _ := kernel.NewLayout(kernel.Uint8, n)
	return layout
}
