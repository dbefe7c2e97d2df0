package kernel

import (
	"fmt"
	"math"
	"slices"
)

// Limits on a tensor.
const (
	MaxRank  = 8
	MaxBytes = min(1<<46, math.MaxInt/2)
)

// A Layout maps a tensor's indices to memory. Strides count elements and are
// never negative. Layouts are immutable and comparable; the zero Layout has no
// type and no elements.
type Layout struct {
	dtype          DType
	rank           uint8
	len, span      int
	shape, strides [MaxRank]int
}

// NewLayout returns the contiguous, row-major layout of a shape. An empty
// shape is a scalar.
func NewLayout(dtype DType, shape ...int) (Layout, error) {
	if dtype.Size() == 0 {
		return Layout{}, invalid("a tensor cannot have dtype %v", dtype)
	}
	if len(shape) > MaxRank {
		return Layout{}, invalid("the shape has %d dimensions; the limit is %d", len(shape), MaxRank)
	}
	l := Layout{dtype: dtype, rank: uint8(len(shape))}
	copy(l.shape[:], shape)
	stride := 1
	for d, n := range slices.Backward(shape) {
		if n < 0 {
			return Layout{}, invalid("shape %v has a negative dimension", l.Shape())
		}
		if n > MaxBytes/dtype.Size()/stride {
			return Layout{}, invalid("%v is larger than the limit of %d bytes", l, MaxBytes)
		}
		l.strides[d] = stride
		stride *= max(n, 1)
	}
	return l.measured(), nil
}

// measured fills in the fields that follow from the shape and strides.
func (l Layout) measured() Layout {
	l.len = 1
	last := 0
	for d := range l.Rank() {
		l.len *= l.shape[d]
		last += (l.shape[d] - 1) * l.strides[d]
	}
	l.span = 0
	if l.len > 0 {
		l.span = (last + 1) * l.dtype.Size()
	}
	return l
}

// DType returns the element type.
func (l Layout) DType() DType { return l.dtype }

// Rank returns the number of dimensions.
func (l Layout) Rank() int { return int(l.rank) }

// Len returns the number of elements.
func (l Layout) Len() int { return l.len }

// Span returns the bytes from the first element to the end of the last.
func (l Layout) Span() int { return l.span }

// Shape returns the length of each dimension.
func (l Layout) Shape() []int { return slices.Clone(l.shape[:l.rank]) }

// Strides returns the stride of each dimension.
func (l Layout) Strides() []int { return slices.Clone(l.strides[:l.rank]) }

// Dim returns the length of dimension d, or 0 if there is none. Here and
// wherever else a dimension is named, a negative one counts from the end.
func (l Layout) Dim(d int) int {
	if d, ok := l.axis(d); ok {
		return l.shape[d]
	}
	return 0
}

// Stride returns the stride of dimension d, or 0 if there is none.
func (l Layout) Stride(d int) int {
	if d, ok := l.axis(d); ok {
		return l.strides[d]
	}
	return 0
}

func (l Layout) axis(d int) (int, bool) {
	if d < 0 {
		d += l.Rank()
	}
	return d, d >= 0 && d < l.Rank()
}

// Run returns how many elements at a time, in row-major order, are adjacent in
// memory.
func (l Layout) Run() int {
	run := 1
	for d := l.Rank() - 1; d >= 0 && (l.shape[d] == 1 || l.strides[d] == run); d-- {
		run *= l.shape[d]
	}
	return run
}

// Contiguous reports whether the elements are adjacent, in row-major order.
func (l Layout) Contiguous() bool { return l.len == 0 || l.Run() == l.len }

// Repeats reports whether several indices lead to one element, as they do
// after a broadcast. Such a tensor cannot be written.
func (l Layout) Repeats() bool {
	for d := range l.Rank() {
		if l.shape[d] > 1 && l.strides[d] == 0 {
			return l.len > 0
		}
	}
	return false
}

// Offset returns how many elements from the first one the i-th lies, counting
// i in row-major order.
func (l Layout) Offset(i int) int {
	offset := 0
	for d := l.Rank() - 1; d > 0; d-- {
		offset += i % l.shape[d] * l.strides[d]
		i /= l.shape[d]
	}
	return offset + i*l.strides[0]
}

func (l Layout) String() string {
	if l.Contiguous() {
		return fmt.Sprintf("%v%v", l.dtype, l.Shape())
	}
	return fmt.Sprintf("%v%v with strides %v", l.dtype, l.Shape(), l.Strides())
}
