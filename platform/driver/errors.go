package driver

import (
	"errors"
	"fmt"
)

// The kinds of failure that the portable layer acts on. A driver classifies
// its errors by wrapping one of them.
var (
	// ErrOutOfMemory leaves the device healthy: free something and retry.
	ErrOutOfMemory = errors.New("out of memory")
	// ErrDeviceLost is final: only a new process can use the device again.
	ErrDeviceLost = errors.New("device lost")
	// ErrCaptureInvalidated means that the vendor ended the open capture because of a call that captures forbid, such
	// as a sync of the whole device. Another thread may have made that call, so capturing again can work.
	ErrCaptureInvalidated = errors.New("the capture was invalidated")
	// ErrPeer means that another rank of a group did not come in time, or has gone.
	ErrPeer = errors.New("a peer is missing")
	// ErrUnsupported means that this backend or machine lacks the ability.
	ErrUnsupported = errors.ErrUnsupported
)

// An Error is a failed call to a vendor's library.
type Error struct {
	Call string // the vendor's function
	Code int    // the vendor's code
	Text string // the code's name and meaning
	Kind error  // one of this package's errors, or nil
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s (code %d)", e.Call, e.Text, e.Code) }

// Unwrap returns the kind.
func (e *Error) Unwrap() error { return e.Kind }

// A State says whether a backend can be used here, or why not.
type State string

// The states of a backend.
const (
	Ready        State = "ready"
	NotBuilt     State = "not-built"
	NoDriver     State = "no-driver"
	StubDriver   State = "stub-driver"
	DriverTooOld State = "driver-too-old"
	NoDevice     State = "no-device"
	Broken       State = "error"
)

// An UnavailableError says why a backend has no device.
type UnavailableError struct {
	Backend string
	State   State
	// Advice is the next step for whoever runs the machine.
	Advice string
	// Err is the underlying failure, if there is one.
	Err error
}

func (e *UnavailableError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("%s: %s: %s", e.Backend, e.State, e.Advice)
	}
	return fmt.Sprintf("%s: %s: %s (%v)", e.Backend, e.State, e.Advice, e.Err)
}

// Unwrap returns the underlying failure.
func (e *UnavailableError) Unwrap() error { return e.Err }
