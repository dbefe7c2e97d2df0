package runner

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/reprise/reprise/platform"
)

// Buckets lets calls of many lengths share a few graphs. The step gets a copy of each chosen
// input, padded to the next size, whether it is replayed or run eagerly; what it writes there is
// copied back. A call that is longer than every size, on any axis, runs eagerly, as it is.
//
// Sizes, Inputs and Outputs describe one axis, such as the batch. Others adds more, such as the length.
type Buckets struct {
	// Sizes lists the lengths to pad to, in increasing order.
	Sizes []int
	// Inputs lists the dimensions to pad, which must all have the same length in a call. It may name several dimensions
	// of one input, such as both of a square mask, if they have the same fill.
	Inputs []Padding
	// Outputs lists the dimensions to cut back to the unpadded length. Other outputs are returned whole.
	Outputs []Axis
	// Others holds up to three further axes, which have no Others themselves. Each combination of sizes has a graph. An
	// input or an output may be on several axes, by different dimensions. An element that is padding on several axes
	// takes the first axis's fill.
	Others []Buckets
}

// An Axis is a dimension of one of a call's inputs or outputs. A negative Dim counts from the end.
type Axis struct{ Index, Dim int }

// A Padding is an input to pad, and the value of its new elements.
type Padding struct {
	Axis
	Fill float64
}

// maxAxes is the most axes that buckets can have. The kernels in pad.cu take a fill for each.
const maxAxes = 4

// extents holds a length or a size for each axis of some buckets.
type extents [maxAxes]int

// axes yields the first axis, and then the others, each with its number.
func (b *Buckets) axes() iter.Seq2[int, *Buckets] {
	return func(yield func(int, *Buckets) bool) {
		for i := range 1 + len(b.Others) {
			axis := b
			if i > 0 {
				axis = &b.Others[i-1]
			}
			if !yield(i, axis) {
				return
			}
		}
	}
}

// onAxis says which axis an error is about, unless that is the first.
func onAxis(number int, err error) error {
	if number == 0 {
		return err
	}
	return fmt.Errorf("in Buckets.Others[%d]: %w", number-1, err)
}

// resolve checks that the tensors have such a dimension, and returns it with a Dim that is not negative.
func (a Axis) resolve(tensors []*platform.Tensor) (Axis, error) {
	if a.Index < 0 || a.Index >= len(tensors) {
		return a, invalid("the buckets name tensor %d of %d", a.Index, len(tensors))
	}
	t := tensors[a.Index]
	if t.Device() == nil {
		return a, invalid("the buckets name tensor %d, which is nil", a.Index)
	}
	rank := t.Layout().Rank()
	if a.Dim < -rank || a.Dim >= rank {
		return a, invalid("the buckets name dimension %d of %v", a.Dim, t)
	}
	if a.Dim < 0 {
		a.Dim += rank
	}
	return a, nil
}

// measure checks a call's buckets against its inputs. It returns the call with its lengths, and no sizes yet.
func (c *Call) measure() (padded, error) {
	p := padded{Call: *c}
	if len(c.Buckets.Others) >= maxAxes {
		return p, invalid("the buckets have %d axes, and the limit is %d", 1+len(c.Buckets.Others), maxAxes)
	}
	p.pads = make([]paddedInput, 0, len(c.Buckets.Inputs))
	for number, axis := range c.Buckets.axes() {
		err := p.measureAxis(number, axis)
		if err != nil {
			return p, onAxis(number, err)
		}
	}
	return p, c.Buckets.checkOutputs()
}

func (p *padded) measureAxis(number int, axis *Buckets) error {
	if number > 0 && len(axis.Others) > 0 {
		return invalid("it has Others of its own; list every further axis in the first one's Others")
	}
	if len(axis.Sizes) == 0 || axis.Sizes[0] < 1 || !slices.IsSorted(axis.Sizes) || len(axis.Inputs) == 0 {
		return invalid("buckets need an input to pad, and positive sizes that rise, not %v", axis.Sizes)
	}
	for i, padding := range axis.Inputs {
		at, err := padding.resolve(p.Inputs)
		if err != nil {
			return err
		}
		t := p.Inputs[at.Index]
		fill, err := t.DType().Bits(padding.Fill)
		if err != nil {
			return fmt.Errorf("the fill of input %d: %w", at.Index, err)
		}
		pad := p.padOf(at.Index)
		for earlier := range maxAxes {
			if pad.fills.has(earlier, at.Dim) {
				return invalid("the buckets pad input %d twice along dimension %d", at.Index, at.Dim)
			}
		}
		if pad.fills.dimsOn(number) != 0 && pad.fills.bits[number] != fill {
			return invalid("the buckets give input %d two fills on one axis", at.Index)
		}
		if i > 0 && t.Dim(at.Dim) != p.lengths[number] {
			return invalid("the inputs to pad are %d and %d long", p.lengths[number], t.Dim(at.Dim))
		}
		pad.fills.add(number, at.Dim, fill)
		p.lengths[number] = t.Dim(at.Dim)
	}
	return nil
}

// padOf returns an input's entry in p.pads, which it adds if there is none.
func (p *padded) padOf(index int) *paddedInput {
	for i := range p.pads {
		if p.pads[i].index == index {
			return &p.pads[i]
		}
	}
	p.pads = append(p.pads, paddedInput{index: index})
	return &p.pads[len(p.pads)-1]
}

// checkOutputs finds what it can before the step has run. The outputs' ranks are not known until then.
func (b *Buckets) checkOutputs() error {
	seen := make([]Axis, 0, 16)
	for number, axis := range b.axes() {
		for _, at := range axis.Outputs {
			if slices.Contains(seen, at) {
				return onAxis(number, errCutTwice(at))
			}
			seen = append(seen, at)
		}
	}
	return nil
}

func errCutTwice(at Axis) error {
	return invalid("the buckets cut output %d twice along dimension %d", at.Index, at.Dim)
}

func (r *Runner) runInBucket(ctx context.Context, s *platform.Stream, call *Call) ([]*platform.Tensor, error) {
	p, err := call.measure()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.cfg.Name, err)
	}
	if !p.chooseSizes() {
		return r.runEagerly(ctx, s, call, Oversize)
	}
	r.countPadding(&p)
	return p.run(ctx, r, s)
}

// chooseSizes puts the call in the smallest bucket that it fits in, and reports whether there is one.
func (p *padded) chooseSizes() bool {
	for number, axis := range p.Buckets.axes() {
		bucket, _ := slices.BinarySearch(axis.Sizes, p.lengths[number])
		if bucket == len(axis.Sizes) {
			return false
		}
		p.sizes[number] = axis.Sizes[bucket]
	}
	return true
}

func (r *Runner) countPadding(p *padded) {
	axes := 1 + len(p.Buckets.Others)
	used := cappedProduct(p.lengths[:axes])
	added := cappedProduct(p.sizes[:axes]) - used
	r.mu.Lock()
	defer r.mu.Unlock()
	// The counts stop at their largest value, so that they never fall.
	r.stats.Bucketed += min(used, math.MaxInt64-r.stats.Bucketed)
	r.stats.Padding += min(added, math.MaxInt64-r.stats.Padding)
}

// cappedProduct multiplies numbers that are not negative. It returns the largest int64 in place of overflowing.
func cappedProduct(factors []int) int64 {
	product := int64(1)
	for _, factor := range factors {
		if factor > 0 && product > math.MaxInt64/int64(factor) {
			product = math.MaxInt64
		} else {
			product *= int64(factor)
		}
	}
	return product
}
