package kernel

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Limits on a tensor.
const (
	MaxRank  = 8
	MaxBytes = min(1<<46, math.MaxInt/2)
)

// A Layout maps a tensor's indices to memory. Strides count elements and are never
// negative. A Layout is immutable and cheap to copy; the zero Layout has no type
// and no elements.
type Layout struct {
	_ [0]func() // == would compare pointers; use Equal
	g *geometry
}

type geometry struct {
	dtype          DType
	rank           uint8
	len            int // see [Layout.Len]
	span           int // see [Layout.Span]
	run            int // see [Layout.RunLength]
	shape, strides [MaxRank]int
}

var noGeometry geometry

func (l Layout) get() *geometry {
	if l.g == nil {
		return &noGeometry
	}
	return l.g
}

// NewLayout returns the contiguous, row-major layout of a shape. An empty shape is
// a scalar.
func NewLayout(dtype DType, shape ...int) (Layout, error) {
	if dtype.Size() == 0 {
		return Layout{}, invalid("a tensor cannot have dtype %v", dtype)
	}
	if len(shape) > MaxRank {
		return Layout{}, invalid("the shape has %d dimensions; the limit is %d", len(shape), MaxRank)
	}
	g := geometry{dtype: dtype, rank: uint8(len(shape))}
	copy(g.shape[:], shape)
	stride := 1
	for d, n := range slices.Backward(shape) {
		if n < 0 {
			return Layout{}, invalid("shape %v has a negative dimension", slices.Clone(shape))
		}
		if n > MaxBytes/dtype.Size()/stride {
			return Layout{}, invalid("%v%v is larger than the limit of %d bytes", dtype, slices.Clone(shape), MaxBytes)
		}
		g.strides[d] = stride
		stride *= max(n, 1)
	}
	return g.layout(), nil
}

// WithStrides returns a layout of l's type and shape, with the given strides. A stride of 0 makes a broadcast. Strides
// are refused if one is negative, or if the dimensions do not nest, as with sliding windows. A stride that is never
// used, because its dimension has length 1 or there are no elements, is ignored.
func (l Layout) WithStrides(strides ...int) (Layout, error) {
	dense, err := NewLayout(l.DType(), l.Shape()...)
	if err != nil {
		return Layout{}, err
	}
	if len(strides) != l.Rank() {
		return Layout{}, invalid("%v cannot have the %d strides %v", dense, len(strides), slices.Clone(strides))
	}
	if l.Len() == 0 {
		return dense, nil
	}
	g := *dense.g
	var moving []int // the dimensions along which the address changes
	for d, stride := range strides {
		if g.shape[d] == 1 {
			continue
		}
		g.strides[d] = stride
		if stride != 0 {
			moving = append(moving, d)
		}
	}
	slices.SortFunc(moving, func(a, b int) int { return cmp.Compare(g.strides[a], g.strides[b]) })
	last := 0 // the offset of the last element, over the dimensions so far
	for _, d := range moving {
		problem := ""
		switch {
		case g.strides[d] < 0:
			problem = "a stride cannot be negative; make a contiguous copy first"
		case g.strides[d] <= last:
			problem = "its dimensions overlap; make a contiguous copy first"
		case g.strides[d] > (MaxBytes/g.dtype.Size()-1-last)/(g.shape[d]-1):
			problem = fmt.Sprintf("it would span more than the limit of %d bytes", MaxBytes)
		}
		if problem != "" {
			return Layout{}, invalid("%v cannot have the strides %v: %s", dense, slices.Clone(strides), problem)
		}
		last += (g.shape[d] - 1) * g.strides[d]
	}
	return g.layout(), nil
}

// layout fills in the fields that follow from the shape and strides.
func (g geometry) layout() Layout {
	g.len = 1
	g.span = 0
	g.run = 1
	last := 0 // the offset of the last element
	for d := int(g.rank) - 1; d >= 0; d-- {
		if g.run == g.len && (g.shape[d] == 1 || g.strides[d] == g.run) {
			g.run *= g.shape[d]
		}
		g.len *= g.shape[d]
		last += (g.shape[d] - 1) * g.strides[d]
	}
	if g.len > 0 {
		g.span = (last + 1) * g.dtype.Size()
	}
	return Layout{g: &g}
}

// Equal reports whether the layouts have one type, shape and strides.
func (l Layout) Equal(m Layout) bool { return l.g == m.g || *l.get() == *m.get() }

// SameShape reports whether the layouts have one shape.
func (l Layout) SameShape(m Layout) bool {
	return l.Rank() == m.Rank() && l.get().shape == m.get().shape
}

// DType returns the element type.
func (l Layout) DType() DType { return l.get().dtype }

// Rank returns the number of dimensions.
func (l Layout) Rank() int { return int(l.get().rank) }

// Len returns the number of elements.
func (l Layout) Len() int { return l.get().len }

// Span returns the bytes from the first element to the end of the last.
func (l Layout) Span() int { return l.get().span }

// Shape returns the length of each dimension.
func (l Layout) Shape() []int {
	g := l.get()
	shape := g.shape // unlike a clone of the slice, this copy can stay on the caller's stack
	return shape[:g.rank:g.rank]
}

// Strides returns the stride of each dimension.
func (l Layout) Strides() []int { return slices.Clone(l.get().strides[:l.Rank()]) }

// Dim returns the length of dimension d, or 0 if there is none. Here and wherever
// else a dimension is named, a negative one counts from the end.
func (l Layout) Dim(d int) int {
	if d, ok := l.axis(d); ok {
		return l.g.shape[d]
	}
	return 0
}

// Stride returns the stride of dimension d, or 0 if there is none.
func (l Layout) Stride(d int) int {
	if d, ok := l.axis(d); ok {
		return l.g.strides[d]
	}
	return 0
}

func (l Layout) axis(d int) (int, bool) {
	rank := l.Rank()
	if d < 0 {
		d += rank
	}
	return d, uint(d) < uint(rank)
}

// RunLength returns how many elements at a time, in row-major order, are adjacent in memory.
func (l Layout) RunLength() int { return l.get().run }

// Contiguous reports whether the elements are adjacent, in row-major order.
func (l Layout) Contiguous() bool { return l.Len() == 0 || l.g.run == l.g.len }

// Repeats reports whether several indices lead to one element, as they do after a
// broadcast. Such a tensor cannot be written.
func (l Layout) Repeats() bool {
	for d := range l.Rank() {
		if l.g.shape[d] > 1 && l.g.strides[d] == 0 {
			return l.g.len > 0
		}
	}
	return false
}

// Offset returns the position in memory of the i-th element in row-major order, as a number of elements from the first.
func (l Layout) Offset(i int) int {
	g := l.get()
	if g.run == g.len {
		return i
	}
	offset := 0
	for d := int(g.rank) - 1; d > 0; d-- {
		offset += i % g.shape[d] * g.strides[d]
		i /= g.shape[d]
	}
	return offset + i*g.strides[0]
}

func (l Layout) String() string {
	if l.Contiguous() {
		return fmt.Sprintf("%v%v", l.DType(), l.Shape())
	}
	return fmt.Sprintf("%v%v with strides %v", l.DType(), l.Shape(), l.Strides())
}
