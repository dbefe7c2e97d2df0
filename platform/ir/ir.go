// Package ir is the recording of a step: a list of nodes over numbered buffers,
// with no addresses and no tensors. Running the nodes in order is always
// correct; any other order must respect what each one reads and writes.
package ir

import (
	"iter"

	"github.com/reprise/reprise/platform/kernel"
)

// MaxNodes is the most nodes that a graph can have.
const MaxNodes = 100_000

// A Graph is a recorded step.
type Graph struct {
	Name    string
	Buffers []Buffer
	Nodes   []Node
	// Outputs is what the step returned.
	Outputs []Ref
}

// A BufferID is an index into [Graph.Buffers].
type BufferID int

// A Buffer is a run of bytes that overlaps no other buffer.
type Buffer struct {
	Kind Kind
	Size int
	// Pinned marks captured host memory.
	Pinned bool
}

// Kind says where a buffer's bytes come from.
type Kind uint8

// The kinds of buffer.
const (
	// Temporary was allocated by the step, and starts undefined.
	Temporary Kind = iota
	// Input is given anew for each replay. Inputs that overlap share a buffer.
	Input
	// Captured is outside storage whose address is fixed in the graph.
	Captured
)

// A Ref is a tensor within a buffer.
type Ref struct {
	Buffer BufferID
	Offset int // in bytes
	Layout kernel.Layout
}

// Equal reports whether two references are one tensor.
func (r Ref) Equal(o Ref) bool {
	return r.Buffer == o.Buffer && r.Offset == o.Offset && r.Layout.Equal(o.Layout)
}

// Overlaps reports whether the spans of two tensors share a byte.
func (r Ref) Overlaps(o Ref) bool { return r.Buffer == o.Buffer && r.Extent().Overlaps(o.Extent()) }

// Alignment returns the largest power of two, up to [kernel.MaxAlign], that divides the
// tensor's address.
func (r Ref) Alignment() int {
	n := r.Offset | kernel.MaxAlign
	return n & -n
}

// A Node is one operation.
type Node struct {
	Op   Op
	Args []Arg
	// Site is the Go code that recorded the node.
	Site kernel.Site
	// Stack is that code's whole stack, if the platform keeps stacks.
	Stack []uintptr
	// Origins has the label that the step gave to the node's work, if any, such as a node of a model's file. A node
	// that replaces several has all of theirs.
	Origins []string

	// Kernel and Grid are set for a Launch.
	Kernel *kernel.Kernel
	Grid   kernel.Grid

	// Name labels a Foreign or Library node, and may label a Launch. Func is set for Foreign and Library nodes.
	Name string
	Func kernel.Foreign
	// Definition says what a Library node computes, if that is known, so that a pass can put a kernel in its place.
	Definition kernel.Definition
}

// Tensors yields the arguments that are tensors, with their indices.
func (n *Node) Tensors() iter.Seq2[int, *Arg] {
	return func(yield func(int, *Arg) bool) {
		for i := range n.Args {
			if n.Args[i].Access != 0 && !yield(i, &n.Args[i]) {
				return
			}
		}
	}
}

// Asserts reports whether the node launches a kernel that asserts. It is never removed.
func (n *Node) Asserts() bool { return n.Kernel != nil && n.Kernel.Asserts }

// An Arg is a tensor that a node reads or writes, or else a scalar.
type Arg struct {
	// Access is zero for a scalar.
	Access kernel.Access
	Ref    Ref
	Bits   uint64 // a scalar's value
}

// An Extent is the half-open range of bytes [From, To).
type Extent struct{ From, To int }

// Extent returns the bytes of its buffer that r spans.
func (r Ref) Extent() Extent { return Extent{r.Offset, r.Offset + r.Layout.Span()} }

// Len returns the number of bytes.
func (e Extent) Len() int { return e.To - e.From }

// Overlaps reports whether the extents share a byte.
func (e Extent) Overlaps(o Extent) bool { return max(e.From, o.From) < min(e.To, o.To) }

// Hull returns the least extent that holds every byte of both.
func (e Extent) Hull(o Extent) Extent {
	switch {
	case e.Len() == 0:
		return o
	case o.Len() == 0:
		return e
	default:
		return Extent{min(e.From, o.From), max(e.To, o.To)}
	}
}
