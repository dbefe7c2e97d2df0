package kernel_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform/kernel"
)

func TestIndexErrorNamesTheIndex(t *testing.T) {
	matrix := lo.Must(kernel.NewLayout(kernel.Float32, 2, 3))
	for _, i := range []int{-1, 3, math.MaxInt} {
		_, _, err := matrix.Index(1, i)
		require.ErrorIs(t, err, kernel.ErrInvalid)
		assert.ErrorContains(t, err, fmt.Sprintf("index %d is outside dimension 1 of f32[2 3]", i))
	}
	_, _, err := matrix.Index(2, 0)
	assert.ErrorContains(t, err, "has no dimension 2")
}

func denseLayout(shape ...int) kernel.Layout {
	return lo.Must(kernel.NewLayout(kernel.Float32, shape...))
}

// offsetsOf lists where a layout's elements lie, in row-major order.
func offsetsOf(l kernel.Layout) []int { return offsetsWith(l.Shape(), l.Strides()) }

func offsetsWith(shape, strides []int) []int {
	offsets := []int{0}
	for d, n := range shape {
		offsets = lo.FlatMap(offsets, func(start, _ int) []int {
			return lo.Times(n, func(i int) int { return start + i*strides[d] })
		})
	}
	return offsets
}

func TestPermute(t *testing.T) {
	cube := denseLayout(2, 3, 4)
	for _, order := range [][]int{{2, 0, 1}, {-1, -3, 1}} {
		permuted, err := cube.Permute(order...)
		require.NoError(t, err)
		assert.Equal(t, []int{4, 2, 3}, permuted.Shape())
		assert.Equal(t, []int{1, 12, 4}, permuted.Strides())
		assert.False(t, permuted.Contiguous())
	}
	assert.True(t, lo.Must(denseLayout().Permute()).Equal(denseLayout()))

	for _, order := range [][]int{{}, {0, 1}, {0, 1, 1}, {0, 2, -1}, {0, 1, 3}, {0, 1, math.MinInt}, lo.Range(9)} {
		_, err := cube.Permute(order...)
		require.ErrorIs(t, err, kernel.ErrInvalid, "%v", order)
		assert.ErrorContains(t, err, "f32[2 3 4]")
	}
}

// Layout.Step is what platform.Every does.
func TestStep(t *testing.T) {
	matrix := denseLayout(2, 5)
	for _, c := range []struct {
		dim, step      int
		shape, offsets []int
	}{
		{1, 1, []int{2, 5}, lo.Range(10)},
		{1, 2, []int{2, 3}, []int{0, 2, 4, 5, 7, 9}},
		{-1, 3, []int{2, 2}, []int{0, 3, 5, 8}},
		{1, 5, []int{2, 1}, []int{0, 5}},
		{0, math.MaxInt, []int{1, 5}, lo.Range(5)},
	} {
		stepped, err := matrix.Every(c.dim, c.step)
		require.NoError(t, err)
		assert.Equal(t, c.shape, stepped.Shape())
		assert.Equal(t, c.offsets, offsetsOf(stepped))
		assert.Equal(t, 4*(slices.Max(c.offsets)+1), stepped.Span())
	}
	assert.Equal(t, []int{0, 5}, lo.Must(denseLayout(0, 5).Every(0, 2)).Shape())

	for _, c := range []struct{ dim, step int }{{0, 0}, {0, -1}, {2, 1}, {-3, 1}} {
		_, err := matrix.Every(c.dim, c.step)
		assert.ErrorIs(t, err, kernel.ErrInvalid, "%+v", c)
	}
}

func TestSqueeze(t *testing.T) {
	strided := lo.Must(denseLayout(3, 1, 2, 1).Transpose(0, 2))
	for _, c := range []struct{ dims, shape []int }{
		{nil, []int{2, 3}},
		{[]int{1}, []int{2, 3, 1}},
		{[]int{-1}, []int{2, 1, 3}},
		{[]int{3, 1}, []int{2, 3}},
	} {
		squeezed, err := strided.Squeeze(c.dims...)
		require.NoError(t, err)
		assert.Equal(t, c.shape, squeezed.Shape())
		assert.Equal(t, offsetsOf(strided), offsetsOf(squeezed))
	}
	assert.Empty(t, lo.Must(denseLayout(1, 1).Squeeze()).Shape())
	assert.Equal(t, []int{0}, lo.Must(denseLayout(1, 0).Squeeze()).Shape())

	for _, dim := range []int{0, 4, -5} {
		_, err := strided.Squeeze(dim)
		assert.ErrorIs(t, err, kernel.ErrInvalid, "%d", dim)
	}
}

