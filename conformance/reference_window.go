package conformance

import (
	"cmp"
	"math"
	"slices"

	"github.com/reprise/reprise/ops"
)

// setting returns a list's number for one spatial dimension. The list may have one for all, or none.
func setting(list []int, dim, otherwise int) int {
	switch len(list) {
	case 0:
		return otherwise
	case 1:
		return list[0]
	default:
		return list[dim]
	}
}

// A slide is how a window moves along one spatial dimension.
type slide struct{ size, stride, dilation, before, after int }

func (w slide) span() int { return w.dilation*(w.size-1) + 1 }

// position returns where one tap of the window lies in the unpadded input, after a number of steps.
func (w slide) position(step, tap int) int { return step*w.stride + tap*w.dilation - w.before }

func convSlides(weight array, cfg ops.ConvConfig) (slides []slide) {
	for d, size := range weight.shape[2:] {
		w := slide{size: size, stride: setting(cfg.Stride, d, 1), dilation: setting(cfg.Dilation, d, 1)}
		w.before = setting(cfg.Padding, d, 0)
		w.after = setting(cfg.PaddingAfter, d, w.before)
		slides = append(slides, w)
	}
	return slides
}

// eachTap calls f for each element of a window that has taken some steps. The indices are reused.
func eachTap(slides []slide, steps []int, f func(tap, position []int)) {
	sizes := make([]int, len(slides))
	for d, w := range slides {
		sizes[d] = w.size
	}
	position := make([]int, len(slides))
	for tap := range everyIndex(sizes) {
		for d, w := range slides {
			position[d] = w.position(steps[d], tap[d])
		}
		f(tap, position)
	}
}

// plane returns the spatial dimensions of a grid at two leading indices. It shares the grid's values.
func (a grid[T]) plane(i, j int) grid[T] {
	n := size(a.shape[2:])
	return grid[T]{a.shape[2:], a.values[(i*a.shape[1]+j)*n:][:n]}
}

// lastIf moves one dimension to the end, if that is wanted.
func (a grid[T]) lastIf(wanted bool, dim int) grid[T] {
	if !wanted {
		return a
	}
	last := len(a.shape) - 1
	shape := slices.Concat(a.shape[:dim], a.shape[dim+1:], a.shape[dim:dim+1])
	return tabulate(shape, func(i []int) T { return a.at(slices.Concat(i[:dim], i[last:], i[dim:last])...) })
}

// convolved is PyTorch's conv1d, conv2d and conv3d.
func convolved(x, weight, bias array, cfg ops.ConvConfig) array {
	slides := convSlides(weight, cfg)
	shape := []int{x.shape[0], weight.shape[0]}
	for d, w := range slides {
		shape = append(shape, (x.shape[2+d]+w.before+w.after-w.span())/w.stride+1)
	}
	inputs := weight.shape[1]
	outputs := weight.shape[0] / cmp.Or(cfg.Groups, 1)
	return tabulate(shape, func(i []int) float64 {
		sample, output := i[0], i[1]
		sum := bias.atOr(0, output)
		for input := range inputs {
			image := x.plane(sample, output/outputs*inputs+input)
			filter := weight.plane(output, input)
			eachTap(slides, i[2:], func(tap, position []int) {
				if image.contains(position) {
					sum += image.at(position...) * filter.at(tap...)
				}
			})
		}
		return sum
	})
}

// convolvedTransposed is PyTorch's conv_transpose1d, 2d and 3d. Each input adds a window to the result.
func convolvedTransposed(x, weight, bias array, cfg ops.ConvConfig) array {
	slides := convSlides(weight, cfg)
	groups := cmp.Or(cfg.Groups, 1)
	inputs := x.shape[1] / groups
	outputs := weight.shape[1]
	shape := []int{x.shape[0], groups * outputs}
	for d, w := range slides {
		shape = append(shape, (x.shape[2+d]-1)*w.stride+w.span()-w.before-w.after+setting(cfg.OutputPadding, d, 0))
	}
	out := tabulate(shape, func(i []int) float64 { return bias.atOr(0, i[1]) })
	for i := range everyIndex(x.shape) {
		sample, input := i[0], i[1]
		value := x.at(i...)
		for output := range outputs {
			image := out.plane(sample, input/inputs*outputs+output)
			filter := weight.plane(input, output)
			eachTap(slides, i[2:], func(tap, position []int) {
				if image.contains(position) {
					image.values[image.offset(position)] += value * filter.at(tap...)
				}
			})
		}
	}
	return out
}

