package device

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A Loan is a reference to storage that another library uses on a stream. It is safe for concurrent use.
type Loan struct {
	device *Device
	write  bool
	handle uintptr // of the borrower's stream
	// Just one of these is set. own is the borrower's stream, if that is one of ours.
	own, relay *order.Stream

	mu  sync.Mutex
	ref *order.Ref // nil once it has been returned
}

// Lend puts the stream with that handle behind the work that an access to ref's storage conflicts with. The loan has
// a reference of its own.
func (s *Stream) Lend(ctx context.Context, ref *order.Ref, write bool, handle uintptr) (*Loan, error) {
	loan, err := s.Device.newLoan(ref, write, handle)
	if err != nil {
		return nil, err
	}
	if err := loan.handOver(ctx, s.Order); err != nil {
		loan.end()
		return nil, err
	}
	return loan, nil
}

func (d *Device) newLoan(ref *order.Ref, write bool, handle uintptr) (*Loan, error) {
	ref, err := ref.Clone()
	if err != nil {
		return nil, err
	}
	loan := &Loan{device: d, write: write, handle: handle, ref: ref}
	d.sharing.mu.Lock()
	d.sharing.loans++
	closing := d.sharing.closing
	own := d.sharing.known[handle]
	d.sharing.mu.Unlock()
	switch {
	case closing:
		err = fmt.Errorf("%s: %w", d.cfg.Name, order.ErrClosed)
	case own != nil:
		loan.own = own.Order
	default:
		loan.relay, err = d.relayFor(handle)
	}
	if err != nil {
		loan.end()
		return nil, err
	}
	return loan, nil
}

func (l *Loan) handOver(ctx context.Context, from *order.Stream) error {
	access := order.Access{Ref: l.ref, Write: l.write}
	if l.own != nil {
		_, err := l.own.Submit(ctx, order.Job{After: from.LastFence()}, nil, access)
		return err
	}
	interop := l.device.Caps.Interop
	lead := func(native driver.Stream) error { return orderStreams(interop, interop.StreamHandle(native), l.handle) }
	_, err := from.SubmitFunc(ctx, order.Job{}, lead, access)
	return err
}

// Return enters the borrower's work so far in the storage's history, and ends the loan. It never waits for the device,
// and takes no lock that is held while borrowed memory is released. If it fails, the loan stands.
func (l *Loan) Return() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ref == nil {
		return fmt.Errorf("the loan has been returned: %w", order.ErrClosed)
	}
	fence, err := l.borrowerFence()
	switch {
	case err == nil:
		l.ref.AddAccess(fence, l.write)
	case l.device.Err() == nil:
		return err
	}
	l.end() // a device that is past use has nothing left to order
	return nil
}

// borrowerFence returns a fence behind the work so far on the borrower's stream.
func (l *Loan) borrowerFence() (order.Fence, error) {
	ctx := context.Background()
	job := order.Job{RecordEvent: true, NeverWait: true}
	if l.own != nil {
		fence, err := l.own.Submit(ctx, job, nil)
		if errors.Is(err, order.ErrClosed) {
			return l.own.LastFence(), nil
		}
		return fence, err
	}
	interop := l.device.Caps.Interop
	follow := func(relay driver.Stream) error { return orderStreams(interop, l.handle, interop.StreamHandle(relay)) }
	return l.relay.SubmitFunc(ctx, job, follow)
}

func (l *Loan) end() {
	l.ref.FreeLater()
	l.ref = nil
	shared := &l.device.sharing
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.loans--
}

// endLending refuses new loans. It fails if any is outstanding, unless the device is lost and its memory of no use.
func (d *Device) endLending(ctx context.Context) error {
	if d.refuseLoans() > 0 {
		// Wrapped memory that has been freed may return a loan when it is released.
		err := d.Order.ReleaseFreed(ctx)
		if err != nil && d.Order.Err() == nil {
			return fmt.Errorf("closing %s: its work has not finished: %w", d.cfg.Name, err)
		}
	}
	loans := d.refuseLoans()
	if loans == 0 || d.Order.Lost() != nil {
		return nil
	}
	return fmt.Errorf("%w: closing %s would free memory that is still lent (loans: %d); return them, and close again",
		kernel.ErrInvalid, d.cfg.Name, loans)
}

// refuseLoans lets no more loans be made, and returns how many are outstanding.
func (d *Device) refuseLoans() int {
	d.sharing.mu.Lock()
	defer d.sharing.mu.Unlock()
	d.sharing.closing = true
	return d.sharing.loans
}