func TestUnsqueeze(t *testing.T) {
	strided := lo.Must(denseLayout(3, 2).Transpose(0, 1))
	for dim, shape := range map[int][]int{0: {1, 2, 3}, 1: {2, 1, 3}, 2: {2, 3, 1}, -1: {2, 3, 1}, -3: {1, 2, 3}} {
		widened, err := strided.Unsqueeze(dim)
		require.NoError(t, err)
		assert.Equal(t, shape, widened.Shape())
		assert.Equal(t, offsetsOf(strided), offsetsOf(widened))
	}

	for _, dim := range []int{3, -4, math.MinInt} {
		_, err := strided.Unsqueeze(dim)
		require.ErrorIs(t, err, kernel.ErrInvalid, "%d", dim)
	}
	_, err := denseLayout(slices.Repeat([]int{1}, kernel.MaxRank)...).Unsqueeze(0)
	assert.ErrorIs(t, err, kernel.ErrInvalid)
}

func TestReshapeInfersOneLength(t *testing.T) {
	assert.Equal(t, []int{2, 4, 3}, lo.Must(denseLayout(4, 6).Reshape(2, -1, 3)).Shape())
	assert.Equal(t, []int{1}, lo.Must(denseLayout().Reshape(-1)).Shape())
	assert.Equal(t, []int{0, 2}, lo.Must(denseLayout(0, 6).Reshape(-1, 2)).Shape())

	for _, shape := range [][]int{{-1, -1}, {5, -1}, {0, -1}, {-2, 12}, {-1, math.MaxInt}, {25}} {
		_, err := denseLayout(4, 6).Reshape(shape...)
		require.ErrorIs(t, err, kernel.ErrInvalid, "%v", shape)
	}
	_, err := denseLayout(0, 6).Reshape(0, -1)
	assert.ErrorIs(t, err, kernel.ErrInvalid, "any length would fit")
}

func TestViewsOfTheZeroLayoutFail(t *testing.T) {
	var zero kernel.Layout
	for name, view := range map[string]func() (kernel.Layout, error){
		"Permute":   func() (kernel.Layout, error) { return zero.Permute() },
		"Step":      func() (kernel.Layout, error) { return zero.Every(0, 1) },
		"Squeeze":   func() (kernel.Layout, error) { return zero.Squeeze() },
		"Unsqueeze": func() (kernel.Layout, error) { return zero.Unsqueeze(0) },
		"Reshape":   func() (kernel.Layout, error) { return zero.Reshape(-1) },
	} {
		_, err := view()
		assert.ErrorIs(t, err, kernel.ErrInvalid, name)
	}
}

// shapesOf returns every shape of a rank that has n elements.
func shapesOf(n, rank int) (shapes [][]int) {
	if rank == 1 {
		return [][]int{{n}}
	}
	for first := 1; first <= n; first++ {
		if n%first != 0 {
			continue
		}
		for _, rest := range shapesOf(n/first, rank-1) {
			shapes = append(shapes, append([]int{first}, rest...))
		}
	}
	return shapes
}

// stridedLayouts returns layouts that are sliced, stepped or broadcast along each dimension, in every order.
func stridedLayouts() []kernel.Layout {
	var changed []kernel.Layout
	for _, shape := range [][]int{{2, 3, 4}, {4, 1, 4}, {2, 2, 6}} {
		whole := denseLayout(shape...)
		changed = append(changed, whole)
		for d, n := range shape {
			sliced, _ := lo.Must2(whole.Slice(d, 0, max(n-1, 1)))
			single, _ := lo.Must2(whole.Slice(d, 0, 1))
			changed = append(changed, sliced, lo.Must(whole.Every(d, 2)), lo.Must(single.Broadcast(shape...)))
		}
		changed = append(changed, lo.Must(denseLayout(shape[2]).Broadcast(shape...)))
	}
	orders := [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}}
	return lo.CrossJoinBy2(changed, orders, func(l kernel.Layout, order []int) kernel.Layout {
		return lo.Must(l.Permute(order...))
	})
}

// canReach reports whether any strides give a shape those offsets. Only one stride can be right for a dimension: the
// offset of the element that is one step along it from the first.
func canReach(shape, offsets []int) bool {
	strides := make([]int, len(shape))
	step := 1
	for d, n := range slices.Backward(shape) {
		if n > 1 {
			strides[d] = offsets[step]
		}
		step *= n
	}
	return slices.Equal(offsetsWith(shape, strides), offsets)
}

func TestReshapeFailsOnlyIfNoStridesReachTheElements(t *testing.T) {
	for _, l := range stridedLayouts() {
		offsets := offsetsOf(l)
		for _, shape := range slices.Concat(shapesOf(l.Len(), 1), shapesOf(l.Len(), 2), shapesOf(l.Len(), 4)) {
			what := fmt.Sprintf("%v with strides %v, as %v", l.Shape(), l.Strides(), shape)
			reshaped, err := l.Reshape(shape...)
			if !canReach(shape, offsets) {
				require.ErrorIs(t, err, kernel.ErrInvalid, what)
				continue
			}
			require.NoError(t, err, what)
			require.Equal(t, shape, reshaped.Shape(), what)
			require.Equal(t, offsets, offsetsOf(reshaped), what)
			require.Equal(t, l.Span(), reshaped.Span(), what)

			inferred, err := l.Reshape(append([]int{-1}, shape[1:]...)...)
			require.NoError(t, err, what)
			require.True(t, inferred.Equal(reshaped), what)
		}
	}
}
