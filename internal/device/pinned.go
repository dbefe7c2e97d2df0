package device

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// ReadHost copies a pinned operand's elements to packed, at once.
func (d *Device) ReadHost(o *Operand, packed []byte) error {
	return d.accessHost(o, kernel.Read, packed)
}

// WriteHost copies packed to a pinned operand's elements, at once.
func (d *Device) WriteHost(o *Operand, packed []byte) error {
	return d.accessHost(o, kernel.Write, packed)
}

// accessHost keeps the memory allocated and mapped while it copies.
func (d *Device) accessHost(o *Operand, access kernel.Access, packed []byte) error {
	held, err := o.Ref.Clone()
	if err != nil {
		return err
	}
	defer held.Free()
	storage := held.Storage()
	return d.Order.Call(func() error {
		if len(packed) == 4 && o.Layout.Len() == 1 {
			accessWord((*atomic.Uint32)(unsafe.Pointer(&storage.Host[o.Offset])), access, packed)
			return nil
		}
		for offset, size := range o.runs() {
			if err := d.checkHostAccess(storage.Addr+driver.Addr(offset), size, access); err != nil {
				return err
			}
			run := storage.Host[offset:][:size]
			if access.Writes() {
				copy(run, packed)
			} else {
				copy(packed, run)
			}
			packed = packed[size:]
		}
		return nil
	})
}

// LendHost calls f with the bytes of a contiguous pinned operand, which stay allocated and mapped until f returns. An
// error from f is returned as it is.
func (d *Device) LendHost(o *Operand, access kernel.Access, f func(memory []byte) error) error {
	held, err := o.Ref.Clone()
	if err != nil {
		return err
	}
	defer held.Free()
	var memory []byte
	if o.Layout.Len() > 0 {
		memory = held.Storage().Host[o.Offset:][:o.packedBytes()]
	}

	// f's error is kept from Call, which gives the device up if an error says that it is lost.
	var errOfF error
	err = d.Order.Call(func() error {
		if err := d.checkHostAccess(o.Addr(), len(memory), access); err != nil {
			return err
		}
		errOfF = f(memory)
		// This finds conflicting work that was enqueued while f ran.
		return d.checkHostAccess(o.Addr(), len(memory), access)
	})
	if errOfF != nil {
		return errOfF
	}
	return err
}

// checkHostAccess asks a driver that can tell whether the host's access would race with the device's work.
func (d *Device) checkHostAccess(addr driver.Addr, size int, access kernel.Access) error {
	if d.Caps.Checker == nil || size == 0 {
		return nil
	}
	return d.Caps.Checker.HostAccess(driver.Range{Addr: addr, Size: size, Access: access}, kernel.Here())
}

// accessWord is atomic, so that the word can be a signal between the host and a running kernel.
func accessWord(word *atomic.Uint32, access kernel.Access, packed []byte) {
	if access.Writes() {
		word.Store(binary.NativeEndian.Uint32(packed))
	} else {
		binary.NativeEndian.PutUint32(packed, word.Load())
	}
}

// Stage returns a new pinned operand that holds data. The caller frees its Ref.
func (s *Stream) Stage(ctx context.Context, layout kernel.Layout, data []byte) (Operand, error) {
	staged, err := s.NewOperand(ctx, driver.PinnedSpace, layout)
	if err != nil {
		return Operand{}, err
	}
	if err := s.Device.WriteHost(&staged, data); err != nil {
		staged.Ref.Free()
		return Operand{}, err
	}
	return staged, nil
}

// awaitHostAccess waits until the host may make that access to pinned memory.
func (s *Stream) awaitHostAccess(ctx context.Context, access order.Access) error {
	fence, err := s.Order.Submit(ctx, order.Job{RecordEvent: true}, nil, access)
	if err != nil {
		return err
	}
	return fence.Wait(ctx)
}
