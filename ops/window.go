package ops

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
)

// A window slides along one spatial dimension of a convolution's or a pooling's input.
type window struct {
	size, stride, dilation int
	// before and after are the padding.
	before, after int
}

// reach returns the distance from the window's first element to just past its last.
func (w window) reach() int { return (w.size-1)*w.dilation + 1 }

// places returns how many times the window fits along a dimension of that length.
func (w window) places(length int) int { return (w.before+length+w.after-w.reach())/w.stride + 1 }

// source returns the place in the input of one element of the window, at one of its places.
func (w window) source(place, element index) index {
	return place.Times(w.stride).Plus(element.Times(w.dilation)).Shift(-w.before)
}

// maxWindowSetting keeps the arithmetic on windows from overflowing.
const maxWindowSetting = 1 << 30

// perDimension returns a setting for each spatial dimension of x. It may be given once for all, or left out.
func (o *operation) perDimension(x *platform.Tensor, name string, given, otherwise []int, least int) []int {
	spatial := rankOf(x) - 2
	if len(given) == 0 {
		given = otherwise
	}
	inRange := len(given) > 0 && slices.Min(given) >= least && slices.Max(given) <= maxWindowSetting
	switch {
	case inRange && len(given) == 1:
		return slices.Repeat(given, spatial)
	case inRange && len(given) == spatial:
		return given
	}
	o.refuse("the %s is %v; for %v it must be 1 or %d numbers from %d to %d",
		name, given, x, spatial, least, maxWindowSetting)
	return slices.Repeat([]int{least}, spatial)
}

// windows returns the window for each spatial dimension of x, or nil if x has none.
func (o *operation) windows(x *platform.Tensor, size, stride, dilation, padding, paddingAfter []int) []window {
	const mostSpatial = 3
	if rankOf(x) < 3 || rankOf(x) > 2+mostSpatial {
		o.refuse("%v is not batch × channels × one to three spatial dimensions", x)
		return nil
	}
	size = o.perDimension(x, "window's size", size, nil, 1)
	stride = o.perDimension(x, "stride", stride, []int{1}, 1)
	dilation = o.perDimension(x, "dilation", dilation, []int{1}, 1)
	padding = o.perDimension(x, "padding", padding, []int{0}, 0)
	paddingAfter = o.perDimension(x, "padding after", paddingAfter, padding, 0)
	windows := make([]window, len(size))
	for d := range windows {
		windows[d] = window{size[d], stride[d], dilation[d], padding[d], paddingAfter[d]}
	}
	return windows
}

// slide returns the spatial shape of the result.
func (o *operation) slide(x *platform.Tensor, windows []window) (shape []int) {
	for d, w := range windows {
		length := x.Dim(2 + d)
		if w.before+length+w.after < w.reach() {
			o.refuse("a window that spans %d does not fit in dimension %d of %v, with padding of %d and %d",
				w.reach(), 2+d, x, w.before, w.after)
		}
		shape = append(shape, w.places(length))
	}
	return shape
}

// moveLast returns a view of t whose last dimension has moved to another place. It leaves alone a tensor with too few
// dimensions for a window, which is refused later.
func (o *operation) moveLast(t *platform.Tensor, to int) *platform.Tensor {
	last := rankOf(t) - 1
	if last < 2 {
		return t
	}
	return o.s.View(t, platform.Permute(slices.Insert(lo.Range(last), to, last)...))
}

// emptyImages takes a shape of batch × channels × spatial dimensions. It returns a result, which has its channels last
// if that is asked for, and a view of it that has the given shape.
func (o *operation) emptyImages(
	dtype platform.DType, shape []int, channelsLast bool,
) (result, channelsFirst *platform.Tensor) {
	if !channelsLast {
		result = o.empty(dtype, shape...)
		return result, result
	}
	result = o.empty(dtype, slices.Concat(shape[:1], shape[2:], shape[1:2])...)
	return result, o.moveLast(result, 1)
}

// inMemoryOrder calls two functions that add loops, so that those over adjacent elements come innermost.
func inMemoryOrder(channelsLast bool, overChannels, overSpace func()) {
	if channelsLast {
		overSpace()
		overChannels()
	} else {
		overChannels()
		overSpace()
	}
}
