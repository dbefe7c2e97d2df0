package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// Buckets lets calls of many lengths share a few graphs. The step gets a copy of each chosen
// input, padded to the next size, whether it is replayed or run eagerly; what it writes there is
// copied back. A call that is longer than every size runs eagerly, as it is.
type Buckets struct {
	// Sizes rise.
	Sizes []int
	// Inputs chooses what is padded. They must be equally long.
	Inputs []Padding
	// Outputs chooses what is cut back to that length. The others are returned whole.
	Outputs []Axis
}

// An Axis is a dimension of one of a call's inputs or outputs. A negative Dim counts from the end.
type Axis struct{ Index, Dim int }

// A Padding is an input to pad, and the value of its new elements.
type Padding struct {
	Axis
	Fill float64
}

func (a Axis) of(tensors []*platform.Tensor) (*platform.Tensor, error) {
	if a.Index < 0 || a.Index >= len(tensors) {
		return nil, invalid("the buckets name tensor %d of %d", a.Index, len(tensors))
	}
	t := tensors[a.Index]
	if t.Device() == nil {
		return nil, invalid("the buckets name tensor %d, which is nil", a.Index)
	}
	if rank := t.Layout().Rank(); a.Dim < -rank || a.Dim >= rank {
		return nil, invalid("the buckets name dimension %d of %v", a.Dim, t)
	}
	return t, nil
}

// length checks the buckets against a call's inputs, and returns how long those are.
func (b *Buckets) length(inputs []*platform.Tensor) (length int, _ error) {
	if len(b.Sizes) == 0 || b.Sizes[0] < 1 || !slices.IsSorted(b.Sizes) || len(b.Inputs) == 0 {
		return 0, invalid("buckets need an input to pad, and positive sizes that rise, not %v", b.Sizes)
	}
	for i, p := range b.Inputs {
		t, err := p.of(inputs)
		if err != nil {
			return 0, err
		}
		_, err = t.DType().Bits(p.Fill)
		switch {
		case err != nil:
			return 0, fmt.Errorf("the fill of input %d: %w", p.Index, err)
		case slices.ContainsFunc(b.Inputs[:i], func(earlier Padding) bool { return earlier.Index == p.Index }):
			return 0, invalid("the buckets pad input %d twice", p.Index)
		case i > 0 && t.Dim(p.Dim) != length:
			return 0, invalid("the inputs to pad are %d and %d long", length, t.Dim(p.Dim))
		}
		length = t.Dim(p.Dim)
	}
	for i, a := range b.Outputs {
		if slices.Contains(b.Outputs[:i], a) {
			return 0, invalid("the buckets cut output %d twice", a.Index)
		}
	}
	return length, nil
}

func (r *Runner) runInBucket(ctx context.Context, s *platform.Stream, call *Call) ([]*platform.Tensor, error) {
	length, err := call.Buckets.length(call.Inputs)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.cfg.Name, err)
	}
	bucket, _ := slices.BinarySearch(call.Buckets.Sizes, length)
	if bucket == len(call.Buckets.Sizes) {
		return r.runEagerly(ctx, s, call, Oversize)
	}
	size := call.Buckets.Sizes[bucket]
	r.mu.Lock()
	r.stats.Bucketed += int64(length)
	r.stats.Padding += int64(size - length)
	r.mu.Unlock()
	return padded{*call, length, size}.run(ctx, r, s)
}

// padded is a call of some length in a bucket of some size.
type padded struct {
	Call
	length, size int
}

// shape returns an input's shape once it is padded.
func (p padded) shape(pad Padding) []int {
	shape := p.Inputs[pad.Index].Shape()
	shape[(pad.Dim+len(shape))%len(shape)] = p.size
	return shape
}

func (p padded) run(ctx context.Context, r *Runner, s *platform.Stream) (out []*platform.Tensor, err error) {
	// An input that is just as its copy would be needs none.
	pads := slices.DeleteFunc(slices.Clone(p.Buckets.Inputs), func(pad Padding) bool {
		t := p.Inputs[pad.Index]
		dense, _ := kernel.NewLayout(t.DType(), t.Shape()...)
		return p.length == p.size && t.Layout().Equal(dense) && t.Alignment() == kernel.MaxAlign && !t.IsPinned()
	})
	if len(pads) == 0 {
		call := p.Call
		out, err = r.serve(ctx, s, nil, &call)
	} else {
		out, err = p.runOnCopies(ctx, r, s, pads)
	}
	if err == nil {
		err = p.cut(out)
	}
	if err != nil {
		return nil, errors.Join(err, platform.Free(out...))
	}
	return out, nil
}

func (p padded) runOnCopies(
	ctx context.Context, r *Runner, s *platform.Stream, pads []Padding,
) ([]*platform.Tensor, error) {
	copies, err := s.Run(ctx, func(s *platform.Scope, in []*platform.Tensor) (copies []*platform.Tensor, _ error) {
		for _, pad := range pads {
			t := in[pad.Index]
			fill, _ := t.DType().Bits(pad.Fill) // it has been checked
			copies = append(copies, s.Empty(t.DType(), p.shape(pad)...))
			resize(s, copies[len(copies)-1], t, pad.Dim, fill)
		}
		return copies, nil
	}, p.Inputs...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = platform.Free(copies...) }() // nothing else can have freed them

	call := p.Call
	call.Inputs = slices.Clone(p.Inputs)
	for i, pad := range pads {
		call.Inputs[pad.Index] = copies[i]
	}
	given := slices.Concat(call.Inputs, call.Resident)
	before := make([]uint64, len(given))
	for i, t := range given {
		before[i] = t.Version()
	}
	out, err := r.serve(ctx, s, nil, &call)
	// Writes that were made before an error stand, as they would without buckets.
	written := func(i int) bool { return given[i].Version() != before[i] }
	for i, pad := range pads {
		if err == nil {
			err = p.checkAliases(pad.Index, written)
		}
		if written(pad.Index) {
			copyErr := copyBack(context.WithoutCancel(ctx), s, p.Inputs[pad.Index], copies[i], pad.Dim)
			err = cmp.Or(err, copyErr)
		}
	}
	return out, err
}

// checkAliases refuses a result that the copy may have falsified, by hiding a write from an overlapping tensor.
func (p padded) checkAliases(copied int, written func(int) bool) error {
	for i, t := range slices.Concat(p.Inputs, p.Resident) {
		if i != copied && (written(i) || written(copied)) && t.Overlaps(p.Inputs[copied]) {
			return invalid("input %d is padded and overlaps tensor %d, and the step has written to their storage",
				copied, i)
		}
	}
	return nil
}

func copyBack(ctx context.Context, s *platform.Stream, original, padded *platform.Tensor, dim int) error {
	_, err := s.Run(ctx, func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		resize(s, in[0], in[1], dim, 0)
		return nil, nil
	}, original, padded)
	return err
}

// cut replaces the chosen outputs by views of the call's length.
func (p padded) cut(out []*platform.Tensor) error {
	for _, axis := range p.Buckets.Outputs {
		whole, err := axis.of(out)
		if err != nil {
			return err
		}
		if whole.Dim(axis.Dim) != p.size {
			return invalid("output %d is %v, whose dimension %d is not the bucket's %d",
				axis.Index, whole, axis.Dim, p.size)
		}
		if p.length == p.size {
			continue
		}
		view, err := whole.View(platform.Slice(axis.Dim, 0, p.length))
		if err != nil {
			return err
		}
		out[axis.Index] = view
		if err := platform.Free(whole); err != nil {
			return err
		}
	}
	return nil
}
