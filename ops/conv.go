package ops

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// ConvConfig describes a convolution. Each list has a number for each spatial dimension, or one for all. The zero value
// is a plain convolution with no padding.
type ConvConfig struct {
	// Stride and Dilation default to 1.
	Stride, Dilation []int
	// Padding is the zeros at both ends, unless PaddingAfter says how many are at the far one. [ConvTranspose] takes
	// that much off its result.
	Padding, PaddingAfter []int
	// OutputPadding lengthens the result of ConvTranspose at the far end.
	OutputPadding []int
	// Groups cuts the channels into that many separate convolutions. Zero means 1.
	Groups int
	// ChannelsLast says that x and the result are batch × spatial dimensions × channels, and that the weights'
	// dimension of input channels has been moved to the end too. The terms of a sum are then adjacent in memory, which
	// suits tensor cores. An error describes the operands with their channels moved back.
	ChannelsLast bool
}

// A convolution is one that has been checked, in either direction.
type convolution struct {
	x, weight, bias *platform.Tensor
	windows         []window
	// inputs and outputs count the channels of one group.
	groups, inputs, outputs int
	// channelsLast orders the result's memory and the loops. The tensors above are views with their channels first.
	channelsLast bool
}

func (o *operation) takeConvolution(x, weight, bias *platform.Tensor, cfg ConvConfig, transposed bool) convolution {
	o.take("x", x, floats)
	o.takeLike("weight", weight, x)
	if cfg.ChannelsLast {
		x = o.moveLast(x, 1)
		weight = o.moveLast(weight, lo.Ternary(transposed, 0, 1))
	}
	c := convolution{x: x, weight: weight, bias: bias, groups: cmp.Or(cfg.Groups, 1), channelsLast: cfg.ChannelsLast}
	if rankOf(weight) != rankOf(x) || rankOf(x) < 3 || c.groups < 1 || weight.Dim(0)%c.groups != 0 {
		o.refuse("%v and %v are not an input and the weights of a convolution in %d groups", x, weight, c.groups)
		return c
	}
	c.outputs, c.inputs = weight.Dim(0)/c.groups, weight.Dim(1)
	if transposed {
		c.outputs, c.inputs = c.inputs, c.outputs
	}
	if x.Dim(1) != c.groups*c.inputs {
		o.refuse("%v has %d channels, and the weights %v in %d groups take %d",
			x, x.Dim(1), weight, c.groups, c.groups*c.inputs)
	}
	o.takeShaped("the bias", bias, weight, c.groups*c.outputs)
	c.windows = o.windows(x, weight.Shape()[2:], cfg.Stride, cfg.Dilation, cfg.Padding, cfg.PaddingAfter)
	return c
}

// Conv slides the weights over x, as PyTorch's conv1d, conv2d and conv3d do. x is batch × channels × one to three
// spatial dimensions, and weight is outputs × channels ÷ groups × the window's size. bias has an element for each
// output, and may be nil. With ChannelsLast, weight is outputs × the window's size × channels ÷ groups.
func Conv(s *platform.Scope, x, weight, bias *platform.Tensor, cfg ConvConfig) *platform.Tensor {
	o := begin(s, "Conv")
	conv := o.takeConvolution(x, weight, bias, cfg, false)
	if len(cfg.OutputPadding) > 0 {
		o.refuse("only ConvTranspose takes OutputPadding")
	}
	spatial := o.slide(conv.x, conv.windows)
	if o.refused {
		return nil
	}
	shape := slices.Concat([]int{x.Dim(0), weight.Dim(0)}, spatial)
	result, channelsFirst := o.emptyImages(x.DType(), shape, cfg.ChannelsLast)
	o.launch(channelsFirst, conv.write)
	return result
}

// write makes a product of it. A row is a place of the window, a column is an output, and the terms are the window.
func (conv convolution) write(p *program, out codegen.Tensor) {
	x, sizes, spatial := conv.x, conv.weight.Shape()[2:], out.Layout().Shape()[2:]
	c := p.contraction(x.DType(), x.Dim(0)*product(spatial), conv.outputs, conv.inputs*product(sizes))
	sample := c.loop(codegen.Row, x.Dim(0))
	var group, output, input index
	var places, taps []index
	inMemoryOrder(conv.channelsLast, func() {
		group = c.loop(codegen.Outer, conv.groups)
		output = group.Times(conv.outputs).Plus(c.loop(codegen.Column, conv.outputs))
		input = c.loop(codegen.Inner, conv.inputs)
	}, func() {
		places = c.loops(codegen.Row, spatial...)
		taps = c.loops(codegen.Inner, sizes...)
	})

	source := []index{sample, group.Times(conv.inputs).Plus(input)}
	for d, w := range conv.windows {
		source = append(source, w.source(places[d], taps[d]))
	}
	a := p.tensor(x).At(source...).If(p.inside(source, x.Shape())).Load()
	b := p.tensor(conv.weight).At(slices.Concat([]index{output, input}, taps)...).Load()
	out.At(slices.Concat([]index{sample, output}, places)...).Store(p.plusBias(c.sum(a, b), conv.bias, output))
}

