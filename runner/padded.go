package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// padded is a call of some lengths in a bucket of some sizes.
type padded struct {
	Call
	// pads has an entry for each input that is on an axis.
	pads           []paddedInput
	lengths, sizes extents
}

// A paddedInput is the index of an input, and how it is padded.
type paddedInput struct {
	index int
	fills fills
}

// shape returns an input's shape once it is padded.
func (p *padded) shape(pad paddedInput) []int {
	shape := p.Inputs[pad.index].Shape()
	for number, size := range p.sizes {
		for dim := range shape {
			if pad.fills.has(number, dim) {
				shape[dim] = size
			}
		}
	}
	return shape
}

// needsCopy reports whether an input differs in any way from its padded copy.
func (p *padded) needsCopy(pad paddedInput) bool {
	for number, size := range p.sizes {
		if pad.fills.dimsOn(number) != 0 && p.lengths[number] != size {
			return true
		}
	}
	t := p.Inputs[pad.index]
	dense, _ := kernel.NewLayout(t.DType(), t.Shape()...) // a tensor's own shape is valid
	return !t.Layout().Equal(dense) || t.Alignment() != kernel.MaxAlign || t.IsPinned()
}

func (p *padded) run(ctx context.Context, r *Runner, s *platform.Stream) (out []*platform.Tensor, err error) {
	pads := p.pads
	usedAsItIs := func(pad paddedInput) bool { return !p.needsCopy(pad) }
	if slices.ContainsFunc(pads, usedAsItIs) {
		pads = slices.DeleteFunc(slices.Clone(pads), usedAsItIs) // Prepare shares p.pads among sizes
	}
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

func (p *padded) runOnCopies(
	ctx context.Context, r *Runner, s *platform.Stream, pads []paddedInput,
) ([]*platform.Tensor, error) {
	copies, err := p.copyInputs(ctx, s, pads)
	if err != nil {
		return nil, err
	}
	defer func() { _ = platform.Free(copies...) }() // nothing else can have freed them

	call := p.Call
	call.Inputs = slices.Clone(p.Inputs)
	for i, pad := range pads {
		call.Inputs[pad.index] = copies[i]
	}
	given := slices.Concat(call.Inputs, call.Resident)
	before := make([]uint64, len(given))
	for i, t := range given {
		before[i] = t.Version()
	}
	out, err := r.serve(ctx, s, nil, &call)

	written := func(i int) bool { return given[i].Version() != before[i] }
	var pairs []*platform.Tensor
	for i, pad := range pads {
		if err == nil {
			err = p.checkAliases(pad.index, written)
		}
		if written(pad.index) {
			pairs = append(pairs, p.Inputs[pad.index], copies[i])
		}
	}
	// Writes that were made before an error stand, as they would without buckets.
	if len(pairs) > 0 {
		copyErr := copyBack(context.WithoutCancel(ctx), s, pairs)
		err = cmp.Or(err, copyErr)
	}
	return out, err
}

// copyInputs returns a padded copy of each of those inputs.
func (p *padded) copyInputs(ctx context.Context, s *platform.Stream, pads []paddedInput) ([]*platform.Tensor, error) {
	return s.Run(ctx, func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		out := make([]*platform.Tensor, len(pads))
		copies := make([]resizedCopy, 0, maxCopies)
		for i, pad := range pads {
			original := in[pad.index]
			out[i] = s.Empty(original.DType(), p.shape(pad)...)
			copies = append(copies, resizedCopy{out: out[i], in: original, fills: pad.fills})
		}
		resize(s, copies)
		return out, nil
	}, p.Inputs...)
}

// checkAliases refuses a result that the copy may have falsified, by hiding a write from an overlapping tensor.
func (p *padded) checkAliases(copied int, written func(int) bool) error {
	for i, t := range slices.Concat(p.Inputs, p.Resident) {
		if i != copied && (written(i) || written(copied)) && t.Overlaps(p.Inputs[copied]) {
			return invalid("input %d is padded and overlaps tensor %d, and the step has written to their storage",
				copied, i)
		}
	}
	return nil
}

// copyBack copies padded inputs to their originals. In pairs, each original is followed by its padded copy.
func copyBack(ctx context.Context, s *platform.Stream, pairs []*platform.Tensor) error {
	_, err := s.Run(ctx, copyBackStep, pairs...)
	if err != nil && len(pairs) > 2 {
		// An original that cannot be written, such as a broadcast, must not lose the others their writes.
		for pair := range slices.Chunk(pairs, 2) {
			_, _ = s.Run(ctx, copyBackStep, pair...) // the first error is the one to report
		}
	}
	return err
}

func copyBackStep(s *platform.Scope, pairs []*platform.Tensor) ([]*platform.Tensor, error) {
	copies := make([]resizedCopy, 0, maxCopies)
	for pair := range slices.Chunk(pairs, 2) {
		copies = append(copies, resizedCopy{out: pair[0], in: pair[1]})
	}
	resize(s, copies)
	return nil, nil
}

// cut replaces the chosen outputs by views of the call's lengths.
func (p *padded) cut(out []*platform.Tensor) error {
	done := make([]Axis, 0, 16)
	for number, axis := range p.Buckets.axes() {
		for _, named := range axis.Outputs {
			at, err := named.resolve(out)
			if err != nil {
				return onAxis(number, err)
			}
			if slices.Contains(done, at) {
				return onAxis(number, errCutTwice(at))
			}
			done = append(done, at)
			err = cutOutput(out, named, p.lengths[number], p.sizes[number])
			if err != nil {
				return onAxis(number, err)
			}
		}
	}
	return nil
}

// cutOutput cuts one dimension of one output from size to length.
func cutOutput(out []*platform.Tensor, at Axis, length, size int) error {
	whole := out[at.Index]
	if whole.Dim(at.Dim) != size {
		return invalid("output %d is %v, whose dimension %d is not the bucket's %d", at.Index, whole, at.Dim, size)
	}
	if length == size {
		return nil
	}
	view, err := whole.View(platform.Slice(at.Dim, 0, length))
	if err != nil {
		return err
	}
	out[at.Index] = view
	return platform.Free(whole)
}
