package collective_test

import (
	"math"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/collective"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// allReduce gives each rank one of the values, and returns what the first gets.
func allReduce[T kernel.Element](t *testing.T, ranks []rank, how collective.Reduction, values ...T) T {
	t.Helper()
	results := lo.Map(ranks, func(r rank, i int) (y *platform.Tensor) {
		require.NoError(t, r.Do(func(s *platform.Scope) {
			y = s.Keep(r.comm.AllReduce(s, platform.Const(s, values[i:i+1]), how))
		}))
		return y
	})
	return lo.Must(platform.Item[T](t.Context(), ranks[0].Stream, results[0]))
}

func TestReductionsKeepEveryBit(t *testing.T) {
	ranks := newRanks(t, sim.New(sim.Config{}), 2, 0)
	assert.Equal(t, uint64(1<<63+1), allReduce[uint64](t, ranks, collective.Max, 5, 1<<63+1))
	assert.Equal(t, uint64(math.MaxUint64), allReduce[uint64](t, ranks, collective.Sum, 1<<63, 1<<63-1))
	assert.Equal(t, uint32(5), allReduce[uint32](t, ranks, collective.Min, math.MaxUint32, 5))
	assert.Equal(t, int8(-128), allReduce[int8](t, ranks, collective.Min, 127, -128))
	assert.Equal(t, math.Nextafter(1, 2), allReduce(t, ranks, collective.Sum, 1, 0x1p-52))
	assert.Equal(t, kernel.Bool8(1), allReduce[kernel.Bool8](t, ranks, collective.Max, 0, 1))
	assert.Equal(t, kernel.Bool8(0), allReduce[kernel.Bool8](t, ranks, collective.Min, 1, 0))
}
