package codegen

import (
	"math"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise/reprise/platform/kernel"
)

func TestDirectLoopsGiveWhatTheFormsGive(t *testing.T) {
	integers := []int64{0, 1, -1, 2, 255, math.MinInt32, math.MaxInt32, math.MinInt64, math.MaxInt64}
	floats := []float64{0, math.Copysign(0, -1), 1, -3, 0.1, 1e-45, 3e38, math.Inf(1), math.Inf(-1), math.NaN()}
	for key, loop := range directLoops {
		edges := lo.Map(integers, func(v int64, _ int) uint64 { return extend(key.dtype, uint64(v)) })
		if key.dtype == kernel.Float32 {
			edges = lo.Map(floats, func(v float64, _ int) uint64 { return toFloat32(v) })
		}
		for _, pair := range lo.CrossJoin2(edges, edges) {
			x, y := []uint64{pair.A}, []uint64{pair.B}
			got, want := make([]uint64, 1), make([]uint64, 1)
			loop(got, x, y)
			key.function.forms[classOf(key.dtype)].eval(want, [][]uint64{x, y})
			assert.Equal(t, extend(key.dtype, want[0]), got[0],
				"%s of %v %#x and %#x", key.function.name, key.dtype, x, y)
		}
	}
}

func TestIndexFollowsAnyBlockOfLoopsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lengths := rapid.SliceOfN(rapid.IntRange(1, 7), 0, 5).Draw(t, "lengths")
		s := &sweep{loops: rapid.Permutation(lo.Range(len(lengths))).Draw(t, "loops"), lengths: lengths}
		x := Index{offset: rapid.IntRange(-9, 9).Draw(t, "offset")}
		points := 1
		for l, length := range lengths {
			x.strides[l] = rapid.IntRange(-50, 50).Draw(t, "stride")
			points *= length
		}
		first := rapid.IntRange(0, points-1).Draw(t, "first")
		got := make([]int, rapid.IntRange(1, min(blockLength, points-first)).Draw(t, "length"))

		var b pointBlock
		b.moveTo(s, first, len(got))
		writeIndex(&b, &x, got)

		for i := range got {
			want := x.offset
			rest := first + i
			for place := len(lengths) - 1; place >= 0; place-- {
				want += rest % lengths[place] * x.strides[s.loops[place]]
				rest /= lengths[place]
			}
			require.Equal(t, want, got[i], "point %d", first+i)
		}
	})
}
