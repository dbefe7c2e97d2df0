// Package irtest builds graphs for tests, with no device and no recording.
//
//	b := irtest.New(t)
//	x, y := b.Input(8), b.Temporary(8)
//	b.Launch("relu", irtest.Write(y), irtest.Read(x))
//	b.Return(y)
//	g := b.Graph()
//
// Buffers and nodes are numbered in the order in which they are added.
package irtest

import (
	"fmt"
	"math"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// T is the part of a test that a [Builder] needs. Ordinary tests and property tests both have it.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A Builder collects the buffers, nodes and outputs of one graph.
type Builder struct {
	t     T
	graph ir.Graph
}

// New returns the builder of an empty graph named "test".
func New(t T) *Builder { return &Builder{t: t, graph: ir.Graph{Name: "test"}} }

// Graph returns the graph, and fails the test if it does not verify.
func (b *Builder) Graph() *ir.Graph {
	b.t.Helper()
	b.check(b.graph.Verify())
	return &b.graph
}

func (b *Builder) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("building a graph: %v", err)
	}
}

// Buffer adds a buffer that holds one contiguous tensor, and returns that tensor.
func (b *Builder) Buffer(kind ir.Kind, dtype kernel.DType, shape ...int) ir.Ref {
	b.t.Helper()
	layout, err := kernel.NewLayout(dtype, shape...)
	b.check(err)
	b.graph.Buffers = append(b.graph.Buffers, ir.Buffer{Kind: kind, Size: layout.Span()})
	return ir.Ref{Buffer: ir.BufferID(len(b.graph.Buffers) - 1), Layout: layout}
}

// Input adds a float32 input.
func (b *Builder) Input(shape ...int) ir.Ref { return b.Buffer(ir.Input, kernel.Float32, shape...) }

// Temporary adds a float32 temporary.
func (b *Builder) Temporary(shape ...int) ir.Ref {
	return b.Buffer(ir.Temporary, kernel.Float32, shape...)
}

// Captured adds a captured float32 tensor in device memory.
func (b *Builder) Captured(shape ...int) ir.Ref {
	return b.Buffer(ir.Captured, kernel.Float32, shape...)
}

// Pinned adds a captured float32 tensor in pinned host memory.
func (b *Builder) Pinned(shape ...int) ir.Ref {
	ref := b.Captured(shape...)
	b.graph.Buffers[ref.Buffer].Pinned = true
	return ref
}

// Slice returns the indices [from, to) of a tensor's first dimension.
func (b *Builder) Slice(ref ir.Ref, from, to int) ir.Ref {
	b.t.Helper()
	layout, offset, err := ref.Layout.Slice(0, from, to)
	b.check(err)
	return ir.Ref{Buffer: ref.Buffer, Offset: ref.Offset + offset, Layout: layout}
}

// Read is an argument that a node only reads.
func Read(ref ir.Ref) ir.Arg { return ir.Arg{Access: kernel.Read, Ref: ref} }

// Write is an argument that a node only writes.
func Write(ref ir.Ref) ir.Arg { return ir.Arg{Access: kernel.Write, Ref: ref} }

// ReadWrite is an argument that a node reads and writes.
func ReadWrite(ref ir.Ref) ir.Arg { return ir.Arg{Access: kernel.ReadWrite, Ref: ref} }

// Scalar is a float32 argument.
func Scalar(value float32) ir.Arg { return ir.Arg{Bits: uint64(math.Float32bits(value))} }

// Add appends any node, and returns its index.
func (b *Builder) Add(n ir.Node) int {
	b.graph.Nodes = append(b.graph.Nodes, n)
	return len(b.graph.Nodes) - 1
}

// Launch appends a launch of a new kernel, whose parameters suit args and whose Go body does nothing.
func (b *Builder) Launch(name string, args ...ir.Arg) int {
	k := &kernel.Kernel{Name: name, Body: func(*kernel.Call) {}}
	for i, arg := range args {
		param := kernel.Scalar(fmt.Sprint("p", i), kernel.Float32)
		if arg.Access != 0 {
			param.Access = arg.Access
			param.DType = arg.Ref.Layout.DType()
			param.Strided = !arg.Ref.Layout.Contiguous()
		}
		k.Params = append(k.Params, param)
	}
	return b.LaunchKernel(k, args...)
}

// LaunchKernel appends a launch of k over one block of one thread.
func (b *Builder) LaunchKernel(k *kernel.Kernel, args ...ir.Arg) int {
	one := kernel.Dim3{X: 1}
	return b.Add(ir.Node{Op: ir.Launch, Kernel: k, Grid: kernel.Grid{Blocks: one, Threads: one}, Args: args})
}

// Copy appends a copy.
func (b *Builder) Copy(dst, src ir.Ref) int {
	return b.Add(ir.Node{Op: ir.Copy, Args: []ir.Arg{Write(dst), Read(src)}})
}

// Fill appends a fill.
func (b *Builder) Fill(dst ir.Ref, value byte) int {
	return b.Add(ir.Node{Op: ir.Fill, Args: []ir.Arg{Write(dst), {Bits: uint64(value)}}})
}

// Foreign appends a foreign node whose function enqueues nothing.
func (b *Builder) Foreign(name string, args ...ir.Arg) int {
	return b.Add(ir.Node{Op: ir.Foreign, Name: name, Func: enqueueNothing, Args: args})
}

// Library appends a library node whose function enqueues nothing.
func (b *Builder) Library(name string, args ...ir.Arg) int {
	return b.Add(ir.Node{Op: ir.Library, Name: name, Func: enqueueNothing, Args: args})
}

func enqueueNothing(kernel.Native) error { return nil }

// Return appends outputs.
func (b *Builder) Return(outputs ...ir.Ref) { b.graph.Outputs = append(b.graph.Outputs, outputs...) }
