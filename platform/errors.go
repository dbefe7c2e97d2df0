package platform

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// The errors to test for with [errors.Is]. A vendor's own code is kept as a [*driver.Error], for [errors.As].
var (
	// ErrInvalid marks an argument that can never work.
	ErrInvalid = kernel.ErrInvalid
	// ErrFreed marks a use of a tensor after it was freed, or after the end of
	// the step that owned it.
	ErrFreed = order.ErrFreed
	// ErrClosed marks a use of something that has been closed.
	ErrClosed = order.ErrClosed
	// ErrUnsupported marks an ability that this backend or machine lacks.
	ErrUnsupported = driver.ErrUnsupported
	// ErrOutOfMemory marks a failed allocation. An [*OutOfMemoryError] has the details.
	ErrOutOfMemory = driver.ErrOutOfMemory
	// ErrAssertion marks a failed assertion in a kernel. An [*AssertionError] has the details.
	ErrAssertion = errors.New("a device-side assertion failed")
	// ErrDeviceLost marks a fatal fault on a device. A [*LostError] has the details. Every later call on the device
	// returns the same error, and only a new process can use the device again.
	ErrDeviceLost = driver.ErrDeviceLost
	// ErrUncapturable marks a step that did what a graph cannot repeat.
	ErrUncapturable = errors.New("the step cannot be captured")
	// ErrDisturbed marks a capture that failed through no fault of the step's, so that trying later may work: its
	// stream was closed, a tensor was freed, memory ran short, its context ended, or another library kept syncing the
	// whole device. The error wraps that cause too. A step with collectives never gets it, since its ranks could
	// diverge. If a replay cannot get its pool's memory back, its error matches both this and [ErrOutOfMemory].
	ErrDisturbed = exec.ErrDisturbed
	// ErrStale marks a graph that can no longer be replayed, most often because it refers to a freed tensor. The
	// message says why. Capture it again.
	ErrStale = order.ErrStale
	// ErrInterrupted marks a failed replay of a graph with breaks. What came before the failure has been enqueued, and
	// its writes remain.
	ErrInterrupted = exec.ErrInterrupted
	// ErrNotReady marks an event that has not passed yet. Wait for it, and ask again.
	ErrNotReady = order.ErrNotReady
	// ErrMismatch marks a replay whose tensors do not match those that the graph was captured with.
	ErrMismatch = exec.ErrMismatch
)

var (
	errNilContext = invalid("the context is nil")
	errNoStream   = invalid("the stream is nil, or does not come from NewStream")
	errNoEvent    = invalid("the event is nil, or does not come from Record")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func uncapturable(site kernel.Site, format string, args ...any) error {
	return fmt.Errorf("%w: at %v it %s", ErrUncapturable, site, fmt.Sprintf(format, args...))
}

// joinDistinct returns an error that has both in it, once each. Either may be nil.
func joinDistinct(first, then error) error {
	switch {
	case first == nil || errors.Is(then, first):
		return then
	case then == nil:
		return first
	default:
		return errors.Join(first, then)
	}
}

// An OutOfMemoryError is a failed allocation. The device is still healthy.
type OutOfMemoryError struct {
	Device string
	// Requested is what was asked for, Free what the driver has left, and InUse
	// and Cached what the allocator holds, all in bytes.
	Requested, Free, InUse, Cached int
	// Err is the refusal by the driver, or by the memory limit.
	Err error
}

func (e *OutOfMemoryError) Error() string {
	const advice = "free tensors or close graphs, and retry"
	return fmt.Sprintf("%s: %d bytes requested, with %d free, %d in use and %d cached; %s: %v",
		e.Device, e.Requested, e.Free, e.InUse, e.Cached, advice, e.Err)
}

// Unwrap returns e.Err.
func (e *OutOfMemoryError) Unwrap() error { return e.Err }

// A SyncError is a sync that was refused in error mode. It did not happen, unless it is Foreign.
type SyncError struct {
	Op   string
	Site kernel.Site
	// Foreign marks a sync that a strict gate saw another library make, and so could not prevent.
	Foreign bool
}

func (e *SyncError) Error() string {
	if e.Foreign {
		const advice = "if it is meant, run the step under syncgate.Allow(ctx)"
		return fmt.Sprintf("%s at %v made the host wait for the device; %s", e.Op, e.Site, advice)
	}
	return fmt.Sprintf("%s at %v would make the host wait for the device; %s", e.Op, e.Site, synccheck.Advice)
}

// A PanicError is a panic, or an exit from the goroutine, in a step that was
// being captured or in a foreign function.
type PanicError struct {
	// Value is the panic's value, and nil for [runtime.Goexit].
	Value any
	Stack []byte
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return fmt.Sprintf("runtime.Goexit was called\n%s", e.Stack)
	}
	return fmt.Sprintf("panic: %v\n%s", e.Value, e.Stack)
}

// Unwrap returns the panic's value, if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}
