package device

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Borrow returns an operand over another library's memory, on a device that has an Importer. release may be nil. It is
// called once the device has finished with the memory, and never if Borrow fails.
func (s *Stream) Borrow(
	ctx context.Context, addr driver.Addr, layout kernel.Layout, readOnly bool, release func(),
) (Operand, error) {
	d := s.Device
	d.Order.FreeLeaked() // a returned loan may be the last to hold an earlier tensor over these bytes
	// A tensor's alignment is read off its offset, so the storage begins at an aligned address before it.
	skew := addr % kernel.MaxAlign
	o := Operand{Layout: layout}
	if layout.Len() > 0 {
		o.Offset = int(skew)
	}
	borrowed := false
	onRelease := func() {
		if borrowed && release != nil {
			d.callForeignFree(release)
		}
	}
	err := d.Order.Call(func() (err error) {
		if layout.Len() > 0 {
			if err := d.Caps.Importer.Import(addr, layout.Span()); err != nil {
				return err
			}
		}
		o.Ref, err = d.Order.Borrow(addr-skew, int(skew), layout.Span(), onRelease)
		if err != nil {
			return fmt.Errorf("%w: %w", kernel.ErrInvalid, err)
		}
		// Counting as a write puts other streams behind whatever on this one made the contents.
		_, err = s.Order.Submit(ctx, order.Job{}, nil, order.Access{Ref: o.Ref, Write: true})
		borrowed = err == nil
		o.Ref.Storage().ReadOnly = readOnly
		return err
	})
	if err != nil && o.Ref != nil {
		o.Ref.Free()
	}
	return o, err
}

// callForeignFree runs another library's free as the driver's own are run: never during a capture.
func (d *Device) callForeignFree(free func()) {
	d.captureMu.Lock()
	defer d.captureMu.Unlock()
	called := false
	if d.Caps.Binder != nil {
		_ = d.Caps.Binder.Do(func() error {
			called = true
			free()
			return nil
		})
	}
	// The owner has to hear even if the context is past use.
	if !called {
		free()
	}
}
