package onnx

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func resizeOperator() *operator {
	return &operator{inputs: 1, optional: 3, onHost: []int{1, 2, 3}, ordering: byAxis, grows: true, build: resize}
}

// A stretch is what happens to one dimension.
type stretch struct {
	from, to int
	scale    float64
	// start and end are the part of the input to use, as fractions. Only tf_crop_and_resize has other than 0 and 1.
	start, end float64
}

// A transform returns where an index of the result lies in the input.
type transform func(d stretch, i float64) float64

func halfPixel(d stretch, i float64) float64 { return (i+0.5)/d.scale - 0.5 }

// exact returns the result's length before it was rounded down.
func (d stretch) exact() float64 { return d.scale * float64(d.from) }

const cropping = "tf_crop_and_resize"

var transforms = map[string]transform{
	"half_pixel":           halfPixel,
	"asymmetric":           func(d stretch, i float64) float64 { return i / d.scale },
	"tf_half_pixel_for_nn": func(d stretch, i float64) float64 { return (i + 0.5) / d.scale },
	"pytorch_half_pixel":   func(d stretch, i float64) float64 { return lo.Ternary(d.to > 1, halfPixel(d, i), 0) },
	"half_pixel_symmetric": func(d stretch, i float64) float64 {
		return float64(d.from)/2*(1-float64(d.to)/d.exact()) + halfPixel(d, i)
	},
	"align_corners": func(d stretch, i float64) float64 {
		return lo.Ternary(d.to > 1, i*float64(d.from-1)/(d.exact()-1), 0)
	},
	cropping: func(d stretch, i float64) float64 {
		return float64(d.from-1) * (d.start + (d.end-d.start)*lo.Ternary(d.to > 1, i/(d.exact()-1), 0.5))
	},
}

var roundings = map[string]func(float64) float64{
	"round_prefer_floor": func(v float64) float64 { return math.Ceil(v - 0.5) },
	"round_prefer_ceil":  func(v float64) float64 { return math.Floor(v + 0.5) },
	"floor":              math.Floor,
	"ceil":               math.Ceil,
}

type resizer struct {
	mode      ops.ResizeMode
	transform transform
	round     func(float64) float64
	axes      []int
	// fit chooses one scale from those of the sizes. It is nil if each dimension keeps its own.
	fit func([]float64) float64
	// early marks opset 10, whose scales are its second input, and which rounds up to shrink.
	early bool

	cubic, outside                  float64
	antialias, excludeOutside, crop bool
}

func resize(a *attributes) compute {
	// Opset 10 has no attributes for what later ones call asymmetric and floor.
	early := a.opset < 11
	transformName := a.text("coordinate_transformation_mode", lo.Ternary(early, "asymmetric", "half_pixel"))
	r := &resizer{
		mode: choice(a, "mode", "nearest", map[string]ops.ResizeMode{
			"nearest": ops.ResizeNearest, "linear": ops.ResizeLinear, "cubic": ops.ResizeCubic,
		}),
		transform: transforms[transformName],
		round:     choice(a, "nearest_mode", lo.Ternary(early, "floor", "round_prefer_floor"), roundings),
		axes:      a.ints("axes"),
		fit: choice(a, "keep_aspect_ratio_policy", "stretch", map[string]func([]float64) float64{
			"stretch": nil, "not_larger": lo.Min[float64], "not_smaller": lo.Max[float64],
		}),
		early:          early,
		cubic:          a.float("cubic_coeff_a", -0.75),
		outside:        a.float("extrapolation_value", 0),
		antialias:      a.flag("antialias", false),
		excludeOutside: a.flag("exclude_outside", false),
		crop:           transformName == cropping,
	}
	if r.transform == nil {
		a.refuse("coordinate_transformation_mode=%s", quoted(transformName))
	}
	return r.compute
}

func (r *resizer) compute(c *call) *tensor {
	x := c.in[0]
	stretches := r.stretches(c)
	if c.failed() {
		return nil
	}
	weighsAsOpsDoes := !r.antialias && !r.excludeOutside && (r.mode != ops.ResizeCubic || r.cubic == -0.75)
	for axis, s := range slices.Backward(stretches) {
		d := c.placeOf(axis)
		switch {
		case s.from == s.to && s.scale == 1 && s.start == 0 && s.end == 1:
			continue
		case r.mode == ops.ResizeNearest || weighsAsOpsDoes:
			x = r.along(c, x, d, s)
		default:
			x = r.filtered(c, x, d, s)
		}
		if r.crop && !c.failed() {
			x = r.withOutside(c, x, d, s)
		}
	}
	return c.as(x, c.in[0].DType())
}

// maxResized keeps the tables of positions small.
const maxResized = 1 << 22

