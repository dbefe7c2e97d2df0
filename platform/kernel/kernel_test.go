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

func Example() {
	double := &kernel.Kernel{
		Name:   "twice",
		Params: []kernel.Param{kernel.InOut("x", kernel.Float32), kernel.Scalar("n", kernel.Int32)},
		Code: []kernel.Code{{Format: kernel.Source, Data: []byte(`
			extern "C" __global__ void twice(float* x, int n) {
				int i = blockIdx.x * blockDim.x + threadIdx.x;
				if (i < n) x[i] *= 2;
			}`)}},
		Body: func(c *kernel.Call) {
			x := kernel.Tensor[float32](c, 0)
			for i := range c.Int(1) {
				x[i] *= 2
			}
		},
	}
	fmt.Println(double.Validate())
	// Output: <nil>
}

func offsets(l kernel.Layout) []int { return lo.Times(l.Len(), l.Offset) }

func TestViews(t *testing.T) {
	base := lo.Must(kernel.NewLayout(kernel.Float16, 2, 3))

	columns, skip := lo.Must2(base.Slice(-1, 1, 3))
	assert.Equal(t, []int{0, 1, 3, 4}, offsets(columns))
	assert.Equal(t, [3]int{2, 10, 2}, [3]int{skip, columns.Span(), columns.RunLength()})
	assert.False(t, columns.Contiguous())

	row, skip := lo.Must2(base.Index(0, 1))
	assert.True(t, row.Equal(lo.Must(kernel.NewLayout(kernel.Float16, 3))))
	assert.Equal(t, 6, skip)

	flipped := lo.Must(base.Transpose(0, 1))
	assert.Equal(t, []int{0, 3, 1, 4, 2, 5}, offsets(flipped))
	assert.Equal(t, "f16[3 2] with strides [1 3]", flipped.String())

	wide := lo.Must(row.Broadcast(2, 3))
	assert.Equal(t, []int{0, 1, 2, 0, 1, 2}, offsets(wide))
	assert.True(t, wide.Repeats() && wide.SameShape(base) && !wide.Equal(base))

	empty, skip := lo.Must2(base.Slice(0, 2, 2))
	assert.Equal(t, [3]int{}, [3]int{empty.Len(), empty.Span(), skip})
}

func TestBadLayouts(t *testing.T) {
	base := lo.Must(kernel.NewLayout(kernel.Float32, 2, 3))
	failure := func(_ kernel.Layout, err error) error { return err }
	offsetFailure := func(_ kernel.Layout, _ int, err error) error { return err }
	for i, err := range []error{
		failure(kernel.NewLayout(kernel.AnyDType, 1)),
		failure(kernel.NewLayout(kernel.Float32, -1)),
		failure(kernel.NewLayout(kernel.Float32, math.MaxInt/2, 4)),
		failure(kernel.NewLayout(kernel.Float32, math.MaxInt, 0)),
		failure(kernel.NewLayout(kernel.Uint8, make([]int, kernel.MaxRank+1)...)),
		offsetFailure(base.Slice(2, 0, 0)),
		offsetFailure(base.Slice(0, 1, 3)),
		offsetFailure(base.Index(1, math.MaxInt)),
		offsetFailure(kernel.Layout{}.Index(0, 0)),
		failure(base.Transpose(0, -3)),
		failure(base.Reshape(7)),
		failure(lo.Must(base.Transpose(0, 1)).Reshape(6)),
		failure(base.Broadcast(3)),
		failure(base.Broadcast(4, 3)),
	} {
		assert.ErrorIs(t, err, kernel.ErrInvalid, "case %d", i)
	}
}

func TestBadKernels(t *testing.T) {
	view := kernel.In("x", kernel.AnyDType).AsView()
	with := func(params ...kernel.Param) *kernel.Kernel { return &kernel.Kernel{Name: "k", Params: params} }
	require.NoError(t, with(view).Validate())
	noFunc := with(kernel.Out("y", kernel.Float32))
	noFunc.Body = func(*kernel.Call) {}
	noFunc.Elementwise = &kernel.Elementwise{}
	repeatedName := with(kernel.Out("x", kernel.Float32), view)
	repeatedName.Elementwise = &kernel.Elementwise{}
	for want, k := range map[string]*kernel.Kernel{
		"is nil":           nil,
		"and a Func":       noFunc,
		"name of its own":  repeatedName,
		"no name":          {},
		"needs a dtype":    with(kernel.Scalar("n", kernel.AnyDType)),
		"is a scalar":      with(kernel.Scalar("n", kernel.Int32).AsView()),
		"power of two":     with(kernel.Param{Name: "x", Access: kernel.Read, Align: 12}),
		"limit is 32764":   with(lo.Times(228, func(int) kernel.Param { return view })...),
		"the limit is 256": with(make([]kernel.Param, 257)...),
	} {
		assert.ErrorContains(t, k.Validate(), want)
	}
}

func TestBF16RoundsToNearestEven(t *testing.T) {
	for bits, want := range map[uint32]kernel.BF16{
		0x3f808000: 0x3f80, 0x3f818000: 0x3f82, 0x3f808001: 0x3f81, 0x7f7fffff: 0x7f80, 0x7f800001: 0x7fc0,
	} {
		assert.Equal(t, want, kernel.ToBF16(math.Float32frombits(bits)), "%#x", bits)
	}
}