// pooled has f combine each window. It is given the elements that lie in x, and how many more lie in the padding.
func pooled[T number](x grid[T], cfg ops.PoolConfig, f func(inside []T, padding int) T) grid[T] {
	shape := slices.Clone(x.shape[:2])
	var slides []slide
	for d, length := range x.shape[2:] {
		w := slide{size: setting(cfg.Size, d, 0), dilation: setting(cfg.Dilation, d, 1)}
		w.stride = setting(cfg.Stride, d, w.size)
		w.before = setting(cfg.Padding, d, 0)
		w.after = setting(cfg.PaddingAfter, d, w.before)
		slides = append(slides, w)

		strides := float64(length+w.before+w.after-w.span()) / float64(w.stride)
		last := int(math.Floor(strides))
		if cfg.Ceil && w.position(int(math.Ceil(strides)), 0) < length {
			last = int(math.Ceil(strides))
		}
		shape = append(shape, last+1)
	}
	return tabulate(shape, func(i []int) T {
		image := x.plane(i[0], i[1])
		var inside []T
		padding := 0
		eachTap(slides, i[2:], func(_, position []int) {
			if image.contains(position) {
				inside = append(inside, image.at(position...))
			} else if withinPadding(slides, image.shape, position) {
				padding++
			}
		})
		return f(inside, padding)
	})
}

func withinPadding(slides []slide, shape, position []int) bool {
	for d, w := range slides {
		if position[d] >= shape[d]+w.after {
			return false
		}
	}
	return true
}

// resized is PyTorch's interpolate. It takes one dimension at a time.
func resized[T number](x grid[T], cfg ops.ResizeConfig) grid[T] {
	for i, length := range cfg.Size {
		dim := len(x.shape) - len(cfg.Size) + i
		x = mapLanes(x, dim, length, func(lane []T) []T {
			out := make([]T, length)
			for j := range out {
				out[j] = interpolated(lane, sourcePosition(cfg, dim, j, len(lane), length), cfg.Mode)
			}
			return out
		})
	}
	return x
}

func sourcePosition(cfg ops.ResizeConfig, dim, i, from, to int) float64 {
	switch {
	case cfg.Position != nil:
		return cfg.Position(dim, i)
	case cfg.AlignCorners && to == 1:
		return 0
	case cfg.AlignCorners:
		return float64(i) * float64(from-1) / float64(to-1)
	case cfg.Mode == ops.ResizeNearest:
		return float64(i) * float64(from) / float64(to)
	default:
		return float64((2*i+1)*from-to) / float64(2*to)
	}
}

func interpolated[T number](lane []T, position float64, mode ops.ResizeMode) T {
	floor := math.Floor(position)
	element := func(step int) T { return lane[min(max(int(floor)+step, 0), len(lane)-1)] }
	u := position - floor
	left := float64(element(0))
	right := float64(element(1))
	switch mode {
	case ops.ResizeNearest:
		return element(0)
	case ops.ResizeLinear:
		return T(left + u*(right-left))
	}
	// Keys's kernel gives the cubic through two elements, whose slope at each is -a × the difference of its neighbours.
	leftSlope := 0.75 * (right - float64(element(-1)))
	rightSlope := 0.75 * (float64(element(2)) - left)
	return T(left + u*u*(3-2*u)*(right-left) + u*(1-u)*((1-u)*leftSlope-u*rightSlope))
}
