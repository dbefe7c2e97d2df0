package driver

import (
	"iter"
	"slices"

	"github.com/reprise/reprise/platform/kernel"
)

// A Command is one piece of work: a [*Launch], [*Copy], [*CopyMany], [*Fill],
// [*Foreign] or, given the capability, [*StridedCopy]. Its two methods serve drivers that check their callers; a GPU
// ignores both.
type Command interface {
	// Ranges yields the bytes that the command reads and writes.
	Ranges() iter.Seq[Range]
	// Origin returns the Go code that asked for it.
	Origin() kernel.Site
}

// A Range is a run of bytes, and what a command does to it.
type Range struct {
	Addr   Addr
	Size   int
	Access kernel.Access
}

// Launch runs a kernel over a grid that has at least one block.
type Launch struct {
	Kernel *kernel.Kernel
	// Function is zero where the device runs Go bodies.
	Function Function
	Grid     kernel.Grid
	// Args has one entry for each of the kernel's parameters.
	Args []Arg
	// Asserts.Route follows Args, if the kernel asserts.
	Asserts Asserts
	// Early is set only in a graph, for a kernel that follows one other kernel and waits for
	// it itself, and so may be started before that has finished.
	Early bool
	Site  kernel.Site
}

// An Arg is an argument of a kernel.
type Arg struct {
	// Bits is a tensor's address, or a scalar's bits in the low bytes.
	Bits uint64
	// Layout is zero for a scalar.
	Layout kernel.Layout
}

// A Transfer moves Size bytes, Size > 0, between ranges that do not overlap.
type Transfer struct {
	Dst, Src Addr
	Size     int
}

// Copy makes one transfer. One side may be pinned memory.
type Copy struct {
	Transfer
	Site kernel.Site
}

// CopyMany makes one or more transfers within device memory, in no particular
// order. In a graph it is the node that moves inputs in and outputs out, so it
// should be cheap to patch.
type CopyMany struct {
	Transfers []Transfer
	Site      kernel.Site
}

// StridedCopy moves elements between a strided tensor on the device and a packed array in pinned memory. It is never
// in a graph.
type StridedCopy struct {
	Strided Addr
	Layout  kernel.Layout
	// Packed holds Count elements, Count > 0, which are the tensor's from First on, in row-major order.
	Packed       Addr
	First, Count int
	// Gather copies to Packed, and otherwise the copy is from it.
	Gather bool
	Site   kernel.Site
}

// Fill sets Size bytes of device memory, Size > 0, to Value.
type Fill struct {
	Dst   Addr
	Size  int
	Value byte
	Site  kernel.Site
}

// Foreign has another library enqueue work. The driver calls [Foreign.Call] at
// once, on a thread where the device's context is current.
type Foreign struct {
	Name          string
	Func          kernel.Foreign
	Reads, Writes []Range
	Site          kernel.Site
}

// Call runs the function against a native stream.
func (c *Foreign) Call(stream uintptr) error {
	native := kernel.Native{Stream: stream}
	for _, r := range c.Reads {
		native.Reads = append(native.Reads, uint64(r.Addr))
	}
	for _, r := range c.Writes {
		native.Writes = append(native.Writes, uint64(r.Addr))
	}
	return c.Func(native)
}

// Ranges yields the span of each tensor argument, and then any count of replays.
func (c *Launch) Ranges() iter.Seq[Range] {
	return func(yield func(Range) bool) {
		for i, p := range c.Kernel.Params {
			if arg := &c.Args[i]; p.Access != 0 && !yield(Range{Addr(arg.Bits), arg.Layout.Span(), p.Access}) {
				return
			}
		}
		if c.Asserts.Replays != 0 {
			yield(Range{c.Asserts.Replays, 4, kernel.Read})
		}
	}
}

// Ranges yields the source and the destination.
func (c *Copy) Ranges() iter.Seq[Range] { return transferRanges(c.Transfer) }

// Ranges yields each source and destination.
func (c *CopyMany) Ranges() iter.Seq[Range] { return transferRanges(c.Transfers...) }

func transferRanges(transfers ...Transfer) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		for _, t := range transfers {
			if !yield(Range{t.Src, t.Size, kernel.Read}) || !yield(Range{t.Dst, t.Size, kernel.Write}) {
				return
			}
		}
	}
}

// Ranges yields the tensor's span, and the array.
func (c *StridedCopy) Ranges() iter.Seq[Range] {
	strided := Range{c.Strided, c.Layout.Span(), kernel.Write}
	packed := Range{c.Packed, c.Count * c.Layout.DType().Size(), kernel.Read}
	if c.Gather {
		strided.Access = kernel.Read
		packed.Access = kernel.Write
	}
	return slices.Values([]Range{strided, packed})
}

// Ranges yields the destination.
func (c *Fill) Ranges() iter.Seq[Range] {
	return func(yield func(Range) bool) { yield(Range{c.Dst, c.Size, kernel.Write}) }
}

// Ranges yields what the caller declared.
func (c *Foreign) Ranges() iter.Seq[Range] { return slices.Values(slices.Concat(c.Reads, c.Writes)) }

// Origin returns c.Site.
func (c *Launch) Origin() kernel.Site { return c.Site }

// Origin returns c.Site.
func (c *Copy) Origin() kernel.Site { return c.Site }

// Origin returns c.Site.
func (c *CopyMany) Origin() kernel.Site { return c.Site }

// Origin returns c.Site.
func (c *Fill) Origin() kernel.Site { return c.Site }

// Origin returns c.Site.
func (c *Foreign) Origin() kernel.Site { return c.Site }

// Origin returns c.Site.
func (c *StridedCopy) Origin() kernel.Site { return c.Site }
