package ops

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// A ResizeMode says how a value is found between the elements of the input.
type ResizeMode int

// These give what PyTorch's interpolate does, without antialiasing.
const (
	ResizeNearest ResizeMode = iota // the element at or before the position; it takes any type
	ResizeLinear                    // the two around it, along each dimension that changes
	ResizeCubic                     // the four around it, by Keys's kernel with a = −0.75
)

// ResizeConfig describes a change of size.
type ResizeConfig struct {
	// Size has the new lengths of the last dimensions. One that is resampled can be up to 2²⁶ long.
	Size []int
	Mode ResizeMode
	// AlignCorners puts the first and the last element of the result on those of the input. Otherwise it is their outer
	// edges that meet.
	AlignCorners bool
	// Position, if set, replaces those rules. It returns where index i along a dimension of the result lies in the
	// input, whose elements are at 0, 1, 2 and so on. Beyond the input's ends its edges repeat.
	Position func(dim, i int) float64
}

// Resize samples x at another size.
func Resize(s *platform.Scope, x *platform.Tensor, cfg ResizeConfig) *platform.Tensor {
	o := begin(s, "Resize")
	o.take("x", x, everyType)
	if cfg.Mode != ResizeNearest {
		o.take("x", x, floats)
	}
	if cfg.Mode < ResizeNearest || cfg.Mode > ResizeCubic {
		o.refuse("there is no mode %d", cfg.Mode)
	}
	first := rankOf(x) - len(cfg.Size)
	if first < 0 {
		o.refuse("%v has too few dimensions for the size %v", x, cfg.Size)
	}
	if o.refused {
		return nil
	}
	shape := slices.Concat(x.Shape()[:first], cfg.Size)
	result := o.empty(x.DType(), shape...)
	if result.Len() > 0 && x.Len() == 0 {
		o.refuse("%v has no elements to make the shape %v from", x, shape)
	}
	if s.Err() != nil || result.Len() == 0 {
		return result
	}

	var tables []samples
	for d := first; d < len(shape); d++ {
		if shape[d] != x.Dim(d) || cfg.Position != nil {
			tables = append(tables, o.sample(cfg, x, d, shape[d]))
		}
	}
	o.launch(result, func(p *program, out codegen.Tensor) {
		at := make([]index, len(shape))
		for _, d := range dimsInMemoryOrder(x) {
			at[d] = p.Loop(codegen.Outer, shape[d])
		}
		out.At(at...).Store(p.resampled(x, tables, at))
	})
	return result
}

// dimsInMemoryOrder lists the dimensions from the longest stride to the shortest, so that adjacent threads can read
// adjacent elements. A broadcast has no such order.
func dimsInMemoryOrder(x *platform.Tensor) []int {
	dims, layout := lo.Range(rankOf(x)), x.Layout()
	if !layout.Repeats() {
		slices.SortStableFunc(dims, func(a, b int) int { return layout.Stride(b) - layout.Stride(a) })
	}
	return dims
}

// samples says, for each index along one dimension of the result, which of the input's to take and how to weigh them.
type samples struct {
	dim int
	// Both are length × taps. weights is nil if there is one tap.
	indices, weights *platform.Tensor
}

// sample works the table out on the host, so that the kernel does no arithmetic on positions.
func (o *operation) sample(cfg ResizeConfig, x *platform.Tensor, dim, length int) samples {
	const longest = 1 << 26 // the table of a longer one could exhaust the host's memory
	if length > longest {
		o.refuse("dimension %d of %v cannot be resized to %d; the limit is %d", dim, x, length, longest)
		return samples{}
	}
	taps := [...]int{ResizeNearest: 1, ResizeLinear: 2, ResizeCubic: 4}[cfg.Mode]
	var indices []int64
	var weights []float64
	for i := range length {
		position := cfg.position(dim, i, x.Dim(dim), length)
		if math.IsNaN(position) || math.IsInf(position, 0) {
			o.refuse("the position in %v of index %d along dimension %d is %v", x, i, dim, position)
			return samples{}
		}
		for tap := range taps {
			neighbour := math.Floor(position) + float64(tap-(taps-1)/2)
			indices = append(indices, int64(min(max(neighbour, 0), float64(x.Dim(dim)-1))))
			weights = append(weights, cfg.Mode.weight(math.Abs(position-neighbour)))
		}
	}
	table := samples{dim: dim, indices: platform.Const(o.s, indices, length, taps)}
	switch {
	case taps == 1:
	case x.DType() == platform.Float64:
		table.weights = platform.Const(o.s, weights, length, taps)
	default:
		narrow := lo.Map(weights, func(w float64, _ int) float32 { return float32(w) })
		table.weights = platform.Const(o.s, narrow, length, taps)
	}
	return table
}

func (cfg ResizeConfig) position(dim, i, from, to int) float64 {
	switch {
	case cfg.Position != nil:
		return cfg.Position(dim, i)
	case cfg.AlignCorners:
		return float64(i*(from-1)) / float64(max(to-1, 1))
	case cfg.Mode == ResizeNearest:
		return float64(i * from / to)
	default:
		return (float64(i)+0.5)*float64(from)/float64(to) - 0.5
	}
}

// weight returns the share of an element at that distance.
func (mode ResizeMode) weight(distance float64) float64 {
	const a = -0.75
	switch {
	case mode != ResizeCubic:
		return 1 - distance
	case distance <= 1:
		return ((a+2)*distance-(a+3))*distance*distance + 1
	default:
		return a * (((distance-5)*distance+8)*distance - 4)
	}
}

func (p *program) resampled(x *platform.Tensor, tables []samples, at []index) value {
	fixed := slices.Clone(at)
	for _, table := range tables {
		fixed[table.dim] = index{}
	}
	element := p.tensor(x).At(fixed...)
	var weights []value
	for _, table := range tables {
		var tap index
		if table.weights != nil {
			tap = p.Loop(codegen.Inner, table.weights.Dim(1))
			weights = append(weights, p.read(table.weights, at[table.dim], tap))
		}
		element = element.Along(table.dim, p.read(table.indices, at[table.dim], tap))
	}
	v := element.Load()
	if len(weights) == 0 {
		return v
	}
	for _, weight := range weights {
		v = v.Widen().Mul(weight)
	}
	return v.Reduce(codegen.Add)
}
