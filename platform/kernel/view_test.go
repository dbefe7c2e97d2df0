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
