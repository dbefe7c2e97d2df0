package kernel_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform/kernel"
)

func taking(params ...kernel.Param) *kernel.Kernel { return &kernel.Kernel{Name: "k", Params: params} }

func TestFlattenedKernelKeepsItsCodesLayout(t *testing.T) {
	x := kernel.In("x", kernel.Float32)
	k := taking(
		kernel.Scalar("first", kernel.Uint8),
		kernel.Struct("job",
			kernel.Scalar("tag", kernel.Int16), kernel.Array(2, x.AsOptional()), kernel.Vector("z", kernel.Float64, 2),
			kernel.Scalar("last", kernel.Bool)),
		kernel.In("scale", kernel.Float32).AsSymbol(),
		kernel.Out("parts", kernel.Float32).AsTable(),
	)
	k.Asserts = true
	require.NoError(t, k.Validate())
	flat := k.Flatten([]int{0, 1, 2})
	require.NoError(t, flat.Validate())
	assert.False(t, k.IsFlat())
	assert.True(t, flat.IsFlat())

	assert.Equal(t, []string{
		"first", "job.tag", "job.x[0]", "job.x[1]", "job.z[0]", "job.z[1]", "job.last", "scale",
		"parts", "parts[0]", "parts[1]", "the symbols' turn",
	}, lo.Map(flat.Params, func(p kernel.Param, _ int) string { return p.Name }))
	assert.Equal(t, []int{0, 16, 24, 32, 48, 56, 64, -1, 80, -1, -1, -1}, flat.ArgOffsets())
	for _, k := range []*kernel.Kernel{k, flat} {
		assert.Equal(t, []int{1, 64, 8, 8}, k.Signature())
		assert.Equal(t, []int{0, 16, 80, 88}, k.SignatureOffsets())
		assert.Equal(t, 96, k.ParamBytes())
	}
}

func TestWrongDeclarationsAreRefused(t *testing.T) {
	x, n := kernel.In("x", kernel.Float32), kernel.Scalar("n", kernel.Int32)
	oddlyAligned := kernel.Struct("job", n)
	oddlyAligned.Align = 12
	clustered := taking()
	clustered.Cluster = kernel.Dim3{X: 4, Y: 8}
	for want, k := range map[string]*kernel.Kernel{
		"struct job has no fields":       taking(kernel.Struct("job")),
		"array x has -1 elements":        taking(kernel.Array(-1, x)),
		"array x has 1000000 elements":   taking(kernel.Array(1e6, x)),
		"cannot be a field of job":       taking(kernel.Struct("job", x.AsIndirect())),
		"only its Align can be set":      taking(kernel.Struct("job", x).AsOptional()),
		"alignment 12":                   taking(oddlyAligned),
		"n is a scalar":                  taking(n.AsTable()),
		"takes only contiguous tensors":  taking(x.AsView().AsSymbol()),
		"only a pointer can be optional": taking(x.AsView().AsOptional()),
		"needs a dtype":                  taking(kernel.Vector("v", kernel.AnyDType, 2)),
		"they can have 1 to 16":          clustered,
	} {
		err := k.Validate()
		require.ErrorIs(t, err, kernel.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestScalarsOfTheApplicationsOwnTypes(t *testing.T) {
	type mode int32
	type count int
	assert.Equal(t, ^uint64(1), lo.Must(kernel.Int32.ScalarBits(mode(-2))))
	assert.EqualValues(t, 7, lo.Must(kernel.Uint8.ScalarBits(count(7))))
	assert.EqualValues(t, 9, lo.Must(kernel.Uint64.ScalarBits(uintptr(9))))
	for dtype, value := range map[kernel.DType]any{
		kernel.Int64: mode(1), kernel.Uint8: count(256), kernel.Uint16: kernel.ToF16(1), kernel.Float16: uint16(1),
		kernel.Int32: nil,
	} {
		_, err := dtype.ScalarBits(value)
		assert.ErrorIs(t, err, kernel.ErrInvalid, dtype)
	}
}

func TestBitCast(t *testing.T) {
	matrix := lo.Must(kernel.NewLayout(kernel.Float32, 3, 6))
	columns, _, err := matrix.Slice(1, 0, 4)
	require.NoError(t, err)
	transposed := lo.Must(matrix.Transpose(0, 1))
	assert.Equal(t, "u8[3 24]", lo.Must(matrix.BitCast(kernel.Uint8)).String())
	assert.Equal(t, "i64[3 2] with strides [3 1]", lo.Must(columns.BitCast(kernel.Int64)).String())
	assert.Equal(t, "i32[6 3] with strides [1 6]", lo.Must(transposed.BitCast(kernel.Int32)).String())

	odd := lo.Must(kernel.NewLayout(kernel.Float32, 2, 3))
	oddRows, _, err := odd.Slice(1, 0, 2)
	require.NoError(t, err)
	for want, l := range map[string]kernel.Layout{
		"not contiguous": transposed, "last dimension is not a multiple": odd, "a stride": oddRows,
		"the scalar": lo.Must(kernel.NewLayout(kernel.Float32)),
	} {
		_, err := l.BitCast(kernel.Int64)
		assert.ErrorContains(t, err, want)
	}
}
