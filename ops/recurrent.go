package ops

import (
	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// Recurrent is one layer of an [LSTM] or a [GRU], in one direction. Its tensors are laid out as PyTorch's are: the rows
// of each gate in turn.
type Recurrent struct {
	// InputWeight is gates×hidden × inputs, and HiddenWeight gates×hidden × hidden.
	InputWeight, HiddenWeight *platform.Tensor
	// InputBias and HiddenBias have gates×hidden elements. Either may be nil.
	InputBias, HiddenBias *platform.Tensor
	// ONNXOrder says that the gates come as in ONNX: input, output, forget and cell, or update, reset and new.
	ONNXOrder bool
	// Reverse takes the steps from the last to the first. The output stays in the input's order.
	Reverse bool
	// ResetFirst has a GRU apply its reset gate to the state before the product, instead of after it as PyTorch does.
	ResetFirst bool
}

// LSTM runs a layer over x, which is steps × batch × inputs. Its gates are input, forget, cell and output. The states
// h and c are batch × hidden, and nil stands for zeros. It returns h after every step, and both states after the last.
//
// On a GPU it launches two kernels for each step.
func LSTM(
	s *platform.Scope, x *platform.Tensor, layer Recurrent, h, c *platform.Tensor,
) (y, lastH, lastC *platform.Tensor) {
	o := begin(s, "LSTM")
	o.takeRecurrent(x, layer, 4, h, c)
	if layer.ResetFirst {
		o.refuse("only a GRU takes ResetFirst")
	}
	if o.refused {
		return nil, nil, nil
	}
	y, last := o.recur(x, layer, []*platform.Tensor{h, c}, layer.lstmStep)
	return y, last[0], last[1]
}

// GRU is like [LSTM], with one state. Its gates are reset, update and new.
func GRU(s *platform.Scope, x *platform.Tensor, layer Recurrent, h *platform.Tensor) (y, lastH *platform.Tensor) {
	o := begin(s, "GRU")
	o.takeRecurrent(x, layer, 3, h)
	if o.refused {
		return nil, nil
	}
	y, last := o.recur(x, layer, []*platform.Tensor{h}, layer.gruStep)
	return y, last[0]
}

func (layer Recurrent) hidden() int { return layer.HiddenWeight.Dim(1) }

func (o *operation) takeRecurrent(x *platform.Tensor, layer Recurrent, gates int, states ...*platform.Tensor) {
	o.take("x", x, floats)
	o.takeLike("the input weight", layer.InputWeight, x)
	o.takeLike("the hidden weight", layer.HiddenWeight, x)
	if rankOf(x) != 3 {
		o.refuse("%v is not steps × batch × inputs", x)
	}
	rows := gates * layer.hidden()
	o.takeShaped("the hidden weight", layer.HiddenWeight, x, rows, layer.hidden())
	o.takeShaped("the input weight", layer.InputWeight, x, rows, x.Dim(2))
	o.takeShaped("the input bias", layer.InputBias, x, rows)
	o.takeShaped("the hidden bias", layer.HiddenBias, x, rows)
	for _, state := range states {
		o.takeShaped("a state", state, x, x.Dim(1), layer.hidden())
	}
}

// A recurrence takes one step. It is given the input's share of the gates, and returns the new states, of which it
// writes the first to h. It launches only generated kernels, and only through o, so that they can be held.
type recurrence func(o *operation, h, fromInput *platform.Tensor, states []*platform.Tensor) []*platform.Tensor

func (o *operation) recur(
	x *platform.Tensor, layer Recurrent, states []*platform.Tensor, step recurrence,
) (y *platform.Tensor, last []*platform.Tensor) {
	s := o.s
	steps, batch := x.Dim(0), x.Dim(1)
	for i, state := range states {
		if state == nil {
			states[i] = Full(s, x.DType(), 0, batch, layer.hidden())
		}
	}
	y = o.empty(x.DType(), steps, batch, layer.hidden())
	fromInput := Linear(s, x, layer.InputWeight, layer.InputBias, nil)
	if steps > 1 && y.Len() > 0 && s.Err() == nil && o.runsWholeRecurrences() {
		return y, o.recurWhole(y, fromInput, states, layer.Reverse, step)
	}
	for i := 0; i < steps && y.Len() > 0 && s.Err() == nil; i++ {
		now := platform.Index(0, i)
		if layer.Reverse {
			now = platform.Index(0, steps-1-i)
		}
		states = platform.Scoped(s, func(s *platform.Scope) []*platform.Tensor {
			return step(begin(s, o.name), s.View(y, now), s.View(fromInput, now), states)
		})
	}
	for _, state := range states {
		last = append(last, clone(s, state))
	}
	return y, last
}

// gate returns an element of one gate, from a batch × gates×hidden tensor.
func (layer Recurrent) gate(p *program, gates *platform.Tensor, gate int, at []index) value {
	return p.tensor(gates).At(at[0], at[1].Shift(gate*layer.hidden())).Load().Widen()
}

func (layer Recurrent) lstmStep(
	o *operation, h, fromInput *platform.Tensor, states []*platform.Tensor,
) []*platform.Tensor {
	fromHidden := o.stepProduct(states[0], layer.HiddenWeight, layer.HiddenBias)
	c := o.empty(h.DType(), h.Shape()...)
	o.launch(h, func(p *program, out codegen.Tensor) {
		input, forget, cell, output := 0, 1, 2, 3
		if layer.ONNXOrder {
			output, forget, cell = 1, 2, 3
		}
		at := p.Loops(codegen.Outer, h.Shape()...)
		gate := func(g int) value { return layer.gate(p, fromInput, g, at).Add(layer.gate(p, fromHidden, g, at)) }
		kept := sigmoid(gate(forget)).Mul(p.read(states[1], at...))
		memory := kept.Add(sigmoid(gate(input)).Mul(codegen.Tanh.Of(gate(cell))))
		out.At(at...).Store(sigmoid(gate(output)).Mul(codegen.Tanh.Of(memory)))
		p.tensor(c).At(at...).Store(memory)
	})
	return []*platform.Tensor{h, c}
}

func (layer Recurrent) gruStep(
	o *operation, h, fromInput *platform.Tensor, states []*platform.Tensor,
) []*platform.Tensor {
	reset, update, fresh := 0, 1, 2
	if layer.ONNXOrder {
		update, reset = 0, 1
	}
	old := states[0]
	ahead := 3 // the gates whose products need nothing from this step
	if layer.ResetFirst {
		ahead = 2
	}
	fromHidden := layer.hiddenGates(o, old, 0, ahead)
	gate := func(p *program, g int, at []index) value {
		return sigmoid(layer.gate(p, fromInput, g, at).Add(layer.gate(p, fromHidden, g, at)))
	}
	remembered := func(p *program, at []index) value {
		return gate(p, reset, at).Mul(layer.gate(p, fromHidden, fresh, at))
	}
	if layer.ResetFirst {
		gated := o.generate(h.DType(), h.Shape(), func(p *program, at []index) value {
			return gate(p, reset, at).Mul(p.read(old, at...))
		})
		fromGated := layer.hiddenGates(o, gated, fresh, fresh+1)
		remembered = func(p *program, at []index) value { return p.read(fromGated, at...) }
	}
	o.launch(h, func(p *program, out codegen.Tensor) {
		at := p.Loops(codegen.Outer, h.Shape()...)
		candidate := codegen.Tanh.Of(layer.gate(p, fromInput, fresh, at).Add(remembered(p, at)))
		out.At(at...).Store(candidate.Add(gate(p, update, at).Mul(p.read(old, at...).Sub(candidate))))
	})
	return []*platform.Tensor{h}
}

// hiddenGates returns the state's share of the gates from first up to end.
func (layer Recurrent) hiddenGates(o *operation, state *platform.Tensor, first, end int) *platform.Tensor {
	s := o.s
	rows := platform.Slice(0, first*layer.hidden(), end*layer.hidden())
	bias := layer.HiddenBias
	if bias != nil {
		bias = s.View(bias, rows)
	}
	return o.stepProduct(state, s.View(layer.HiddenWeight, rows), bias)
}

// stepProduct is [Linear] for operands that have been checked. Its kernel is held if those of o are.
func (o *operation) stepProduct(state, weight, bias *platform.Tensor) *platform.Tensor {
	linear := &operation{s: o.s, name: "Linear", held: o.held}
	return linear.multiply(state, o.s.View(weight, platform.Transpose(0, 1)), bias, false)
}
