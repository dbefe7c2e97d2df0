package platform

import (
	"cmp"
	"fmt"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// Cover returns a one-dimensional grid with at least n threads.
func Cover(n int) kernel.Grid {
	const threads = 256
	blocks := n / threads
	if n%threads != 0 {
		blocks += cmp.Compare(n, 0) // a negative n stays an invalid grid
	}
	return kernel.Grid{Blocks: kernel.Dim3{X: blocks}, Threads: kernel.Dim3{X: threads}}
}

// Launch enqueues a kernel. Each argument is checked against its parameter: a
// *Tensor for a tensor, and for a scalar the [kernel.Element] of its type. An int
// that fits will do for any integer, and a bool for Bool.
func (s *Scope) Launch(k *kernel.Kernel, grid kernel.Grid, args ...any) {
	if s.Err() != nil || s.failed("Launch", k.Validate()) {
		return
	}
	op, err := s.bind(k, grid, args)
	if err == nil && grid.Blocks.X > 0 {
		err = s.enqueue(op)
	}
	s.failed(k.Name, err)
}

func (s *Scope) bind(k *kernel.Kernel, grid kernel.Grid, args []any) (*operation, error) {
	if len(args) != len(k.Params) {
		return nil, invalid("the kernel takes %d arguments, not %d", len(k.Params), len(args))
	}
	if err := k.Admit(grid); err != nil {
		return nil, err
	}
	op := newOperation(ir.Node{Op: ir.Launch, Kernel: k, Grid: grid}, len(args))
	for i, p := range k.Params {
		var err error
		if p.Access == 0 {
			var bits uint64
			bits, err = s.stream.scalarBits(p.DType, args[i])
			op.scalar(bits)
		} else {
			err = s.bindTensor(op, p, args[i])
		}
		if err != nil {
			return nil, fmt.Errorf("argument %d (%s): %w", i, p.Name, err)
		}
	}
	return op, nil
}

func (s *Scope) bindTensor(op *operation, p kernel.Param, arg any) error {
	t, ok := arg.(*Tensor)
	if !ok {
		return invalid("it must be a *Tensor, not %T", arg)
	}
	if err := s.use(op, t, p.Access); err != nil {
		return err
	}
	if t.IsPinned() && !s.stream.core.Device.Caps.MappedMemory {
		return fmt.Errorf("%w: kernels on %v cannot use pinned memory", ErrUnsupported, s.stream.device)
	}
	return p.Admit(t.Layout(), t.Alignment())
}
