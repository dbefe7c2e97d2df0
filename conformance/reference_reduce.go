package conformance

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"
)

// reduced returns what f makes of each set of elements that differ only in the given dimensions. No dimensions means
// all of them.
func reduced[T, U number](a grid[T], dims []int, f func([]T) U) grid[U] {
	axes := axesOf(a, dims)
	kept := grid[T]{shape: slices.Clone(a.shape)}
	for _, d := range axes {
		kept.shape[d] = 1
	}
	sets := make([][]T, size(kept.shape))
	for index := range everyIndex(a.shape) {
		set := kept.offset(index)
		sets[set] = append(sets[set], a.at(index...))
	}
	return grid[U]{lo.DropByIndex(a.shape, axes...), lo.Map(sets, func(set []T, _ int) U { return f(set) })}
}

func axesOf[T number](a grid[T], dims []int) []int {
	if len(dims) == 0 {
		return lo.Range(len(a.shape))
	}
	return lo.Map(dims, func(d, _ int) int { return a.axis(d) })
}

func meanOf[T number](values []T) T { return lo.Sum(values) / T(len(values)) }

func productOf[T number](values []T) T {
	return lo.Reduce(values, func(product, v T, _ int) T { return product * v }, 1)
}

// firstPlaceOf returns the first index that holds a value. Here a NaN equals a NaN.
func firstPlaceOf[T number](value T, values []T) int64 {
	return int64(slices.IndexFunc(values, func(v T) bool { return cmp.Compare(v, value) == 0 }))
}

func placeOfMax[T number](values []T) int64 { return firstPlaceOf(slices.Max(values), values) }
func placeOfMin[T number](values []T) int64 { return firstPlaceOf(slices.Min(values), values) }

func runningSums[T number](lane []T) []T {
	var sum T
	return lo.Map(lane, func(v T, _ int) T {
		sum += v
		return sum
	})
}

// ranked returns the places of a lane in order of value. NaN is the largest, and equals keep their order.
func ranked[T number](lane []T, largestFirst bool) []int64 {
	places := lo.RangeFrom(int64(0), len(lane))
	isNaN := func(place int64) int64 { return oneIf[int64](math.IsNaN(float64(lane[place]))) }
	slices.SortStableFunc(places, func(i, j int64) int {
		order := cmp.Or(cmp.Compare(isNaN(i), isNaN(j)), cmp.Compare(lane[i], lane[j]))
		return lo.Ternary(largestFirst, -order, order)
	})
	return places
}

func logSoftmax(lane []float64) []float64 {
	top := slices.Max(lane)
	logTotal := math.Log(lo.SumBy(lane, func(v float64) float64 { return math.Exp(v - top) }))
	return lo.Map(lane, func(v float64, _ int) float64 { return v - top - logTotal })
}

func softmax(lane []float64) []float64 {
	return lo.Map(logSoftmax(lane), func(v float64, _ int) float64 { return math.Exp(v) })
}

// standardized cuts the values into runs of a length, and gives each a mean square of 1. If centre is set, it first
// gives each a mean of 0.
func standardized(a array, length int, centre bool, epsilon float64) array {
	var values []float64
	for run := range slices.Chunk(a.values, max(length, 1)) {
		mean := lo.Ternary(centre, meanOf(run), 0)
		variance := lo.MeanBy(run, func(v float64) float64 { return (v - mean) * (v - mean) })
		for _, v := range run {
			values = append(values, (v-mean)/math.Sqrt(variance+epsilon))
		}
	}
	return array{a.shape, values}
}

// scaledAndShifted returns a × weight + bias. Either of those may be absent.
func scaledAndShifted(a, weight, bias array) array {
	return tabulate(a.shape, func(i []int) float64 { return a.at(i...)*weight.atOr(1, i...) + bias.atOr(0, i...) })
}

// alongChannels reshapes a vector so that it broadcasts along dimension 1 of x.
func alongChannels(vector, x array) array {
	if vector.isAbsent() {
		return vector
	}
	ones := slices.Repeat([]int{1}, len(x.shape)-2)
	return vector.reshaped(slices.Concat(vector.shape, ones)...)
}
