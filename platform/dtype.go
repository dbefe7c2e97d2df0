package platform

import (
	"math"

	"github.com/reprise/reprise/platform/kernel"
)

// DType is the type of a tensor's elements.
type DType = kernel.DType

// The element types.
const (
	Float32  = kernel.Float32
	Float16  = kernel.Float16
	BFloat16 = kernel.BFloat16
	Int32    = kernel.Int32
	Int64    = kernel.Int64
	Uint8    = kernel.Uint8
)

func scalarBits(want DType, arg any) (uint64, error) {
	var got DType
	var bits uint64
	switch v := arg.(type) {
	case float32:
		got, bits = Float32, uint64(math.Float32bits(v))
	case kernel.F16:
		got, bits = Float16, uint64(v)
	case kernel.BF16:
		got, bits = BFloat16, uint64(v)
	case int32:
		got, bits = Int32, uint64(v)
	case int64:
		got, bits = Int64, uint64(v)
	case uint8:
		got, bits = Uint8, uint64(v)
	case int:
		if want == Int64 || want == Int32 && v == int(int32(v)) || want == Uint8 && v == int(uint8(v)) {
			got, bits = want, uint64(v)
		}
	}
	if got != want {
		return 0, invalid("it must be a scalar %v, not %T(%v)", want, arg, arg)
	}
	return bits, nil
}
