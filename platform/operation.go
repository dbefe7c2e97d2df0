package platform

import (
	"cmp"
	"runtime"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// operation is one operation on its way to a recording or a stream.
type operation struct {
	node ir.Node
	// When it is eager, each tensor is a buffer of its own, numbered in order.
	tensors []*Tensor
}

func newOperation(node ir.Node, args int) *operation {
	node.Args = make([]ir.Arg, 0, args)
	return &operation{node: node, tensors: make([]*Tensor, 0, args)}
}

func (op *operation) scalar(bits uint64) { op.node.Args = append(op.node.Args, ir.Arg{Bits: bits}) }

// use adds t to w's arguments.
func (s *Scope) use(op *operation, t *Tensor, access kernel.Access) error {
	if err := s.checkUsable(t); err != nil {
		return err
	}
	if access.Writes() && t.Layout().Repeats() {
		return t.checkWritable()
	}
	ref := ir.Ref{Buffer: ir.BufferID(len(op.tensors)), Offset: t.operand.Offset, Layout: t.operand.Layout}
	if s.rec != nil {
		ref = s.rec.refer(t)
	}
	op.node.Args = append(op.node.Args, ir.Arg{Access: access, Ref: ref})
	op.tensors = append(op.tensors, t)
	return nil
}

func (s *Scope) enqueue(op *operation) error {
	defer runtime.KeepAlive(op.tensors)
	op.node.Site = kernel.Here()
	op.node.Stack = s.stream.core.Device.CallStack()
	if s.rec != nil {
		return s.rec.add(op.node)
	}
	eager := device.Operation{Node: op.node, Call: s.call}
	for _, arg := range op.node.Tensors() {
		ref := op.tensors[arg.Ref.Buffer].operand.Ref
		eager.Accesses = append(eager.Accesses, order.Access{Ref: ref, Write: arg.Access.Writes()})
	}
	return s.stream.core.Submit(s.waitContext(), &eager)
}

// Zeros returns a tensor of zeros.
func (s *Scope) Zeros(dtype DType, shape ...int) *Tensor {
	t := s.Empty(dtype, shape...)
	if s.Err() != nil || t.Len() == 0 {
		return t
	}
	op := newOperation(ir.Node{Op: ir.Fill}, 2)
	err := s.use(op, t, kernel.Write)
	op.scalar(0)
	if err == nil {
		err = s.enqueue(op)
	}
	s.failed("Zeros", err)
	return t
}

// Copy enqueues a copy between contiguous tensors of one type and shape that do
// not overlap. One may be pinned. For other copies see package ops.
func (s *Scope) Copy(dst, src *Tensor) {
	if s.Err() == nil {
		s.failed("Copy", s.copy(dst, src))
	}
}

func (s *Scope) copy(dst, src *Tensor) error {
	op := newOperation(ir.Node{Op: ir.Copy}, 2)
	switch err := cmp.Or(s.use(op, dst, kernel.Write), s.use(op, src, kernel.Read)); {
	case err != nil:
		return err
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
		s.failed("Const", s.fill(t, kernel.Bytes(data)))
	}
	return t
}

func shapeOr(shape []int, n int) []int {
	if len(shape) == 0 {
		return []int{n}
	}
	return shape
}

func (s *Scope) fill(t *Tensor, data []byte) error {
	if err := t.checkElements(t.DType(), len(data)/t.DType().Size()); err != nil {
		return err
	}
	ctx := s.waitContext()
	if s.rec != nil {
		ctx = s.rec.internal
	}
	operand, err := s.stream.core.Stage(ctx, t.Layout(), data)
	if err != nil {
		return err
	}
	staged := &Tensor{operand: operand, device: t.device, space: driver.PinnedSpace}
	if s.rec != nil {
		s.rec.own(staged, data)
	} else {
		defer staged.release()
	}
	return s.copy(t, staged)
}
