package platform

import (
	"context"
	"fmt"
	"math"

	"github.com/reprise/reprise/platform/driver"
)

// Borrowed describes device memory that another library owns.
type Borrowed struct {
	Addr  uint64
	DType DType
	Shape []int
	// Strides count elements. Without them the tensor is row-major and dense. See [kernel.Layout.WithStrides] for those
	// that are refused. The owner must not write the gaps between the elements either, until Release.
	Strides []int
	// ReadOnly refuses all work that would write the memory.
	ReadOnly bool
	// Release, if set, is called once the last handle has been freed and the device has finished with the memory: by
	// the next [Device.Sync] at the latest. Closing the platform calls it too, and on a lost device does not wait
	// first. Each Wrap calls its Release once, so wrapping the same memory again needs another reference from its
	// owner.
	//
	// It runs inside one of Reprise's calls, perhaps [Free], with the context current and after any
	// capture that is being lowered. It must not call Reprise, except for [Loan.Return].
	Release func()
}

// Wrap returns a tensor, which the caller owns, over another library's memory. If it fails, Release
// is never called.
//
// Reprise cannot see that library's work. Either it must have finished, or s must have been made to wait for it: see
// [Stream.AfterNative] and [Stream.NativeHandle]. Until Release, the library's further work on the memory has to go
// through [Scope.Foreign] or [Stream.Lend].
func (s *Stream) Wrap(ctx context.Context, memory Borrowed) (*Tensor, error) {
	if err := s.checkNotRecording(ctx, "wrapped memory"); err != nil {
		return nil, err
	}
	layout, err := s.newLayout(memory.DType, memory.Shape)
	if err == nil && len(memory.Strides) > 0 {
		layout, err = layout.WithStrides(memory.Strides...)
	}
	switch {
	case err != nil:
		return nil, err
	case s.core.Device.Caps.Importer == nil:
		return nil, fmt.Errorf("%w: %s cannot use other libraries' memory; copy it with FromSlice",
			ErrUnsupported, s.device.platform.Name())
	case memory.Addr%uint64(memory.DType.Size()) != 0 || memory.Addr > math.MaxUint64-uint64(layout.Span()):
		return nil, invalid("%v cannot be at the address %#x", layout, memory.Addr)
	}

	operand, err := s.core.Borrow(ctx, driver.Addr(memory.Addr), layout, memory.ReadOnly, memory.Release)
	if err != nil {
		return nil, fmt.Errorf("wrapping %v at %#x on %v: %w", layout, memory.Addr, s.device, err)
	}
	t := &Tensor{operand: operand, device: s.device}
	return t.ownedBy(nil), nil
}
