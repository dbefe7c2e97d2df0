package conformance

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
)

func flipped[T number](x grid[T], dims []int) grid[T] {
	for _, dim := range axesOf(x, dims) {
		x = mapLanes(x, dim, x.dim(dim), func(lane []T) []T {
			slices.Reverse(lane)
			return lane
		})
	}
	return x
}

func slidingWindows[T number](x grid[T], dim, size, step int) grid[T] {
	dim = x.axis(dim)
	starts := lo.RangeWithSteps(0, x.shape[dim]-size+1, step)
	joined := mapLanes(x, dim, len(starts)*size, func(lane []T) []T {
		return lo.FlatMap(starts, func(start, _ int) []T { return lane[start : start+size] })
	})
	return joined.reshaped(slices.Concat(x.shape[:dim], ints(len(starts), size), x.shape[dim+1:])...)
}

func concatenated[T number](dim int, parts []grid[T]) grid[T] {
	dim = parts[0].axis(dim)
	length := lo.SumBy(parts, func(part grid[T]) int { return part.shape[dim] })
	out := grid[T]{shape: replaced(parts[0].shape, dim, length)}
	for outer := range size(out.shape[:dim]) {
		for _, part := range parts {
			n := size(part.shape[dim:])
			out.values = append(out.values, part.values[outer*n:][:n]...)
		}
	}
	return out
}

// paddedGrid is NumPy's pad, after taking off what the negative counts say.
func paddedGrid[T number](x grid[T], cfg ops.PadConfig) grid[T] {
	for fromEnd := -len(x.shape); fromEnd < 0; fromEnd++ {
		before := lo.NthOr(cfg.Before, fromEnd, 0)
		after := lo.NthOr(cfg.After, fromEnd, 0)
		length := before + x.dim(fromEnd) + after
		x = mapLanes(x, fromEnd, length, func(lane []T) []T {
			kept := lane[max(-before, 0) : len(lane)-max(-after, 0)]
			return lo.Times(length, func(i int) T { return paddedElement(kept, i-max(before, 0), cfg) })
		})
	}
	return x
}

func paddedElement[T number](lane []T, i int, cfg ops.PadConfig) T {
	last := len(lane) - 1
	for i < 0 || i > last {
		switch {
		case cfg.Mode == ops.PadConstant:
			return T(cfg.Value)
		case cfg.Mode == ops.PadEdge || last == 0:
			i = min(max(i, 0), last)
		case cfg.Mode == ops.PadReflect:
			i = lo.Ternary(i < 0, -i, 2*last-i)
		default:
			i += lo.Ternary(i < 0, len(lane), -len(lane))
		}
	}
	return lane[i]
}

// An indexing says which element of x each element of a gather comes from, and so where each update of a scatter goes.
type indexing struct {
	shape []int
	// source may return an index that is out of range.
	source func(index []int) []int
}

// fromStart turns an index that counts from the end of a dimension into one that counts from its start.
func fromStart(index int64, length int) int { return int(index) + lo.Ternary(index < 0, length, 0) }

// takeIndexing is NumPy's take.
func takeIndexing(shape []int, dim int, indices grid[int64]) indexing {
	dim = array{shape: shape}.axis(dim)
	end := dim + len(indices.shape)
	return indexing{slices.Concat(shape[:dim], indices.shape, shape[dim+1:]), func(i []int) []int {
		return slices.Concat(i[:dim], []int{fromStart(indices.at(i[dim:end]...), shape[dim])}, i[end:])
	}}
}

// rowIndexing is takeIndexing for the first dimension, where no index counts from the end.
func rowIndexing(shape []int, indices grid[int64]) indexing {
	return takeIndexing(shape, 0, indices.apply(func(i int64) int64 { return lo.Ternary(i < 0, int64(shape[0]), i) }))
}

// elementIndexing is PyTorch's gather.
func elementIndexing(shape []int, dim int, indices grid[int64]) indexing {
	dim = indices.axis(dim)
	return indexing{indices.shape, func(i []int) []int {
		return replaced(i, dim, fromStart(indices.at(i...), shape[dim]))
	}}
}

// tupleIndexing is ONNX's GatherND.
func tupleIndexing(shape []int, indices grid[int64], batchDims int) indexing {
	last := len(indices.shape) - 1
	depth := indices.shape[last]
	return indexing{slices.Concat(indices.shape[:last], shape[batchDims+depth:]), func(i []int) []int {
		tuple := lo.Times(depth, func(d int) int {
			return fromStart(indices.at(slices.Concat(i[:last], []int{d})...), shape[batchDims+d])
		})
		return slices.Concat(i[:batchDims], tuple, i[last:])
	}}
}

// gathered gives zero for an index that is out of range.
func gathered[T number](x grid[T], by indexing) grid[T] {
	return tabulate(by.shape, func(i []int) T {
		source := by.source(i)
		if !x.contains(source) {
			return 0
		}
		return x.at(source...)
	})
}

func gatheredElements[T number](x grid[T], dim int, indices grid[int64]) grid[T] {
	return gathered(x, elementIndexing(x.shape, dim, indices))
}

// updated applies a scatter's updates in order. It leaves out those whose index is out of range.
func updated[T number](x, updates grid[T], by indexing, mode ops.ScatterMode) grid[T] {
	combine := map[ops.ScatterMode]func(old, update T) T{
		ops.ScatterReplace: func(_, update T) T { return update },
		ops.ScatterAdd:     plus[T],
		ops.ScatterMul:     times[T],
		ops.ScatterMax:     larger[T],
		ops.ScatterMin:     smaller[T],
	}[mode]
	x = x.clone()
	for i := range everyIndex(by.shape) {
		target := by.source(i)
		if x.contains(target) {
			x.values[x.offset(target)] = combine(x.at(target...), updates.at(i...))
		}
	}
	return x
}
