package platform

import (
	"context"
	"fmt"
	"math"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Borrowed describes device memory that another library owns.
type Borrowed struct {
	Addr  uint64
	DType DType
	// Shape is row-major and dense. For other strides, take a view of the result.
	Shape []int
	// Release, if set, is called once the last handle has been freed and the device has finished with
	// the memory: by the next [Device.Sync] at the latest. Closing the platform calls it too, and on a
	// lost device does not wait first. Each Wrap calls its own, so wrapping the same memory again
	// needs another reference from its owner.
	//
	// It runs inside one of Reprise's calls, perhaps [Free], with the context current and after any
	// capture that is being lowered. It must not call Reprise.
	Release func()
}

// Wrap returns a tensor, which the caller owns, over another library's memory. If it fails, Release
// is never called.
//
// Reprise cannot see that library's work. It must have finished, or have been enqueued on s by
// [Scope.Foreign]; until Release, any more of it has to go through Foreign too.
func (s *Stream) Wrap(ctx context.Context, memory Borrowed) (*Tensor, error) {
	if err := s.checkNotRecording(ctx, "wrapped memory"); err != nil {
		return nil, err
	}
	d := s.device
	layout, err := s.newLayout(memory.DType, memory.Shape)
	switch {
	case err != nil:
		return nil, err
	case d.caps.Importer == nil:
		return nil, fmt.Errorf("%w: %s cannot use other libraries' memory; copy it with FromSlice", ErrUnsupported, d.platform.Name())
	case memory.Addr%uint64(memory.DType.Size()) != 0 || memory.Addr > math.MaxUint64-uint64(layout.Span()):
		return nil, invalid("%v cannot be at the address %#x", layout, memory.Addr)
	}

	// The rest of Reprise reads a tensor's alignment off its offset, so its storage begins earlier.
	t := &Tensor{device: d}
	skew := int(memory.Addr % kernel.MaxAlign)
	t.operand.Layout = layout
	if layout.Len() > 0 {
		t.operand.Offset = skew
	}
	wrapped := false
	err = d.order.Call(func() (err error) {
		if layout.Len() > 0 {
			if err := d.caps.Importer.Import(driver.Addr(memory.Addr), layout.Span()); err != nil {
				return err
			}
		}
		t.operand.Ref, err = d.order.Borrow(driver.Addr(memory.Addr)-driver.Addr(skew), skew, layout.Span(), func() {
			if wrapped && memory.Release != nil {
				d.release(memory.Release)
			}
		})
		if err != nil {
			return invalid("%v", err)
		}
		// Counting as a write puts other streams behind whatever on this one made the contents.
		_, err = s.order.Submit(ctx, order.Job{}, nil, order.Access{Ref: t.operand.Ref, Write: true})
		wrapped = err == nil
		return err
	})
	if err != nil {
		t.release()
		return nil, fmt.Errorf("wrapping %v at %#x on %v: %w", layout, memory.Addr, d.Device, err)
	}
	return t.ownedBy(nil), nil
}

// release runs another library's free as the driver's own are run: never during a capture.
func (d *openDevice) release(free func()) {
	d.engine.Capturing.Lock()
	defer d.engine.Capturing.Unlock()
	if d.caps.Binder == nil {
		free()
		return
	}
	called := false
	_ = d.caps.Binder.Do(func() error {
		called = true
		free()
		return nil
	})
	if !called { // the context is past use, but its owner still has to hear
		free()
	}
}
