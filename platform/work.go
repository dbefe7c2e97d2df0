package platform

import (
	"cmp"
	"runtime"

	"github.com/reprise/reprise/internal/assertion"
	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/replay"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// work is one operation on its way to a recording or a stream.
type work struct {
	node ir.Node
	// When it is eager, each tensor is a buffer of its own, numbered in order.
	tensors []*Tensor
}

func newWork(node ir.Node, args int) *work {
	node.Args = make([]ir.Arg, 0, args)
	return &work{node: node, tensors: make([]*Tensor, 0, args)}
}

func (w *work) scalar(bits uint64) { w.node.Args = append(w.node.Args, ir.Arg{Bits: bits}) }

// use adds t to w's arguments.
func (s *Scope) use(w *work, t *Tensor, access kernel.Access) error {
	if err := s.admit(t); err != nil {
		return err
	}
	if access.Writes() && t.Layout().Repeats() {
		return t.writable()
	}
	ref := ir.Ref{Buffer: ir.BufferID(len(w.tensors)), Offset: t.operand.Offset, Layout: t.operand.Layout}
	if s.rec != nil {
		ref = s.rec.refer(t)
	}
	w.node.Args, w.tensors = append(w.node.Args, ir.Arg{Access: access, Ref: ref}), append(w.tensors, t)
	return nil
}

func (s *Scope) enqueue(w *work) error {
	d := s.stream.device
	w.node.Site, w.node.Stack = kernel.Here(), d.stack()
	if s.rec != nil {
		return s.rec.add(w.node)
	}
	if d.turnstile != nil {
		return d.turnstile.pass(s.ctx, entryOf(&w.node), s.stream, func() (order.Use, error) { return s.submit(w) })
	}
	_, err := s.submit(w)
	return err
}

func (s *Scope) submit(w *work) (_ order.Use, err error) {
	defer runtime.KeepAlive(w.tensors)
	d, n, ctx := s.stream.device, &w.node, s.waitContext()
	var function kcache.Function
	if n.Kernel != nil {
		if function, err = d.function(ctx, n.Kernel); err != nil {
			return order.Use{}, err
		}
	}
	bases, touches := make([]driver.Addr, 0, replay.Usual), make([]order.Touch, 0, replay.Usual)
	for _, arg := range n.Tensors() {
		ref := w.tensors[arg.Ref.Buffer].operand.Ref
		bases, touches = append(bases, ref.Storage().Addr), append(touches, order.Touch{Ref: ref, Write: arg.Access.Writes()})
	}
	cmd, entry := replay.Command(n, function.Function, bases), entryOf(n)
	entry.Stream = s.stream.name
	logged := d.log.Add(&entry)
	if d.reports(n) {
		origin := assertion.Origin{Call: s.call, Stream: &s.stream.failed, Kernel: entry.Name, Logged: logged}
		return s.stream.submitAsserting(ctx, origin, cmd.(*driver.Launch), touches)
	}
	return s.stream.order.Submit(ctx, jobFor(cmd), cmd, touches...)
}

// jobFor counts a launch with large parameters as several entries, since a driver's queue also has a size in bytes.
func jobFor(cmd driver.Command) order.Job {
	const entryBytes = 2 << 10
	if launch, ok := cmd.(*driver.Launch); ok {
		return order.Job{ExtraEntries: launch.Kernel.ParamBytes() / entryBytes}
	}
	return order.Job{}
}

// Zeros returns a tensor of zeros.
func (s *Scope) Zeros(dtype DType, shape ...int) *Tensor {
	t := s.Empty(dtype, shape...)
	if s.Err() != nil || t.Len() == 0 {
		return t
	}
	w := newWork(ir.Node{Op: ir.Fill}, 2)
	err := s.use(w, t, kernel.Write)
	if w.scalar(0); err == nil {
		err = s.enqueue(w)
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
	w := newWork(ir.Node{Op: ir.Copy}, 2)
	switch err := cmp.Or(s.use(w, dst, kernel.Write), s.use(w, src, kernel.Read)); {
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
	return s.enqueue(w)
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
	if err := t.holds(t.DType(), len(data)/t.DType().Size()); err != nil {
		return err
	}
	ctx := s.waitContext()
	if s.rec != nil {
		ctx = s.rec.internal
	}
	staged, err := s.stream.stage(ctx, t.Layout(), data)
	if err != nil {
		return err
	}
	if s.rec != nil {
		s.rec.own(staged, data)
	} else {
		defer staged.release()
	}
	return s.copy(t, staged)
}
