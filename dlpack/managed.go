package dlpack

// #include "abi.h"
import "C"

import (
	"fmt"
	"runtime/cgo"
	"unsafe"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

func (m Managed) callDeleter() { C.reprise_dl_delete(m.Pointer, cBool(m.Versioned)) }

func cBool(b bool) C.int { return lo.Ternary[C.int](b, 1, 0) }

func (m Managed) versioned() *C.reprise_dl_versioned { return (*C.reprise_dl_versioned)(m.Pointer) }

func (m Managed) tensor() *C.reprise_dl_tensor {
	if m.Versioned {
		return &m.versioned().tensor
	}
	return &(*C.reprise_dl_legacy)(m.Pointer).tensor
}

func (m Managed) describe() (description, error) {
	if m.Versioned && m.versioned().major != C.REPRISE_DL_MAJOR {
		return description{}, fmt.Errorf("%w: its version is %d.%d; ask its producer for %d.%d",
			platform.ErrUnsupported, m.versioned().major, m.versioned().minor, C.REPRISE_DL_MAJOR, C.REPRISE_DL_MINOR)
	}
	t := m.tensor()
	switch {
	case t.rank < 0 || t.rank > kernel.MaxRank:
		return description{}, invalid("it has %d dimensions; the limit is %d", t.rank, kernel.MaxRank)
	case t.rank > 0 && t.shape == nil:
		return description{}, invalid("it has %d dimensions, and no shape", t.rank)
	}
	return description{
		data:       uint64(t.data),
		byteOffset: uint64(t.byte_offset),
		device:     Device{Type: int(t.device_type), Index: int(t.device_index)},
		dtype:      dataType{code: int(t.type_code), bits: int(t.type_bits), lanes: int(t.type_lanes)},
		shape:      readExtents(t.shape, t.rank),
		strides:    readExtents(t.strides, t.rank),
		readOnly:   m.Versioned && m.versioned().flags&C.REPRISE_DL_READ_ONLY != 0,
	}, nil
}

func readExtents(from *C.int64_t, rank C.int32_t) []int {
	if from == nil {
		return nil
	}
	return lo.Map(unsafe.Slice(from, rank), func(n C.int64_t, _ int) int { return int(n) })
}

func writeExtents(to *C.int64_t, extents []int) {
	room := unsafe.Slice(to, len(extents))
	for d, n := range extents {
		room[d] = C.int64_t(n)
	}
}

// newManaged returns a managed tensor whose deleter returns the loan. Its byte offset is 0, which is all that some
// consumers take.
func newManaged(d description, versioned bool, loan *platform.Loan) (Managed, error) {
	handle := cgo.NewHandle(loan)
	pointer := C.reprise_dl_new(cBool(versioned), C.int32_t(len(d.shape)), C.uintptr_t(handle))
	if pointer == nil {
		handle.Delete()
		return Managed{}, fmt.Errorf("the host is %w", platform.ErrOutOfMemory)
	}
	m := Managed{Pointer: pointer, Versioned: versioned}
	if versioned && d.readOnly {
		m.versioned().flags = C.REPRISE_DL_READ_ONLY
	}
	t := m.tensor()
	t.data = C.uintptr_t(d.data)
	t.device_type = C.int32_t(d.device.Type)
	t.device_index = C.int32_t(d.device.Index)
	t.type_code = C.uint8_t(d.dtype.code)
	t.type_bits = C.uint8_t(d.dtype.bits)
	t.type_lanes = C.uint16_t(d.dtype.lanes)
	writeExtents(t.shape, d.shape)
	writeExtents(t.strides, d.strides)
	return m, nil
}

//export repriseDLPackReturn
func repriseDLPackReturn(context C.uintptr_t) {
	handle := cgo.Handle(context)
	loan := handle.Value().(*platform.Loan)
	handle.Delete()
	giveBack(loan)
}
