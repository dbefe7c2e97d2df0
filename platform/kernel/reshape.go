package kernel

import "slices"

// Reshape gives a layout another shape with as many elements, in the same row-major order. One dimension may be -1,
// which stands for whatever is left. It can always split a dimension, but can join two only if the first one's stride
// is the second one's stride times its length, as it is in a contiguous layout.
func (l Layout) Reshape(shape ...int) (Layout, error) {
	shape, err := l.inferShape(shape)
	if err != nil {
		return Layout{}, err
	}
	to, err := NewLayout(l.DType(), shape...)
	switch {
	case err != nil:
		return Layout{}, err
	case to.Len() != l.Len():
		return Layout{}, invalid("cannot reshape %v to %v: the element counts differ", l, to.Shape())
	case l.Contiguous():
		return to, nil
	}
	g := *to.g
	if !l.fillStrides(&g) {
		return Layout{}, invalid("cannot reshape %v to %v: copy it to a contiguous tensor first, as ops.Reshape does",
			l, to.Shape())
	}
	return g.layout(), nil
}

// inferShape replaces a dimension of -1.
func (l Layout) inferShape(shape []int) ([]int, error) {
	unknown := slices.Index(shape, -1)
	if unknown < 0 {
		return shape, nil
	}
	inferred := slices.Clone(shape)
	inferred[unknown] = 1
	known, err := NewLayout(l.DType(), inferred...)
	if err != nil || known.Len() == 0 || l.Len()%known.Len() != 0 {
		return nil, invalid("cannot reshape %v to %v: no one length fits in place of -1", l, slices.Clone(shape))
	}
	inferred[unknown] = l.Len() / known.Len()
	return inferred, nil
}

// fillStrides gives g the strides that reach l's elements in order, if there are any. It works from the last
// dimension, and deals each evenly spaced run of l's elements out to g's dimensions.
func (l Layout) fillStrides(g *geometry) bool {
	next := l.Rank() - 1 // l's first dimension that is in no run yet
	left, stride := 1, 1 // what remains of the current run
	for d := int(g.rank) - 1; d >= 0; d-- {
		for ; next >= 0 && left%g.shape[d] != 0; next-- {
			switch {
			case l.Dim(next) == 1:
			case left == 1:
				left = l.Dim(next)
				stride = l.Stride(next)
			case l.Stride(next) == left*stride:
				left *= l.Dim(next)
			default:
				return false
			}
		}
		g.strides[d] = stride
		left /= g.shape[d]
		stride *= g.shape[d]
	}
	return true
}
