package conformance

import (
	"iter"
	"slices"

	"github.com/samber/lo"
)

// The files named reference_*.go say what each operation of package ops means, in plain loops on the host. They share
// no code with it.

// A number is what a reference computes in: float64 for every float, int64 for the signed integers, and uint64 for
// the unsigned ones and bool.
type number interface{ float64 | int64 | uint64 }

// A grid is a tensor's values on the host, in row-major order. The zero grid stands for an operand that is left out.
type grid[T number] struct {
	shape  []int
	values []T
}

// An array is a grid of floats.
type array = grid[float64]

func (a grid[T]) isAbsent() bool { return len(a.shape) == 0 && len(a.values) == 0 }

func (a grid[T]) float32s() []float32 {
	return lo.Map(a.values, func(v T, _ int) float32 { return float32(v) })
}

// apply returns the grid of f's result for each value.
func (a grid[T]) apply(f func(T) T) grid[T] {
	return grid[T]{a.shape, lo.Map(a.values, func(v T, _ int) T { return f(v) })}
}

func (a grid[T]) clone() grid[T] { return grid[T]{a.shape, slices.Clone(a.values)} }

func (a grid[T]) reshaped(shape ...int) grid[T] { return grid[T]{shape, a.values} }

// axis returns a dimension counted from the start. A negative one counts from the end.
func (a grid[T]) axis(dim int) int { return (dim + len(a.shape)) % len(a.shape) }

func (a grid[T]) dim(dim int) int { return a.shape[a.axis(dim)] }

// offset returns where the element at an index lies among the values. It broadcasts: the index may have more
// dimensions than the grid, and any place along a dimension of length 1.
func (a grid[T]) offset(index []int) int {
	index = index[len(index)-len(a.shape):]
	offset := 0
	for d, n := range a.shape {
		if n != 1 {
			offset = offset*n + index[d]
		}
	}
	return offset
}

func (a grid[T]) at(index ...int) T { return a.values[a.offset(index)] }

// atOr is at for a grid that may be absent.
func (a grid[T]) atOr(otherwise T, index ...int) T {
	if a.isAbsent() {
		return otherwise
	}
	return a.at(index...)
}

// contains reports whether an index is within the grid.
func (a grid[T]) contains(index []int) bool {
	for d, n := range a.shape {
		if index[d] < 0 || index[d] >= n {
			return false
		}
	}
	return true
}

// everyIndex yields the indices of a shape in row-major order. It reuses the slice.
func everyIndex(shape []int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		index := make([]int, len(shape))
		for range size(shape) {
			if !yield(index) {
				return
			}
			for d := len(shape) - 1; d >= 0; d-- {
				index[d]++
				if index[d] < shape[d] {
					break
				}
				index[d] = 0
			}
		}
	}
}

// tabulate returns the grid of f's result for each index.
func tabulate[T number](shape []int, f func(index []int) T) grid[T] {
	values := make([]T, 0, size(shape))
	for index := range everyIndex(shape) {
		values = append(values, f(index))
	}
	return grid[T]{shape, values}
}

func filled[T number](value T, shape ...int) grid[T] {
	return grid[T]{shape, slices.Repeat([]T{value}, size(shape))}
}

// mapLanes replaces each lane, which is the elements along one dimension, with the length values that f makes of it.
func mapLanes[T, U number](a grid[T], dim, length int, f func(lane []T) []U) grid[U] {
	dim = a.axis(dim)
	out := filled[U](0, replaced(a.shape, dim, length)...)
	n := a.shape[dim]
	inner := size(a.shape[dim+1:])
	for outer := range size(a.shape[:dim]) {
		for i := range inner {
			lane := lo.Times(n, func(j int) T { return a.values[(outer*n+j)*inner+i] })
			for j, v := range f(lane) {
				out.values[(outer*length+j)*inner+i] = v
			}
		}
	}
	return out
}

// commonShape returns the shape that some shapes broadcast to.
func commonShape(shapes ...[]int) []int {
	var common []int
	for _, shape := range shapes {
		for len(common) < len(shape) {
			common = slices.Insert(common, 0, 1)
		}
		for d, n := range shape {
			if n != 1 {
				common[len(common)-len(shape)+d] = n
			}
		}
	}
	return common
}

// replaced returns a copy of a shape or an index, with another number for one dimension.
func replaced(list []int, dim, n int) []int {
	list = slices.Clone(list)
	list[dim] = n
	return list
}
