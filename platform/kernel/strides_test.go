package kernel_test

import (
	"math"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform/kernel"
)

// An element that two indices reach must show in Repeats, since that is what keeps it from being written.
func TestWithStridesAdmitsNoHiddenOverlap(t *testing.T) {
	shape := []int{2, 3, 2}
	admitted := 0
	for i := range 8 * 8 * 8 {
		strides := []int{i / 64, i / 8 % 8, i % 8}
		l, err := denseLayout(shape...).WithStrides(strides...)
		if err != nil {
			require.ErrorContains(t, err, "overlap")
			continue
		}
		admitted++
		offsets := offsetsWith(shape, strides)
		require.Equal(t, offsets, lo.Times(l.Len(), l.Offset))
		require.Equal(t, len(lo.Uniq(offsets)) < l.Len(), l.Repeats(), "%v", l)
		require.Equal(t, 4*(lo.Max(offsets)+1), l.Span())
	}
	assert.Greater(t, admitted, 50)
}

func TestWithStridesIgnoresUnusedStrides(t *testing.T) {
	assert.True(t, lo.Must(denseLayout(1, 3).WithStrides(-7, 1)).Equal(denseLayout(1, 3)))
	assert.True(t, lo.Must(denseLayout(0, 3).WithStrides(1, -1)).Equal(denseLayout(0, 3)))
}

func TestWithStridesRefuses(t *testing.T) {
	for want, strides := range map[string][]int{"negative": {3, -1}, "limit": {math.MaxInt, 1}, "0 strides": nil} {
		_, err := denseLayout(2, 3).WithStrides(strides...)
		assert.ErrorIs(t, err, kernel.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}
