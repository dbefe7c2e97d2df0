// Package dlpack exchanges tensors with PyTorch, CuPy, JAX and other libraries, through DLPack and with no copy.
//
// It works on DLPack's C structs, and needs no Python. Without cgo, [Import] and [Export] return
// [platform.ErrUnsupported].
package dlpack

import (
	"fmt"
	"unsafe"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// Managed points to one of DLPack's managed tensors, in C's memory. Its owner must have its deleter called exactly
// once: by passing it to a consumer, such as [Import], or with [Managed.Delete].
type Managed struct {
	Pointer unsafe.Pointer
	// Versioned means a DLManagedTensorVersioned, whose Python capsule is named "dltensor_versioned". Otherwise it is a
	// DLManagedTensor, named "dltensor".
	Versioned bool
}

// Delete calls the tensor's deleter, on this thread.
func (m Managed) Delete() {
	if m.Pointer != nil {
		m.callDeleter()
	}
}

// A description is a managed tensor's fields, in Go's memory.
type description struct {
	data, byteOffset uint64
	device           Device
	dtype            dataType
	shape, strides   []int
	readOnly         bool
}

// A Device is a DLDevice: what Python's __dlpack_device__ returns.
type Device struct{ Type, Index int }

// The types of device.
const (
	deviceCPU         = 1
	deviceCUDA        = 2
	deviceCUDAHost    = 3
	deviceROCm        = 10
	deviceROCmHost    = 11
	deviceExtension   = 12
	deviceCUDAManaged = 13
)

// DeviceOf returns DLPack's name for a device. A backend that DLPack does not know, such as sim, is kDLExtDev.
func DeviceOf(d *platform.Device) Device {
	if d == nil {
		return Device{}
	}
	switch d.Platform().Name() {
	case "cpu":
		return Device{deviceCPU, d.Index()}
	case "cuda":
		return Device{deviceCUDA, d.Index()}
	case "rocm":
		return Device{deviceROCm, d.Index()}
	default:
		return Device{deviceExtension, d.Index()}
	}
}

// A dataType is a DLDataType.
type dataType struct{ code, bits, lanes int }

// The codes of element types.
const (
	codeInt    = 0
	codeUint   = 1
	codeFloat  = 2
	codeBFloat = 4
	codeBool   = 6
	codeE4M3FN = 10
	codeE5M2   = 12
)

var typeCodes = map[kernel.DType]int{
	kernel.Int8: codeInt, kernel.Int16: codeInt, kernel.Int32: codeInt, kernel.Int64: codeInt,
	kernel.Uint8: codeUint, kernel.Uint16: codeUint, kernel.Uint32: codeUint, kernel.Uint64: codeUint,
	kernel.Float16: codeFloat, kernel.Float32: codeFloat, kernel.Float64: codeFloat, kernel.BFloat16: codeBFloat,
	kernel.Bool: codeBool, kernel.Float8E4M3: codeE4M3FN, kernel.Float8E5M2: codeE5M2,
}

func dataTypeOf(dtype kernel.DType) (dataType, error) {
	code, known := typeCodes[dtype]
	if !known {
		return dataType{}, fmt.Errorf("%w: DLPack has no element type %v", platform.ErrUnsupported, dtype)
	}
	return dataType{code: code, bits: 8 * dtype.Size(), lanes: 1}, nil
}

func (t dataType) dtype() (kernel.DType, error) {
	for dtype, code := range typeCodes {
		if t == (dataType{code: code, bits: 8 * dtype.Size(), lanes: 1}) {
			return dtype, nil
		}
	}
	return 0, fmt.Errorf("%w: Reprise has no element type with DLPack's code %d, %d bits and %d lanes",
		platform.ErrUnsupported, t.code, t.bits, t.lanes)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", platform.ErrInvalid, fmt.Sprintf(format, args...))
}
