package platform

import (
	"cmp"
	"context"
	"encoding/binary"
	"iter"
	"sync/atomic"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// ReadPinned copies a pinned tensor's elements to dst, at once. It does not wait
// for the device: wait for an [Event] behind the work that writes t.
func ReadPinned[T kernel.Element](t *Tensor, dst []T) error {
	if err := t.checkPinned(kernel.DTypeOf[T](), len(dst)); err != nil {
		return err
	}
	return cmp.Or(t.readHost(kernel.Bytes(dst)), t.assertionErr())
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
	return t.writeHost(kernel.Bytes(src))
}

func (t *Tensor) checkPinned(dtype DType, n int) error {
	if rec := t.recording(); rec != nil {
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

// checkElements reports whether a Go slice has just as many elements as t, of its type.
func (t *Tensor) checkElements(dtype DType, n int) error {
	if dtype != t.DType() || n != t.Len() {
		return invalid("the slice has %d of %v, but the tensor is %v", n, dtype, t.Layout())
	}
	return nil
}

func (t *Tensor) readHost(packed []byte) error { return t.accessHost(kernel.Read, packed) }

func (t *Tensor) writeHost(packed []byte) error { return t.accessHost(kernel.Write, packed) }

// accessHost copies between a pinned tensor and its elements packed in Go memory,
// keeping the tensor mapped and allocated meanwhile.
func (t *Tensor) accessHost(access kernel.Access, packed []byte) error {
	held, err := t.share()
	if err != nil {
		return err
	}
	defer held.release()
	storage := held.operand.Ref.Storage()
	checker := t.device.caps.Checker
	return t.device.order.Call(func() error {
		if len(packed) == 4 && t.Len() == 1 {
			signal((*atomic.Uint32)(unsafe.Pointer(&storage.Host[t.operand.Offset])), access, packed)
			return nil
		}
		for offset, size := range t.runs() {
			if checker != nil {
				if err := checker.HostAccess(driver.Range{Addr: storage.Addr + driver.Addr(offset), Size: size, Access: access}, kernel.Here()); err != nil {
					return err
				}
			}
			if run := storage.Host[offset:][:size]; access.Writes() {
				copy(run, packed)
			} else {
				copy(packed, run)
			}
			packed = packed[size:]
		}
		return nil
	})
}

func signal(word *atomic.Uint32, access kernel.Access, packed []byte) {
	if access.Writes() {
		word.Store(binary.NativeEndian.Uint32(packed))
	} else {
		binary.NativeEndian.PutUint32(packed, word.Load())
	}
}

// runs yields the offset in storage and the size of each of t's runs of adjacent
// bytes, in row-major order.
func (t *Tensor) runs() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		l := t.Layout()
		run := l.RunLength()
		size := l.DType().Size()
		for i := 0; i < l.Len(); i += run {
			if !yield(t.operand.Offset+l.Offset(i)*size, run*size) {
				return
			}
		}
	}
}

// stage returns a pinned tensor, with no owner yet, that holds data.
func (s *Stream) stage(ctx context.Context, layout kernel.Layout, data []byte) (*Tensor, error) {
	t, err := s.newTensor(ctx, driver.PinnedSpace, layout)
	if err != nil {
		return nil, err
	}
	if err := t.writeHost(data); err != nil {
		t.release()
		return nil, err
	}
	return t, nil
}
