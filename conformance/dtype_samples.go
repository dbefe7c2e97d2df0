package conformance

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// allSamples has the extreme values of each element type, and others that a wrong conversion would change.
func allSamples() []samples {
	inf, nan := math.Inf(1), math.NaN()
	minusZero := math.Copysign(0, -1)
	return []samples{
		samplesOf(float32(nan), float32(-inf), float32(minusZero), math.MaxFloat32, 0x1p-149, -128.5, 0x1p63, 255.9),
		samplesOf[kernel.F16](0x7e00, 0xfc00, 0x8000, 0x7bff, 0x0001, 0xbe00),
		samplesOf[kernel.BF16](0x7fc0, 0xff80, 0x8000, 0x7f7f, 0x0080, 0xbfc0),
		samplesOf[int32](math.MinInt32, math.MaxInt32, -1, 0, 1<<24+1, 256),
		// The last would round twice on its way to float32 through float64.
		samplesOf[int64](math.MinInt64, math.MaxInt64, -1, 0, 1<<32, 1<<60+1<<36+1),
		samplesOf[uint8](math.MaxUint8, 0, 1, 128),
		samplesOf[kernel.Bool8](1, 0, 0, 1, 1),
		samplesOf[int8](math.MinInt8, math.MaxInt8, -1, 0),
		samplesOf[int16](math.MinInt16, math.MaxInt16, -1, 0, 256),
		samplesOf[uint16](math.MaxUint16, 0, 1<<15, 256),
		samplesOf[uint32](math.MaxUint32, 0, 1<<31, 1<<24+1),
		samplesOf[uint64](math.MaxUint64, 0, 1<<63, 1<<53+1, 1<<63+1<<39+1),
		samplesOf(nan, inf, minusZero, -math.MaxFloat64, 0x1p-1074, 1+0x1p-52, 0x1p64-0x1p11, -2147483647.5),
		samplesOf[kernel.F8E4M3](0x7f, 0x7e, 0xfe, 0x80, 0x01, 0x78, 0x3c),
		samplesOf[kernel.F8E5M2](0x7f, 0x7c, 0xfb, 0x80, 0x01, 0x3e),
	}
}

// samples holds some values of one element type. It hides their Go type, so that a case can loop over all types.
type samples struct {
	dtype  platform.DType
	values []sample
	// upload and download move a tensor's elements as bytes.
	upload   func(t *caseEnv, x *tensor, data []byte)
	download func(t *caseEnv, x *tensor) []byte
}

// A sample is one element.
type sample struct {
	scalar any // as it is passed to a launch
	bytes  []byte
	// float is the nearest float64. integer is the exact value, or nil if the type is a float.
	float   float64
	integer *big.Int
}

func samplesOf[T kernel.Element](values ...T) samples {
	all := samples{dtype: kernel.DTypeOf[T]()}
	for _, v := range values {
		s := sample{scalar: v, bytes: kernel.Bytes([]T{v}), float: float64(v)}
		switch v := s.scalar.(type) {
		case float32, float64:
		case interface{ Float32() float32 }:
			s.float = float64(v.Float32())
		default:
			s.integer, _ = new(big.Int).SetString(fmt.Sprint(v), 10)
		}
		all.values = append(all.values, s)
	}
	all.upload = func(t *caseEnv, x *tensor, data []byte) {
		elements := make([]T, x.Len())
		copy(kernel.Bytes(elements), data)
		t.noError(platform.Upload(t.ctx, t.stream, x, elements))
	}
	all.download = func(t *caseEnv, x *tensor) []byte { return kernel.Bytes(read[T](t, t.stream, x)) }
	return all
}

// pick returns the bytes of n elements, of which the i-th is sample index(i). Indices wrap around.
func (s samples) pick(n int, index func(i int) int) []byte {
	var data []byte
	for i := range n {
		data = append(data, s.values[index(i)%len(s.values)].bytes...)
	}
	return data
}

// from returns the bytes of n successive samples, starting at first.
func (s samples) from(first, n int) []byte { return s.pick(n, func(i int) int { return first + i }) }

// tensor returns a tensor of the given shape, which holds successive samples, starting at first.
func (s samples) tensor(t *caseEnv, first int, shape ...int) *tensor {
	x := t.ownOne(t.stream.Empty(t.ctx, s.dtype, shape...))
	s.upload(t, x, s.from(first, x.Len()))
	return x
}

// fitsFloat64 reports whether a float64 gives just this element, so that it can be a fill.
func (s sample) fitsFloat64() bool {
	if s.integer == nil {
		return !math.IsNaN(s.float)
	}
	_, accuracy := s.integer.Float64()
	return accuracy == big.Exact
}

// castTo returns the bytes that ops.Cast must make of the sample. It shares no conversion with ops, other than
// the rounding of a float32 to 16 bits.
func (s sample) castTo(to platform.DType) []byte {
	single := float32(s.float)
	if s.integer != nil {
		single, _ = new(big.Float).SetInt(s.integer).Float32()
	}
	var bits uint64
	switch to {
	case platform.Float64:
		bits = math.Float64bits(s.float)
	case platform.Float32:
		bits = uint64(math.Float32bits(single))
	case platform.Float16:
		bits = uint64(kernel.ToF16(single))
	case platform.BFloat16:
		bits = uint64(kernel.ToBF16(single))
	case platform.Bool:
		if s.float != 0 {
			bits = 1
		}
	default:
		integer := s.integer
		if integer == nil {
			integer = clamped(s.float, to)
		}
		bits = new(big.Int).And(integer, new(big.Int).SetUint64(math.MaxUint64)).Uint64()
	}
	return binary.LittleEndian.AppendUint64(nil, bits)[:to.Size()]
}

// clamped rounds v toward zero, into the range of an integer type. NaN gives 0.
func clamped(v float64, to platform.DType) *big.Int {
	if math.IsNaN(v) {
		return new(big.Int)
	}
	least, limit := 0.0, math.Ldexp(1, 8*to.Size())
	if to.IsSigned() {
		least, limit = -limit/2, limit/2
	}
	integer, _ := big.NewFloat(min(max(v, least), limit)).Int(nil)
	if v >= limit {
		integer.Sub(integer, big.NewInt(1))
	}
	return integer
}
