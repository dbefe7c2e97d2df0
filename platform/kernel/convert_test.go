package kernel_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform/kernel"
)

func ExampleFromBools() {
	elements := kernel.FromBools([]bool{true, false})
	fmt.Printf("%d\n", elements)
	fmt.Println(kernel.ToBools([]kernel.Bool8{0, 1, 255}))
	// Output:
	// [1 0]
	// [false true true]
}

func TestBitsTakesOnlyWhatFits(t *testing.T) {
	for _, c := range []struct {
		dtype   kernel.DType
		fits    map[float64]uint64
		refused []float64
	}{
		{kernel.Bool, map[float64]uint64{0: 0, 1: 1}, []float64{2, -1, 0.5, math.NaN()}},
		{kernel.Int8, map[float64]uint64{-128: 0x80, 127: 0x7f}, []float64{128, -129, 0.5}},
		{kernel.Uint16, map[float64]uint64{65535: 0xffff}, []float64{65536, -1}},
		{kernel.Int32, map[float64]uint64{1<<24 + 1: 1<<24 + 1}, []float64{1 << 31, math.NaN()}},
		{kernel.Int64, map[float64]uint64{-0x1p63: 1 << 63}, []float64{0x1p63, -0x1p64, math.Inf(-1)}},
		{kernel.Uint64, map[float64]uint64{0x1p64 - 0x1p11: 1<<64 - 1<<11}, []float64{0x1p64, -1, math.Inf(1)}},
		{kernel.Float64, map[float64]uint64{0.1: 0x3fb999999999999a}, nil},
		{kernel.Float16, map[float64]uint64{1e9: 0x7c00}, nil},
		{kernel.Float8E4M3, map[float64]uint64{448: 0x7e, math.NaN(): 0x7f}, []float64{500, math.Inf(-1)}},
	} {
		for value, want := range c.fits {
			bits, err := c.dtype.Bits(value)
			require.NoError(t, err)
			assert.Equal(t, want, bits, "%v as %v", value, c.dtype)
		}
		for _, value := range c.refused {
			_, err := c.dtype.Bits(value)
			assert.ErrorIs(t, err, kernel.ErrInvalid, "%v as %v", value, c.dtype)
		}
	}
}

func TestScalarsAreNeverConverted(t *testing.T) {
	for _, c := range []struct {
		dtype   kernel.DType
		fits    map[any]string
		refused []any
	}{
		{kernel.Bool, map[any]string{true: "true", false: "false", kernel.Bool8(9): "true"}, []any{1, uint8(1)}},
		{kernel.Uint8, map[any]string{255: "255"}, []any{256, -1, true, kernel.Bool8(1), kernel.F8E4M3(1), nil}},
		{kernel.Int8, map[any]string{-128: "-128", int8(127): "127"}, []any{128, -129, uint8(1)}},
		{kernel.Uint16, map[any]string{65535: "65535"}, []any{65536, kernel.F16(1)}},
		{kernel.Uint64, map[any]string{uint64(math.MaxUint64): "18446744073709551615"}, []any{-1, int64(1)}},
		{kernel.Int64, map[any]string{math.MinInt64: "-9223372036854775808"}, []any{uint64(1), 1.0}},
		{kernel.Float32, map[any]string{float32(0.1): "0.1"}, []any{0.1, 1}},
		{kernel.Float64, map[any]string{1 + 0x1p-52: "1.0000000000000002"}, []any{float32(1), 1}},
	} {
		for value, want := range c.fits {
			bits, err := c.dtype.ScalarBits(value)
			require.NoError(t, err)
			arg := kernel.ScalarArg(c.dtype, bits)
			assert.Equal(t, want, arg.Text(0))
		}
		for _, value := range c.refused {
			_, err := c.dtype.ScalarBits(value)
			assert.ErrorIs(t, err, kernel.ErrInvalid, "%T(%[1]v) as %v", value, c.dtype)
		}
	}
}

func TestIntRefusesAHugeUint64(t *testing.T) {
	call := kernel.Call{Args: []kernel.Arg{kernel.ScalarArg(kernel.Uint64, 7), kernel.ScalarArg(kernel.Uint64, 1<<63)}}
	assert.Equal(t, 7, call.Int(0))
	assert.Panics(t, func() { call.Int(1) })
	assert.Equal(t, uint64(1<<63), call.Args[1].LoadUint(0))
	assert.Panics(t, func() { kernel.Tensor[int64](&call, 0) })
}

// An E5M2 is the upper byte of a half-precision number.
func TestE5M2AgreesWithF16(t *testing.T) {
	for bits := range 256 {
		assert.Equal(t, fmt.Sprint(kernel.F16(bits<<8).Float32()), fmt.Sprint(kernel.F8E5M2(bits).Float32()))
	}
	assert.Equal(t, kernel.F8E5M2(0xfc), kernel.ToF8E5M2(-61440))
	assert.Equal(t, kernel.F8E5M2(0x7b), kernel.ToF8E5M2(61439))
}

func TestE4M3HasNoInfinity(t *testing.T) {
	for bits, want := range map[kernel.F8E4M3]string{
		0x00: "0", 0x80: "-0", 0x01: "0.001953125", 0x08: "0.015625", 0x38: "1", 0x78: "256", 0xfe: "-448",
		0x7f: "NaN", 0xff: "NaN",
	} {
		assert.Equal(t, want, fmt.Sprint(bits.Float32()))
	}
	assert.Equal(t, kernel.F8E4M3(0x7e), kernel.ToF8E4M3(464))
	for _, v := range []float32{465, math.MaxFloat32, float32(math.Inf(1))} {
		assert.Equal(t, kernel.F8E4M3(0x7f), kernel.ToF8E4M3(v))
	}
}

func TestFloat8RoundsToNearestEven(t *testing.T) {
	for dtype, largest := range map[kernel.DType]uint64{kernel.Float8E4M3: 0x7e, kernel.Float8E5M2: 0x7b} {
		value := func(bits uint64) float32 { return new(kernel.ScalarArg(dtype, bits)).Load(0) }
		round := func(v float32) uint64 { return lo.Must(dtype.Bits(float64(v))) }
		for below := range largest {
			low, high := value(below), value(below+1)
			middle := (low + high) / 2
			require.Less(t, low, high)
			assert.Equal(t, below, round(low))
			assert.Equal(t, below+1|0x80, round(-high))
			assert.Equal(t, below, round(math.Nextafter32(middle, low)))
			assert.Equal(t, below+below%2, round(middle))
			assert.Equal(t, below+1, round(math.Nextafter32(middle, high)))
		}
	}
}

func TestAnyDTypeTakesOnlyWhatItLists(t *testing.T) {
	admit := func(p kernel.Param, dtype kernel.DType) error {
		return p.Admit(lo.Must(kernel.NewLayout(dtype, 2)), kernel.MaxAlign)
	}
	plain := kernel.In("x", kernel.AnyDType)
	assert.NoError(t, admit(plain, kernel.Int64))
	assert.ErrorContains(t, admit(plain, kernel.Float64), "list it in Param.Accepts")

	wide := plain.Accepting(kernel.Float32, kernel.Float64)
	assert.NoError(t, admit(wide, kernel.Float64))
	assert.ErrorContains(t, admit(wide, kernel.Int64), "one of {f32, f64}, not i64[2]")

	typed := kernel.Kernel{Name: "k", Params: []kernel.Param{kernel.In("x", kernel.Int8).Accepting(kernel.Bool)}}
	assert.ErrorContains(t, typed.Validate(), "must be AnyDType")
}
