package kernel

import "slices"

// Slice keeps indices from up to, but not including, to of dimension d. It
// also returns the bytes from l's first element to the result's.
func (l Layout) Slice(d, from, to int) (Layout, int, error) {
	axis, ok := l.axis(d)
	if !ok {
		return Layout{}, 0, invalid("%v has no dimension %d", l, d)
	}
	if from < 0 || to < from || to > l.Dim(axis) {
		return Layout{}, 0, invalid("[%d:%d] is outside dimension %d of %v", from, to, d, l)
	}
	g := *l.g
	g.shape[axis] = to - from
	sliced := g.layout()
	if sliced.Len() == 0 {
		return sliced, 0, nil
	}
	return sliced, from * g.strides[axis] * g.dtype.Size(), nil
}

// Index keeps index i of dimension d, and drops the dimension. It also returns
// the bytes from l's first element to the result's.
func (l Layout) Index(d, i int) (Layout, int, error) {
	axis, ok := l.axis(d)
	if ok && (i < 0 || i >= l.Dim(axis)) {
		return Layout{}, 0, invalid("index %d is outside dimension %d of %v", i, d, l)
	}
	l, offset, err := l.Slice(d, i, i+1)
	if err != nil {
		return Layout{}, 0, err
	}
	g := *l.g
	_ = slices.Delete(g.shape[:], axis, axis+1)
	_ = slices.Delete(g.strides[:], axis, axis+1)
	g.rank--
	return g.layout(), offset, nil
}

// Transpose swaps two dimensions.
func (l Layout) Transpose(a, b int) (Layout, error) {
	i, okA := l.axis(a)
	j, okB := l.axis(b)
	if !okA || !okB {
		return Layout{}, invalid("%v has no dimensions %d and %d to swap", l, a, b)
	}
	g := *l.g
	g.shape[i], g.shape[j] = g.shape[j], g.shape[i]
	g.strides[i], g.strides[j] = g.strides[j], g.strides[i]
	return g.layout(), nil
}

// Reshape gives a contiguous layout another shape with as many elements.
func (l Layout) Reshape(shape ...int) (Layout, error) {
	to, err := NewLayout(l.DType(), shape...)
	switch {
	case err != nil:
		return Layout{}, err
	case to.Len() != l.Len():
		return Layout{}, invalid("cannot reshape %v to %v: the element counts differ", l, to.Shape())
	case !l.Contiguous():
		return Layout{}, invalid("cannot reshape %v: copy it to a contiguous tensor first", l)
	}
	return to, nil
}

// Broadcast repeats l to fill shape. Dimensions are matched from the end, and
// each of l's must be equal to its match, or 1.
func (l Layout) Broadcast(shape ...int) (Layout, error) {
	to, err := NewLayout(l.DType(), shape...)
	if err != nil {
		return Layout{}, err
	}
	extra := to.Rank() - l.Rank() // the new leading dimensions
	g := *to.g
	g.strides = [MaxRank]int{}
	for d := range l.Rank() {
		switch {
		case extra >= 0 && l.Dim(d) == shape[extra+d]:
			g.strides[extra+d] = l.Stride(d)
		case extra < 0 || l.Dim(d) != 1:
			return Layout{}, invalid("cannot broadcast %v to %v", l, to.Shape())
		}
	}
	return g.layout(), nil
}
