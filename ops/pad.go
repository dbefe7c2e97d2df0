package ops

import (
	"slices"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A PadMode says what padding is made of. The examples pad 1 2 3 by two on each side.
type PadMode int

// The kinds of padding.
const (
	PadConstant PadMode = iota // 0 0 1 2 3 0 0, or [PadConfig.Value] in place of 0
	PadReflect                 // 3 2 1 2 3 2 1
	PadEdge                    // 1 1 1 2 3 3 3
	PadWrap                    // 2 3 1 2 3 1 2
)

// PadConfig describes padding.
type PadConfig struct {
	// Before and After count the elements to add at each end of the last dimensions, in the dimensions' order. They
	// may differ in length. A negative count removes elements, ahead of any padding.
	Before, After []int
	Mode          PadMode
	Value         float64
}

// Pad returns x, of any type, with elements added at its edges.
func Pad(s *platform.Scope, x *platform.Tensor, cfg PadConfig) *platform.Tensor {
	o := begin(s, "Pad")
	o.take("x", x, everyType)
	fill := bitsOf(o, x.DType(), cfg.Value)
	rank := rankOf(x)
	if len(cfg.Before) > rank || len(cfg.After) > rank {
		o.refuse("%v has too few dimensions for padding of %v and %v", x, cfg.Before, cfg.After)
	}
	if cfg.Mode < PadConstant || cfg.Mode > PadWrap {
		o.refuse("there is no mode %d", cfg.Mode)
	}
	if o.refused {
		return nil
	}

	before := slices.Concat(make([]int, rank-len(cfg.Before)), cfg.Before)
	after := slices.Concat(make([]int, rank-len(cfg.After)), cfg.After)
	shape := x.Shape()
	var crops []platform.View
	for d, n := range x.Shape() {
		from, to := max(-before[d], 0), n-max(-after[d], 0)
		if min(before[d], after[d]) < -n || from > to || max(before[d], after[d]) > kernel.MaxBytes {
			o.refuse("dimension %d of %v cannot be padded by %d and %d", d, x, before[d], after[d])
			return nil
		}
		crops = append(crops, platform.Slice(d, from, to))
		shape[d] = before[d] + n + after[d]
		if from == to && shape[d] > 0 && cfg.Mode != PadConstant {
			o.refuse("dimension %d of %v has no elements to pad with", d, x)
		}
	}
	kept := s.View(x, crops...)
	return o.generate(x.DType(), shape, func(p *program, at []index) value {
		source := make([]index, rank)
		for d := range source {
			source[d] = at[d].Shift(-max(before[d], 0))
		}
		if cfg.Mode != PadConstant {
			return p.folded(kept, source, shape, cfg.Mode)
		}
		inside := p.inside(source, kept.Shape())
		return inside.Choose(p.tensor(kept).At(source...).If(inside).Load(), p.Scalar(x.DType(), fill))
	})
}

// inside returns whether each index is within its length.
func (p *program) inside(at []index, lengths []int) (all value) {
	for d, n := range lengths {
		all = all.And(p.Within(at[d], n))
	}
	return all
}

// folded returns the element of x that stands for one which may be outside it.
func (p *program) folded(x *platform.Tensor, at []index, paddedShape []int, mode PadMode) value {
	fixed := slices.Clone(at)
	var padded []int
	for d, n := range x.Shape() {
		if paddedShape[d] != n {
			fixed[d] = index{}
			padded = append(padded, d)
		}
	}
	element := p.tensor(x).At(fixed...)
	for _, d := range padded {
		position, n := p.Position(at[d]), x.Dim(d)
		switch mode {
		case PadEdge:
			position = codegen.Min.Of(relu(position), p.Size(n-1))
		case PadWrap:
			position = codegen.Rem.Of(codegen.Rem.Of(position, p.Size(n)).Add(p.Size(n)), p.Size(n))
		default:
			period := p.Size(2 * (n - 1))
			phase := codegen.Rem.Of(abs(position), period)
			position = codegen.Min.Of(phase, period.Sub(phase))
		}
		element = element.Along(d, position)
	}
	return element.Load()
}
