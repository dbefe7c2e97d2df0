package platform

import (
	"fmt"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// DType is the type of a tensor's elements.
type DType = kernel.DType

// The element types.
const (
	Float32    = kernel.Float32
	Float16    = kernel.Float16
	BFloat16   = kernel.BFloat16
	Int32      = kernel.Int32
	Int64      = kernel.Int64
	Uint8      = kernel.Uint8
	Bool       = kernel.Bool
	Int8       = kernel.Int8
	Int16      = kernel.Int16
	Uint16     = kernel.Uint16
	Uint32     = kernel.Uint32
	Uint64     = kernel.Uint64
	Float64    = kernel.Float64
	Float8E4M3 = kernel.Float8E4M3
	Float8E5M2 = kernel.Float8E5M2
)

// newLayout returns the layout of a new tensor on the stream's device. Every tensor starts here, so
// a driver never sees a tensor of a type that it has not declared.
func (s *Stream) newLayout(dtype DType, shape []int) (kernel.Layout, error) {
	layout, err := s.layouts.get(dtype, shape)
	if err != nil {
		return layout, err
	}
	return layout, s.device.checkDType(dtype)
}

// scalarBits returns the bits of a launch's argument for a scalar of the given type.
func (s *Stream) scalarBits(dtype DType, arg any) (uint64, error) {
	if err := s.device.checkDType(dtype); err != nil {
		return 0, err
	}
	return dtype.ScalarBits(arg)
}

// checkDType needs the device to be open.
func (d *Device) checkDType(dtype DType) error {
	if kernel.BasicDTypes.Has(dtype) || d.core.Load().Caps.DTypes.Has(dtype) {
		return nil
	}
	return fmt.Errorf("%w: the driver of %v does not declare the element type %v", ErrUnsupported, d, dtype)
}

// summable holds the types that the vendors' libraries of collectives can compute with.
var summable = kernel.BasicDTypes | kernel.NewDTypeSet(Int8, Uint32, Uint64, Float64)

// canReduce reports whether an all-reduce can combine elements of the type in that way.
func canReduce(dtype DType, how driver.Reduction) bool {
	return summable.Has(dtype) || dtype == Bool && how != driver.Sum
}
