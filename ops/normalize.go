package ops

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// Softmax returns exp(x), scaled so that it sums to 1 along a dimension.
func Softmax(s *platform.Scope, x *platform.Tensor, dim int) *platform.Tensor {
	o := begin(s, "Softmax")
	if o.lacksCompilerFor(x) {
		return o.reduceWithoutCompiler(softmaxKernel, x, dim)
	}
	return o.alongOne(x, dim, func(v value) value {
		share := codegen.Exp.Of(v.Sub(v.Reduce(codegen.Max)))
		return share.Mul(reciprocal(share.Reduce(codegen.Add)))
	})
}

// LogSoftmax returns the logarithm of [Softmax], and stays finite where that is too small to hold.
func LogSoftmax(s *platform.Scope, x *platform.Tensor, dim int) *platform.Tensor {
	return begin(s, "LogSoftmax").alongOne(x, dim, func(v value) value {
		shifted := v.Sub(v.Reduce(codegen.Max))
		return shifted.Sub(codegen.Log.Of(codegen.Exp.Of(shifted).Reduce(codegen.Add)))
	})
}

func (o *operation) alongOne(x *platform.Tensor, dim int, f func(value) value) *platform.Tensor {
	o.take("x", x, floats)
	axis := o.axis(x, dim)
	inRow := func(d int) bool { return d == axis }
	return o.byRows(x, inRow, func(p *program, at []index) value { return f(p.read(x, at...)) })
}

// byRows returns a tensor like x. Its elements may be computed from reductions over the dimensions that inRow reports.
func (o *operation) byRows(
	x *platform.Tensor, inRow func(dim int) bool, element func(p *program, at []index) value,
) *platform.Tensor {
	if o.refused {
		return nil
	}
	result := o.empty(x.DType(), x.Shape()...)
	o.launch(result, func(p *program, out codegen.Tensor) {
		at := p.loopsWith(x.Shape(), inRow)
		out.At(at...).Store(element(p, at))
	})
	return result
}

// NormConfig has what a normalization has learnt. The zero NormConfig is ready to use.
type NormConfig struct {
	// Weight scales the result, and Bias is then added. Either may be nil, or of another float type than x.
	Weight, Bias *platform.Tensor
	// Epsilon is added to the variance. Zero means 1e-5.
	Epsilon float64
}

// takeNorm checks x, and that the norm's tensors broadcast to a shape.
func (o *operation) takeNorm(x *platform.Tensor, n NormConfig, shape []int) {
	o.take("x", x, floats)
	for _, t := range []*platform.Tensor{n.Weight, n.Bias} {
		if t == nil {
			continue
		}
		o.take("the weight or the bias", t, floats)
		if !broadcastsTo(t, shape) {
			o.refuse("for %v, the weight or the bias %v must broadcast to %v", x, t, shape)
		}
	}
}

// normalized divides by the deviation, and applies the norm's tensors at those indices.
func (p *program) normalized(centred, variance value, n NormConfig, at ...index) value {
	dtype := centred.DType()
	v := centred.Mul(rsqrt(variance.Add(p.scalar(dtype, cmp.Or(n.Epsilon, 1e-5)))))
	if n.Weight != nil {
		v = v.Mul(p.read(n.Weight, at...).Cast(dtype))
	}
	if n.Bias != nil {
		v = v.Add(p.read(n.Bias, at...).Cast(dtype))
	}
	return v
}

// mean returns the mean of v over a row of that length.
func (p *program) mean(v value, length int) value {
	return v.Reduce(codegen.Add).Div(p.scalar(v.DType(), float64(length)))
}

// LayerNorm gives x a mean of 0 and a variance of 1 over the dimensions from the given one on, which is most often -1.
// The norm's tensors are broadcast to x.
func LayerNorm(s *platform.Scope, x *platform.Tensor, from int, n NormConfig) *platform.Tensor {
	return begin(s, "LayerNorm").normalizeLast(x, from, n, true)
}

// RMSNorm is [LayerNorm] without subtracting the mean: it divides x by its root mean square.
func RMSNorm(s *platform.Scope, x *platform.Tensor, from int, n NormConfig) *platform.Tensor {
	return begin(s, "RMSNorm").normalizeLast(x, from, n, false)
}

func (o *operation) normalizeLast(x *platform.Tensor, from int, n NormConfig, centre bool) *platform.Tensor {
	o.takeNorm(x, n, x.Shape())
	first := o.axis(x, from)
	inRow := func(d int) bool { return d >= first }
	return o.byRows(x, inRow, func(p *program, at []index) value {
		length := product(x.Shape()[first:])
		v := p.read(x, at...)
		if centre {
			v = v.Sub(p.mean(v, length))
		}
		return p.normalized(v, p.mean(v.Mul(v), length), n, at...)
	})
}

// takeChannels is takeNorm for a batch × channels × … tensor.
func (o *operation) takeChannels(x *platform.Tensor, n NormConfig) {
	o.takeNorm(x, n, []int{x.Dim(1)})
	if rankOf(x) < 2 {
		o.refuse("%v is not batch × channels × …", x)
	}
}

// GroupNorm takes a batch × channels × … tensor, and cuts its channels into groups. It gives each group of each sample
// a mean of 0 and a variance of 1. The norm's tensors have an element for each channel. With a group for each channel
// it is instance normalization.
func GroupNorm(s *platform.Scope, x *platform.Tensor, groups int, n NormConfig) *platform.Tensor {
	o := begin(s, "GroupNorm")
	o.takeChannels(x, n)
	if groups < 1 || x.Dim(1)%groups != 0 {
		o.refuse("the channels of %v do not make %d groups", x, groups)
	}
	if o.refused {
		return nil
	}
	result := o.empty(x.DType(), x.Shape()...)
	o.launch(result, func(p *program, out codegen.Tensor) {
		perGroup := x.Dim(1) / groups
		sample, group := p.Loop(codegen.Outer, x.Dim(0)), p.Loop(codegen.Outer, groups)
		channel := group.Times(perGroup).Plus(p.Loop(codegen.Inner, perGroup))
		at := slices.Concat([]index{sample, channel}, p.Loops(codegen.Inner, x.Shape()[2:]...))
		length := perGroup * product(x.Shape()[2:])
		v := p.read(x, at...)
		v = v.Sub(p.mean(v, length))
		out.At(at...).Store(p.normalized(v, p.mean(v.Mul(v), length), n, channel))
	})
	return result
}

// BatchNorm normalizes a batch × channels × … tensor by the mean and the variance that training found. They and the
// norm's tensors have an element for each channel.
func BatchNorm(s *platform.Scope, x, mean, variance *platform.Tensor, n NormConfig) *platform.Tensor {
	o := begin(s, "BatchNorm")
	o.takeChannels(x, n)
	o.take("mean", mean, floats)
	o.take("variance", variance, floats)
	channels := []int{x.Dim(1)}
	if !slices.Equal(mean.Shape(), channels) || !slices.Equal(variance.Shape(), channels) {
		o.refuse("the mean %v and the variance %v must have an element for each channel of %v", mean, variance, x)
	}
	return o.generate(x.DType(), x.Shape(), func(p *program, at []index) value {
		v := p.read(x, at...)
		centred := v.Sub(p.read(mean, at[1]).Cast(v.DType()))
		return p.normalized(centred, p.read(variance, at[1]).Cast(v.DType()), n, at[1])
	})
}
