package kernel

// BitCast returns the layout that reads the same bytes as another type. If the types differ in size, the last dimension
// must be contiguous, and grows or shrinks to match.
func (l Layout) BitCast(dtype DType) (Layout, error) {
	from, to := l.DType().Size(), dtype.Size()
	if from == 0 || to == 0 {
		return Layout{}, invalid("cannot cast %v to %v", l, dtype)
	}
	g := *l.g
	g.dtype = dtype
	if from == to {
		return g.layout(), nil
	}

	last := l.Rank() - 1
	switch {
	case last < 0:
		return Layout{}, invalid("cannot cast the scalar %v to %v, which has another size", l, dtype)
	case l.Dim(last) > 1 && l.Stride(last) != 1:
		return Layout{}, invalid("cannot cast %v to %v: its last dimension is not contiguous", l, dtype)
	case l.Dim(last)*from%to != 0:
		return Layout{}, invalid("cannot cast %v to %v: its last dimension is not a multiple of %d bytes", l, dtype, to)
	}
	g.shape[last] = l.Dim(last) * from / to
	if l.Contiguous() {
		return NewLayout(dtype, g.shape[:g.rank]...)
	}
	g.strides[last] = 1
	for d := range last {
		if l.Dim(d) > 1 && l.Stride(d)*from%to != 0 {
			return Layout{}, invalid("cannot cast %v to %v: a stride is not a multiple of %d bytes", l, dtype, to)
		}
		g.strides[d] = l.Stride(d) * from / to
	}
	return g.layout(), nil
}