// stretches works out each dimension's, from either the scales or the sizes.
func (r *resizer) stretches(c *call) []stretch {
	shape := c.values[0].shape()
	stretches := lo.Map(shape, func(n, _ int) stretch { return stretch{from: n, to: n, scale: 1, end: 1} })
	axes := c.axes(r.axes, len(shape))
	if len(axes) == 0 {
		axes = lo.Range(len(shape))
	}
	scales, sizes, region := c.floats(lo.Ternary(r.early, 1, 2)), c.ints(3), c.floats(1)
	oneOfThem := len(scales) == len(axes) && len(sizes) == 0 || len(sizes) == len(axes) && len(scales) == 0
	if !oneOfThem || r.crop && len(region) != 2*len(axes) || c.failed() {
		c.fail("for each of %d axes it takes a scale or a size, and to crop, a start and an end", len(axes))
		return nil
	}
	round := math.Floor
	if len(sizes) > 0 {
		round = math.Round
		scales = lo.Map(axes, func(d, i int) float64 { return float64(sizes[i]) / float64(shape[d]) })
		if r.fit != nil {
			scales = slices.Repeat([]float64{r.fit(scales)}, len(axes))
		}
	}
	for i, d := range axes {
		s := &stretches[d]
		if s.from == 0 {
			continue
		}
		s.scale = scales[i]
		length := round(float64(float32(s.exact()))) // a scale is a float32, and its error must not cost an element
		if !(length >= 1 && length <= maxResized) {
			c.fail("dimension %d would have a length of %v, which must be from 1 to %d", d, length, maxResized)
			return nil
		}
		s.to = int(length)
		if r.crop {
			s.start, s.end = region[i], region[len(axes)+i]
		}
	}
	return stretches
}

// along resizes one dimension.
func (r *resizer) along(c *call, x *tensor, d int, s stretch) *tensor {
	if r.mode != ops.ResizeNearest {
		x = c.widened(c.asFloat(x))
	}
	position := func(_, i int) float64 {
		exact := r.transform(s, float64(i))
		switch {
		case r.mode != ops.ResizeNearest:
			return exact
		case r.early && s.scale < 1:
			return math.Ceil(exact)
		default:
			return r.round(exact)
		}
	}
	// Resize takes the last dimensions. In a graph, the copy that swaps them back becomes a part of its kernel.
	swap := platform.Transpose(d, -1)
	resized := ops.Resize(c.s, c.s.View(x, swap), ops.ResizeConfig{Size: []int{s.to}, Mode: r.mode, Position: position})
	return ops.Cast(c.s, c.s.View(resized, swap), resized.DType())
}

// weight is the filter's response at a distance.
func (r *resizer) weight(distance float64) float64 {
	a := r.cubic
	switch {
	case r.mode == ops.ResizeLinear:
		return max(1-distance, 0)
	case distance <= 1:
		return ((a+2)*distance-(a+3))*distance*distance + 1
	case distance < 2:
		return a * (((distance-5)*distance+8)*distance - 4)
	default:
		return 0
	}
}

// filtered resizes one dimension with weights of its own. To antialias, the filter is as much wider as the result is
// smaller.
func (r *resizer) filtered(c *call, x *tensor, d int, s stretch) *tensor {
	width := lo.Ternary(r.antialias, 1/min(s.scale, 1), 1)
	radius := math.Ceil(width * lo.Ternary(r.mode == ops.ResizeCubic, 2.0, 1.0))
	if 2*radius*float64(s.to) > 4*maxResized {
		return c.fail("dimension %d needs over %d weights", d, 4*maxResized)
	}
	taps := 2 * int(radius)
	var indices []int64
	var weights []float64
	for i := range s.to {
		position := r.transform(s, float64(i))
		row := lo.Times(taps, func(tap int) float64 {
			neighbour := math.Floor(position) - radius + 1 + float64(tap)
			inside := min(max(neighbour, 0), float64(s.from-1))
			indices = append(indices, int64(inside))
			return lo.Ternary(r.excludeOutside && neighbour != inside, 0, r.weight(math.Abs(position-neighbour)/width))
		})
		total := lo.Sum(row)
		weights = append(weights, lo.Map(row, func(w float64, _ int) float64 { return w / total })...)
	}
	x = c.widened(c.asFloat(x))
	shape := append([]int{s.to, taps}, slices.Repeat([]int{1}, rankOf(x)-d-1)...)
	neighbours := ops.Take(c.s, x, d, c.constant(NewArray(indices, s.to, taps)))
	return ops.Sum(c.s, ops.Mul(c.s, neighbours, c.as(c.constant(NewArray(weights, shape...)), x.DType())), d+1)
}

// withOutside replaces the results whose positions lie beyond the input.
func (r *resizer) withOutside(c *call, x *tensor, d int, s stretch) *tensor {
	inside := lo.Times(s.to, func(i int) uint8 {
		position := r.transform(s, float64(i))
		return lo.Ternary[uint8](position >= 0 && position <= float64(s.from-1), 1, 0)
	})
	shape := append([]int{s.to}, slices.Repeat([]int{1}, rankOf(x)-d-1)...)
	return ops.Where(c.s, c.as(c.constant(NewArray(inside, shape...)), platform.Bool), x, c.like(x, r.outside))
}
