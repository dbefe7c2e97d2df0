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
// that fits will do for any integer, and a bool for Bool. A table or an indirect
// list takes a []*Tensor, and a [kernel.Struct] takes a Go struct.
func (s *Scope) Launch(k *kernel.Kernel, grid kernel.Grid, args ...any) {
	if s.Err() != nil {
		return
	}
	if err := s.stream.core.Device.Validate(k); err != nil {
		s.failed("Launch", err)
		return
	}
	s.failed(k.Name, s.launch(k, grid, args))
}

func (s *Scope) launch(k *kernel.Kernel, grid kernel.Grid, args []any) error {
	if len(args) != len(k.Params) {
		return invalid("the kernel takes %d arguments, not %d", len(k.Params), len(args))
	}
	if err := k.Admit(grid); err != nil {
		return err
	}
	if !k.IsFlat() {
		return s.launchFlattened(k, grid, args)
	}
	if err := s.checkLaunchSupport(k, grid); err != nil {
		return err
	}
	op := newOperation(ir.Launch)
	defer op.release()
	op.Node.Kernel = k
	op.Node.Grid = grid
	for i := range k.Params {
		p := &k.Params[i]
		if err := s.bindArgument(op, p, args[i]); err != nil {
			return argumentError(k, i, err)
		}
	}
	if grid.Blocks.X == 0 {
		return nil
	}
	return s.enqueue(op)
}

func argumentError(k *kernel.Kernel, i int, err error) error {
	if k.ArgOffsets() != nil { // the caller knows nothing of a flattened kernel's numbers
		return fmt.Errorf("argument %s: %w", k.Params[i].Name, err)
	}
	return fmt.Errorf("argument %d (%s): %w", i, k.Params[i].Name, err)
}

// checkLaunchSupport refuses a launch of a flat kernel that asks for more than the device has.
func (s *Scope) checkLaunchSupport(k *kernel.Kernel, grid kernel.Grid) error {
	d := s.stream.core.Device
	if err := d.CheckSupport(k); err != nil {
		return err
	}
	if !k.Cooperative || d.Caps.Occupancy == nil {
		return nil
	}
	each, err := d.Occupancy(s.waitContext(), k, grid.Threads.Count(), grid.SharedBytes)
	if err != nil {
		return err
	}
	multiprocessors := d.Info().Multiprocessors
	if grid.Blocks.Count() > each*multiprocessors {
		return invalid("a cooperative launch of %d blocks: only %d fit at once, %d on each of %d multiprocessors",
			grid.Blocks.Count(), each*multiprocessors, each, multiprocessors)
	}
	return nil
}

func (s *Scope) bindArgument(op *operation, p *kernel.Param, arg any) error {
	if p.Access != 0 {
		return s.bindTensor(op, p, arg)
	}
	bits, err := s.stream.scalarBits(p.DType, arg)
	op.addScalar(bits)
	return err
}

func (s *Scope) bindTensor(op *operation, p *kernel.Param, arg any) error {
	t, ok := arg.(*Tensor)
	if !ok {
		return invalid("it must be a *Tensor, not %T", arg)
	}
	if err := s.addTensor(op, t, p.Access); err != nil {
		return err
	}
	if t.IsPinned() && !s.stream.core.Device.Caps.MappedMemory {
		return fmt.Errorf("%w: kernels on %v cannot use pinned memory", ErrUnsupported, s.stream.device)
	}
	return p.Admit(t.Layout(), t.Alignment())
}
