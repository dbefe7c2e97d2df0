package kernel

import "slices"

// Slice keeps the indices in the half-open range [from, to) of dimension d. It also returns the bytes from l's first
// element to the result's.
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

// Permute reorders the dimensions: the result's i-th is l's order[i].
func (l Layout) Permute(order ...int) (Layout, error) {
	g := *l.get()
	var taken [MaxRank]bool
	for i, d := range order {
		axis, ok := l.axis(d)
		if !ok || taken[axis] || len(order) != l.Rank() {
			return Layout{}, invalid("%v is not an order of the dimensions of %v", slices.Clone(order), l)
		}
		taken[axis] = true
		g.shape[i] = l.Dim(axis)
		g.strides[i] = l.Stride(axis)
	}
	if len(order) != l.Rank() || l.g == nil {
		return Layout{}, invalid("the order lacks the dimensions of %v", l)
	}
	return g.layout(), nil
}

// Every keeps index 0 of dimension d, and every step-th after it.
func (l Layout) Every(d, step int) (Layout, error) {
	axis, ok := l.axis(d)
	if !ok {
		return Layout{}, invalid("%v has no dimension %d", l, d)
	}
	if step < 1 {
		return Layout{}, invalid("the step is %d, and must be positive; to reverse %v, use ops.Flip", step, l)
	}
	g := *l.g
	if n := g.shape[axis]; n > 1 {
		g.shape[axis] = (n-1)/step + 1
		g.strides[axis] *= min(step, n)
	}
	return g.layout(), nil
}

// Squeeze drops the given dimensions, which must have length 1. With none given, it drops all of that length.
func (l Layout) Squeeze(dims ...int) (Layout, error) {
	var dropped [MaxRank]bool
	for _, d := range dims {
		axis, ok := l.axis(d)
		if !ok || l.Dim(axis) != 1 {
			return Layout{}, invalid("%v has no dimension %d of length 1", l, d)
		}
		dropped[axis] = true
	}
	var shape []int
	for d, n := range l.Shape() {
		if n != 1 || len(dims) > 0 && !dropped[d] {
			shape = append(shape, n)
		}
	}
	return l.Reshape(shape...)
}

// Unsqueeze inserts a dimension of length 1, which is the result's dimension d.
func (l Layout) Unsqueeze(d int) (Layout, error) {
	rank := l.Rank() + 1
	if d < -rank || d >= rank {
		return Layout{}, invalid("%v cannot be given a dimension %d", l, d)
	}
	return l.Reshape(slices.Insert(l.Shape(), (d+rank)%rank, 1)...)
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
