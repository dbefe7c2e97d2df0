package ops

import (
	"slices"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// PoolConfig describes the window of a pooling. Each list has a number for each spatial dimension, or one for all.
type PoolConfig struct {
	Size []int
	// Stride defaults to Size, and Dilation to 1.
	Stride, Dilation []int
	// Padding is added at both ends, unless PaddingAfter says what to add at the far one.
	Padding, PaddingAfter []int
	// Ceil keeps a last window that runs past the padding, unless it starts beyond the input.
	Ceil bool
	// CountPadding has [AvgPool] count the padding among its terms, as zeros. That is PyTorch's default.
	CountPadding bool
	// ChannelsLast says that x and the result are batch × spatial dimensions × channels. An error describes x with its
	// channels moved back.
	ChannelsLast bool
}

// MaxPool returns the largest value in each window of a batch × channels × … tensor, which has one to three spatial
// dimensions. Padding is less than any value. To pool over the whole of them, use [ReduceMax].
func MaxPool(s *platform.Scope, x *platform.Tensor, cfg PoolConfig) *platform.Tensor {
	o := begin(s, "MaxPool")
	o.take("x", x, numbers)
	return o.pool(x, cfg, func(p *program, v, inside, _ value) value {
		least := p.extreme(x.DType(), -1).Cast(v.DType())
		return inside.Choose(v, least).Reduce(codegen.Max)
	})
}

// AvgPool is like [MaxPool], but returns each window's mean.
func AvgPool(s *platform.Scope, x *platform.Tensor, cfg PoolConfig) *platform.Tensor {
	o := begin(s, "AvgPool")
	o.take("x", x, floats)
	return o.pool(x, cfg, func(_ *program, v, counted, withinPadding value) value {
		if cfg.CountPadding {
			counted = withinPadding
		}
		terms := counted.Choose(v.Like(1), v.Like(0)).Reduce(codegen.Add)
		return v.Reduce(codegen.Add).Div(terms)
	})
}

// pool has combine reduce each window. It is given an element, which is zero outside the input, whether that is inside
// the input, and whether it is inside the padded input.
func (o *operation) pool(
	x *platform.Tensor, cfg PoolConfig, combine func(p *program, v, inside, withinPadding value) value,
) *platform.Tensor {
	if len(cfg.Stride) == 0 {
		cfg.Stride = cfg.Size
	}
	if cfg.ChannelsLast {
		x = o.moveLast(x, 1)
	}
	windows := o.windows(x, cfg.Size, cfg.Stride, cfg.Dilation, cfg.Padding, cfg.PaddingAfter)
	if o.refused {
		return nil
	}
	extended := slices.Clone(windows)
	for d, w := range windows {
		length := x.Dim(2 + d)
		lastStart := ceilDiv(max(w.before+length+w.after-w.reach(), 0), w.stride) * w.stride
		overhang := lastStart + w.reach() - (w.before + length + w.after)
		if cfg.Ceil && lastStart < w.before+length && overhang < w.stride {
			extended[d].after += overhang
		}
	}
	shape := slices.Concat(x.Shape()[:2], o.slide(x, extended))
	if o.refused {
		return nil
	}
	result, channelsFirst := o.emptyImages(x.DType(), shape, cfg.ChannelsLast)
	o.launch(channelsFirst, func(p *program, out codegen.Tensor) {
		at := p.Loops(codegen.Outer, result.Shape()...)
		if cfg.ChannelsLast {
			last := len(at) - 1
			at = slices.Concat(at[:1], at[last:], at[1:last])
		}
		source := slices.Clone(at)
		var withinPadding value
		for d, w := range windows {
			source[2+d] = w.source(at[2+d], p.Loop(codegen.Inner, w.size))
			withinPadding = withinPadding.And(p.Within(source[2+d].Shift(w.before), w.before+x.Dim(2+d)+w.after))
		}
		inside := p.inside(source, x.Shape())
		v := p.tensor(x).At(source...).If(inside).Load().Cast(sumType(x.DType()))
		out.At(at...).Store(combine(p, v, inside, withinPadding))
	})
	return result
}
