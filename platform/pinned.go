package platform

import (
	"context"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// ReadPinned copies a pinned tensor's elements to dst, at once. It does not wait
// for the device: wait for an [Event] behind the work that writes t.
func ReadPinned[T kernel.Element](t *Tensor, dst []T) error {
	if err := t.checkPinned(kernel.DTypeOf[T](), len(dst)); err != nil {
		return err
	}
	if err := t.device.core.Load().ReadHost(&t.operand, kernel.Bytes(dst)); err != nil {
		return err
	}
	return t.assertionErr()
}

// WritePinned copies src to a pinned tensor's elements, at once. It does not wait
// for the device. A single 32-bit element is read and written atomically, so it
// can signal to a running kernel.
func WritePinned[T kernel.Element](t *Tensor, src []T) error {
	if err := t.checkPinned(kernel.DTypeOf[T](), len(src)); err != nil {
		return err
	}
	if err := t.checkWritable(); err != nil {
		return err
	}
	return t.device.core.Load().WriteHost(&t.operand, kernel.Bytes(src))
}

func (t *Tensor) checkPinned(dtype DType, n int) error {
	if rec := t.recorder(); rec != nil {
		return rec.fail(uncapturable(kernel.Here(), "used pinned memory from the host"))
	}
	if err := t.checkLive(); err != nil {
		return err
	}
	if !t.IsPinned() {
		return invalid("%v is not pinned", t)
	}
	return t.checkElements(dtype, n)
}

// checkElements returns an error unless a Go slice has just as many elements as t, of its type.
func (t *Tensor) checkElements(dtype DType, n int) error {
	if dtype != t.DType() || n != t.Len() {
		return invalid("the slice has %d of %v, but the tensor is %v", n, dtype, t.Layout())
	}
	return nil
}

// stage returns a pinned tensor, with no owner yet, that holds data.
func (s *Stream) stage(ctx context.Context, layout kernel.Layout, data []byte) (*Tensor, error) {
	operand, err := s.core.Stage(ctx, layout, data)
	if err != nil {
		return nil, err
	}
	return &Tensor{operand: operand, device: s.device, space: driver.PinnedSpace}, nil
}
