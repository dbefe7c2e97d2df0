package platform

import (
	"context"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// ReadPinned copies a pinned tensor's elements to dst, at once. It does not wait for the device: first wait for an
// [Event] that was recorded after the work that writes t.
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

// AccessPinned calls f with the elements of a contiguous pinned tensor, in place. access says what f does with them.
// It does not wait for the device: work that conflicts with the access must have been waited for, and must not be
// enqueued until f has returned.
//
// data is valid only until f returns. It stays valid that long even if t is freed meanwhile, and [Platform.Close] waits
// for f, so f must not call Close. An error from f is returned as it is. Otherwise a read reports failed assertions, as
// [ReadPinned] does.
func AccessPinned[T kernel.Element](t *Tensor, access kernel.Access, f func(data []T) error) error {
	if err := t.checkPinned(kernel.DTypeOf[T](), t.Len()); err != nil {
		return err
	}
	switch {
	case f == nil:
		return invalid("the function is nil")
	case access != kernel.Read && access != kernel.Write && access != kernel.ReadWrite:
		return invalid("the access must be kernel.Read, kernel.Write or kernel.ReadWrite")
	case !t.operand.Layout.Contiguous():
		return invalid("%v is not contiguous; use ReadPinned or WritePinned", t)
	}
	err := t.device.core.Load().LendHost(&t.operand, access, func(memory []byte) error {
		first := (*T)(unsafe.Pointer(unsafe.SliceData(memory)))
		return f(unsafe.Slice(first, t.Len()))
	})
	if err != nil || access == kernel.Write {
		return err
	}
	return t.assertionErr()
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
