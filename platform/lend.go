package platform

import (
	"context"
	"fmt"
	"runtime"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/platform/kernel"
)

// A Loan is a tensor's memory in another library's hands. Until it is returned the memory stays where it is and is not
// reused, even if the tensor is freed, and [Platform.Close] fails and leaves the device open. The garbage collector
// never returns a loan.
type Loan struct {
	addr uint64
	core *device.Loan
}

// Lend gives t's address to a library that will use it on the stream to, a CUstream or a hipStream_t of the same
// device. 0 is the default stream. The stream must exist until the loan is returned, unless it is from
// [Stream.NativeHandle]. access says what the library will do with the elements.
//
// Without blocking the host, Lend makes that stream wait for the work so far on s, and for any other work that
// conflicts with the access. Work that Reprise is given between Lend and [Loan.Return] is not ordered against the
// library's.
func (s *Stream) Lend(ctx context.Context, t *Tensor, access kernel.Access, to uintptr) (*Loan, error) {
	if err := s.checkNotRecording(ctx, "lent a tensor", t); err != nil {
		return nil, err
	}
	if err := s.checkLendable(t, access); err != nil {
		return nil, fmt.Errorf("lending at %v: %w", kernel.Here(), err)
	}
	core, err := s.core.Lend(ctx, t.operand.Ref, access.Writes(), to)
	runtime.KeepAlive(t)
	if err != nil {
		return nil, fmt.Errorf("lending %v to the stream %#x: %w", t, to, err)
	}
	loan := &Loan{core: core}
	if t.Len() > 0 {
		loan.addr = uint64(t.operand.Addr())
	}
	return loan, nil
}

func (s *Stream) checkLendable(t *Tensor, access kernel.Access) error {
	if err := s.checkInterop(); err != nil {
		return err
	}
	if err := t.checkUsableOn(s); err != nil {
		return err
	}
	switch access {
	case kernel.Read:
		return nil
	case kernel.Write, kernel.ReadWrite:
		return t.checkWritable()
	default:
		return invalid("the access must be kernel.Read, kernel.Write or kernel.ReadWrite")
	}
}

// Addr returns the device's address of the tensor's first element, or 0 if it has none. The others follow from
// [Tensor.Layout].
func (l *Loan) Addr() uint64 {
	if l == nil {
		return 0
	}
	return l.addr
}

// Return ends the loan, once the library has enqueued all its work on the tensor. That work need not have finished:
// Reprise's later work on the tensor follows it, and so does any reuse of the memory.
//
// Return never waits for the device, and may be called from any thread, even within a [Borrowed.Release]. On a lost
// device it just ends the loan. If it fails, as it does while the library's stream is being captured, the loan stands.
// Returning a loan twice is [ErrClosed].
func (l *Loan) Return() error {
	if l == nil || l.core == nil {
		return invalid("the loan is nil, or does not come from Lend")
	}
	return l.core.Return()
}
