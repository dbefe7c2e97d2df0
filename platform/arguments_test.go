package platform_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

func TestWrongArgumentsAreNamed(t *testing.T) {
	type job struct {
		X     *platform.Tensor
		_     int
		Sizes []int
	}
	r := newSim(t)
	x := r.Vector(1, 2, 3, 4)
	k := &kernel.Kernel{Name: "k", Body: func(*kernel.Call) {}, Params: []kernel.Param{
		kernel.Struct("job", kernel.In("x", kernel.Float32), kernel.Array(2, kernel.Scalar("sizes", kernel.Uint8))),
		kernel.In("parts", kernel.Float32).AsTable(),
	}}
	launch := func(args ...any) error {
		return r.Do(func(s *platform.Scope) { s.Launch(k, platform.Cover(1), args...) })
	}
	strided := r.View(x, platform.Every(0, 2))
	good := job{X: x, Sizes: []int{1, 2}}
	require.NoError(t, launch(good, []*platform.Tensor{x}))
	require.NoError(t, launch(&good, nil))

	for want, args := range map[string][]any{
		"argument job.x: invalid argument: the tensor is nil": {job{Sizes: good.Sizes}, nil},
		"argument job.sizes[1]: ":                             {job{X: x, Sizes: []int{1, 256}}, nil},
		"sizes: invalid argument: it must have 2 fields":      {job{X: x}, nil},
		"not a tensor":           {x, nil},
		"must be a struct":       {(*job)(nil), nil},
		"the field x of":         {struct{ x, sizes int }{}, nil},
		"it must be a []*Tensor": {good, x},
		"(parts): entry 1: invalid argument: the tensor is nil": {good, []*platform.Tensor{x, nil}},
		"entry 0: invalid argument: it must be contiguous":      {good, []*platform.Tensor{strided}},
	} {
		err := launch(args...)
		require.ErrorIs(t, err, platform.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestBitCastNeedsAnAlignedAddress(t *testing.T) {
	x := newSim(t).Vector(1, 2, 3, 4)
	_, err := x.View(platform.Slice(0, 1, 3), platform.BitCast(platform.Int64))
	assert.ErrorContains(t, err, "not a multiple of 8")
	_, err = x.View(platform.BitCast(platform.Uint8), platform.Slice(0, 1, 5), platform.BitCast(platform.Float32))
	assert.ErrorContains(t, err, "not a multiple of 4")
}
