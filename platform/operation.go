package platform

import (
	"sync"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// An operation is one node on its way to a sink. Each of its tensors is a buffer of its own, numbered in order.
type operation struct {
	device.Operation
	// tensors is by buffer. It also keeps the garbage collector from freeing them while they are being used.
	tensors []*Tensor
}

// operations keeps operations for reuse, so that their lists need no allocation.
var operations = sync.Pool{New: func() any { return new(operation) }}

// newOperation returns an operation with no arguments, which the caller releases.
func newOperation(kind ir.Op) *operation {
	op := operations.Get().(*operation)
	op.Node.Op = kind
	return op
}

func (op *operation) release() {
	op.Reset()
	clear(op.tensors)
	op.tensors = op.tensors[:0]
	operations.Put(op)
}

func (op *operation) addScalar(bits uint64) { op.Node.Args = append(op.Node.Args, ir.Arg{Bits: bits}) }

// addTensor checks t, and appends it to the operation's arguments.
func (s *Scope) addTensor(op *operation, t *Tensor, access kernel.Access) error {
	if err := s.checkUsable(t); err != nil {
		return err
	}
	if access.Writes() {
		if err := t.checkWritable(); err != nil {
			return err
		}
	}
	ref := ir.Ref{Buffer: ir.BufferID(len(op.tensors)), Offset: t.operand.Offset, Layout: t.operand.Layout}
	op.Node.Args = append(op.Node.Args, ir.Arg{Access: access, Ref: ref})
	op.Accesses = append(op.Accesses, order.Access{Ref: t.operand.Ref, Write: access.Writes()})
	op.tensors = append(op.tensors, t)
	return nil
}

// enqueue gives the operation its site, and hands it to the sink.
func (s *Scope) enqueue(op *operation) error {
	op.Node.Site = kernel.Here()
	op.Node.Stack = s.stream.core.Device.CallStack()
	return s.sink.add(s, op)
}

// Zeros returns a tensor of zeros.
func (s *Scope) Zeros(dtype DType, shape ...int) *Tensor {
	t := s.Empty(dtype, shape...)
	if s.Err() == nil && t.Len() > 0 {
		s.failed("Zeros", s.zero(t))
	}
	return t
}

func (s *Scope) zero(t *Tensor) error {
	op := newOperation(ir.Fill)
	defer op.release()
	if err := s.addTensor(op, t, kernel.Write); err != nil {
		return err
	}
	op.addScalar(0)
	return s.enqueue(op)
}

// Copy enqueues a copy between contiguous tensors of one type and shape that do
// not overlap. One may be pinned. For other copies see package ops.
func (s *Scope) Copy(dst, src *Tensor) {
	if s.Err() == nil {
		s.failed("Copy", s.copy(dst, src))
	}
}

func (s *Scope) copy(dst, src *Tensor) error {
	op := newOperation(ir.Copy)
	defer op.release()
	if err := s.addTensor(op, dst, kernel.Write); err != nil {
		return err
	}
	if err := s.addTensor(op, src, kernel.Read); err != nil {
		return err
	}
	switch {
	case dst.DType() != src.DType() || !dst.Layout().SameShape(src.Layout()):
		return invalid("cannot copy %v to %v", src, dst)
	case !dst.Layout().Contiguous() || !src.Layout().Contiguous():
		return invalid("cannot copy %v to %v: for strided tensors use ops.Copy", src, dst)
	case dst.IsPinned() && src.IsPinned():
		return invalid("both tensors are pinned; use ReadPinned and WritePinned")
	case dst.Overlaps(src):
		return invalid("the source and the destination overlap")
	case dst.Len() == 0:
		return nil
	}
	return s.enqueue(op)
}

// Const returns a tensor that holds data as it is now, without blocking. With no
// shape it has one dimension. In a graph the values are fixed at capture.
func Const[T kernel.Element](s *Scope, data []T, shape ...int) *Tensor {
	t := s.Empty(kernel.DTypeOf[T](), shapeOr(shape, len(data))...)
	if s.Err() == nil {
		s.failed("Const", s.setConstant(t, kernel.Bytes(data)))
	}
	return t
}

func shapeOr(shape []int, n int) []int {
	if len(shape) == 0 {
		return []int{n}
	}
	return shape
}

func (s *Scope) setConstant(t *Tensor, data []byte) error {
	if err := t.checkElements(t.DType(), len(data)/t.DType().Size()); err != nil {
		return err
	}
	return s.sink.setConstant(s, t, data)
}