// ConvTranspose spreads each element of x over a window of the result, as PyTorch's conv_transpose1d, 2d and 3d do.
// weight is channels × outputs ÷ groups × the window's size or, with ChannelsLast, outputs ÷ groups × the window's size
// × channels. The rest is as for [Conv].
//
// The window is filled up with zeros to whole strides, and so are the gaps that dilation leaves. A NaN or an infinity
// in x therefore makes a NaN of the results under those zeros too.
func ConvTranspose(s *platform.Scope, x, weight, bias *platform.Tensor, cfg ConvConfig) *platform.Tensor {
	o := begin(s, "ConvTranspose")
	conv := o.takeConvolution(x, weight, bias, cfg, true)
	if o.refused {
		return nil
	}
	// The kernel writes whole strides, and the ends are then cut off.
	x, weight = conv.x, conv.weight
	firstSpatial := lo.Ternary(cfg.ChannelsLast, 1, 2)
	shape := []int{x.Dim(0), conv.groups * conv.outputs}
	var crops []platform.View
	for d, extra := range o.perDimension(x, "output padding", cfg.OutputPadding, []int{0}, 0) {
		w, inputs := conv.windows[d], x.Dim(2+d)
		length := (inputs-1)*w.stride + w.reach() + extra - w.before - w.after
		if length < 1 || inputs == 0 || inputs > maxWindowSetting {
			o.refuse("dimension %d of %v, with the weights %v and padding of %d and %d, gives a length of %d",
				2+d, x, weight, w.before, w.after, length)
		}
		skipped := w.before % w.stride
		if conv.takesHalves(w) {
			skipped = 0
		}
		shape = append(shape, ceilDiv(skipped+length, w.stride)*w.stride)
		crops = append(crops, platform.Slice(firstSpatial+d, skipped, skipped+length))
	}
	if o.refused {
		return nil
	}
	result, channelsFirst := o.emptyImages(x.DType(), shape, cfg.ChannelsLast)
	o.launch(channelsFirst, conv.writeTransposed)
	return packed(s, s.View(result, crops...), x.DType())
}

// takesHalves reports whether each half of a stride is a product of its own. That is for padding that takes half a
// stride off the result, as most upsampling does. Nothing is then left to cut off, so that a graph can join what
// follows to the kernel. Three dimensions would need too many loops.
func (conv convolution) takesHalves(w window) bool {
	return conv.channelsLast && len(conv.windows) < 3 && w.stride == 2*(w.before%w.stride)
}

// writeTransposed makes a product with no wasted terms. Place step×stride + phase of the result gets element step −
// back of the input, times element back×stride + phase of the window. So a row is a step, and a column an output and a
// phase.
func (conv convolution) writeTransposed(p *program, out codegen.Tensor) {
	x := conv.x
	var steps, halves, phases, backs []int
	for d, w := range conv.windows {
		steps = append(steps, out.Layout().Dim(2+d)/w.stride)
		halves = append(halves, lo.Ternary(conv.takesHalves(w), 2, 1))
		phases = append(phases, w.stride/halves[d])
		backs = append(backs, ceilDiv(w.reach(), w.stride))
	}
	c := p.contraction(x.DType(), x.Dim(0)*product(steps), conv.outputs*product(phases), conv.inputs*product(backs))
	sample := c.loop(codegen.Row, x.Dim(0))
	var group, output, input index
	var places, sources, distances []index
	inMemoryOrder(conv.channelsLast, func() {
		group = c.loop(codegen.Outer, conv.groups)
		output = c.loop(codegen.Column, conv.outputs)
		input = group.Times(conv.inputs).Plus(c.loop(codegen.Inner, conv.inputs))
	}, func() {
		for d, w := range conv.windows {
			step := c.loop(codegen.Row, steps[d])
			var half, start index
			if halves[d] == 2 {
				// The first half starts in the middle of one element's stride, and the second at the next one's start.
				half = c.loop(codegen.Outer, 2)
				start = half.Times(-phases[d]).Shift(phases[d])
			}
			phase := c.loop(codegen.Column, phases[d])
			back := c.loop(codegen.Inner, backs[d])
			places = append(places, step.Times(w.stride).Plus(half.Times(phases[d])).Plus(phase))
			sources = append(sources, step.Plus(half).Plus(back.Times(-1)).Shift(w.before/w.stride))
			distances = append(distances, back.Times(w.stride).Plus(start).Plus(phase))
		}
	})

	target := slices.Concat([]index{sample, group.Times(conv.outputs).Plus(output)}, places)
	source := slices.Concat([]index{sample, input}, sources)
	a := p.tensor(x).At(source...).If(p.inside(source, x.Shape())).Load()
	b := conv.weightAt(p, input, output, distances)
	out.At(target...).Store(p.plusBias(c.sum(a, b), conv.bias, target[1]))
}

// weightAt returns the weight that lies at those distances into the window, or zero if none does.
func (conv convolution) weightAt(p *program, input, output index, distances []index) value {
	at := []index{input, output}
	for d, w := range conv.windows {
		if w.dilation == 1 {
			at = append(at, distances[d])
		} else {
			at = append(at, index{})
		}
	}
	weight := p.tensor(conv.weight).At(at...)
	for d, w := range conv.windows {
		weight = weight.If(p.Within(distances[d], w.reach()))
		if w.dilation > 1 {
			distance := p.Position(distances[d])
			dilation := distance.Like(float64(w.dilation))
			tap := distance.Div(dilation)
			weight = weight.Along(2+d, tap).If(tap.Mul(dilation).Equal(distance))
		}
	}
	return weight.Load()
}
