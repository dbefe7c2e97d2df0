package kernel

import "slices"

// Slice keeps indices from up to, but not including, to of dimension d. It
// also returns the bytes from l's first element to the result's.
func (l Layout) Slice(d, from, to int) (Layout, int, error) {
	axis, ok := l.axis(d)
	if !ok {
		return Layout{}, 0, invalid("%v has no dimension %d", l, d)
	}
	if from < 0 || to < from || to > l.shape[axis] {
		return Layout{}, 0, invalid("[%d:%d] is outside dimension %d of %v", from, to, d, l)
	}
	l.shape[axis] = to - from
	if l = l.measured(); l.len == 0 {
		return l, 0, nil
	}
	return l, from * l.strides[axis] * l.dtype.Size(), nil
}

// Index keeps index i of dimension d, and drops the dimension. It also returns
// the bytes from l's first element to the result's.
func (l Layout) Index(d, i int) (Layout, int, error) {
	axis, _ := l.axis(d)
	l, offset, err := l.Slice(d, i, i+1)
	if err != nil {
		return Layout{}, 0, err
	}
	_ = slices.Delete(l.shape[:], axis, axis+1)
	_ = slices.Delete(l.strides[:], axis, axis+1)
	l.rank--
	return l, offset, nil
}

// Transpose swaps two dimensions.
func (l Layout) Transpose(a, b int) (Layout, error) {
	i, okA := l.axis(a)
	j, okB := l.axis(b)
	if !okA || !okB {
		return Layout{}, invalid("%v has no dimensions %d and %d to swap", l, a, b)
	}
	l.shape[i], l.shape[j] = l.shape[j], l.shape[i]
	l.strides[i], l.strides[j] = l.strides[j], l.strides[i]
	return l, nil
}

// Reshape gives a contiguous layout another shape with as many elements.
func (l Layout) Reshape(shape ...int) (Layout, error) {
	to, err := NewLayout(l.dtype, shape...)
	switch {
	case err != nil:
		return Layout{}, err
	case to.len != l.len:
		return Layout{}, invalid("cannot reshape %v to %v: the element counts differ", l, to.Shape())
	case !l.Contiguous():
		return Layout{}, invalid("cannot reshape %v: copy it to a contiguous tensor first", l)
	}
	return to, nil
}

// Broadcast repeats l to fill shape. Dimensions are matched from the end, and
// each of l's must be equal to its match, or 1.
func (l Layout) Broadcast(shape ...int) (Layout, error) {
	to, err := NewLayout(l.dtype, shape...)
	if err != nil {
		return Layout{}, err
	}
	extra := to.Rank() - l.Rank()
	to.strides = [MaxRank]int{}
	for d := range l.Rank() {
		switch {
		case extra >= 0 && l.shape[d] == shape[extra+d]:
			to.strides[extra+d] = l.strides[d]
		case extra < 0 || l.shape[d] != 1:
			return Layout{}, invalid("cannot broadcast %v to %v", l, to.Shape())
		}
	}
	return to.measured(), nil
}
