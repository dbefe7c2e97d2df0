package ops

import (
	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// This form of a recurrence takes any size and type. Each step is a product, and a kernel for the gates.

// runByStep takes the directions in turn.
func (r *recurrence) runByStep() {
	s, hidden := r.s, r.layer.hidden()
	for d := range r.layer.directions() {
		own := platform.Index(0, d)
		layer := r.layer.viewed(s, own)
		layer.Reverse = layer.Reverse || d == 1
		first := lo.Map(r.first, func(state *platform.Tensor, _ int) *platform.Tensor {
			if state == nil {
				return Full(s, r.x.DType(), 0, r.x.Dim(1), hidden)
			}
			return s.View(state, own)
		})
		y := s.View(r.y, platform.Slice(2, d*hidden, (d+1)*hidden))
		for i, state := range r.runDirection(layer, y, first) {
			Copy(s, s.View(r.last[i], own), state)
		}
	}
}

// runDirection fills y, and returns the last states.
func (r *recurrence) runDirection(
	layer RecurrentConfig, y *platform.Tensor, states []*platform.Tensor,
) []*platform.Tensor {
	// A step is given the input's share of the gates. It returns the new states, of which it writes the first to h.
	step := layer.gruStep
	if r.cell == lstmCell {
		step = layer.lstmStep
	}
	fromInput := Linear(r.s, r.x, layer.InputWeight, layer.InputBias, nil)
	steps := y.Dim(0)
	for i := 0; i < steps && y.Len() > 0 && r.s.Err() == nil; i++ {
		now := platform.Index(0, i)
		if layer.Reverse {
			now = platform.Index(0, steps-1-i)
		}
		states = platform.Scoped(r.s, func(s *platform.Scope) []*platform.Tensor {
			return step(begin(s, r.name), s.View(y, now), s.View(fromInput, now), states)
		})
	}
	return states
}

// gate returns an element of one gate, from a batch × gates×hidden tensor.
func (layer RecurrentConfig) gate(p *program, gates *platform.Tensor, gate int, at []index) value {
	return p.tensor(gates).At(at[0], at[1].Shift(gate*layer.hidden())).Load().Widen()
}

func (layer RecurrentConfig) lstmStep(
	o *operation, h, fromInput *platform.Tensor, states []*platform.Tensor,
) []*platform.Tensor {
	fromHidden := Linear(o.s, states[0], layer.HiddenWeight, layer.HiddenBias, nil)
	c := o.empty(h.DType(), h.Shape()...)
	o.launch(h, func(p *program, out codegen.Tensor) {
		order := lstmCell.gateOrder(layer.ONNXOrder)
		input, forget, candidate, output := order[0], order[1], order[2], order[3]
		at := p.Loops(codegen.Outer, h.Shape()...)
		gate := func(g int) value { return layer.gate(p, fromInput, g, at).Add(layer.gate(p, fromHidden, g, at)) }
		kept := sigmoid(gate(forget)).Mul(p.read(states[1], at...))
		memory := kept.Add(sigmoid(gate(input)).Mul(codegen.Tanh.Of(gate(candidate))))
		out.At(at...).Store(sigmoid(gate(output)).Mul(codegen.Tanh.Of(memory)))
		p.tensor(c).At(at...).Store(memory)
	})
	return []*platform.Tensor{h, c}
}

func (layer RecurrentConfig) gruStep(
	o *operation, h, fromInput *platform.Tensor, states []*platform.Tensor,
) []*platform.Tensor {
	order := gruCell.gateOrder(layer.ONNXOrder)
	reset, update, fresh := order[0], order[1], order[2]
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
func (layer RecurrentConfig) hiddenGates(o *operation, state *platform.Tensor, first, end int) *platform.Tensor {
	s := o.s
	rows := platform.Slice(0, first*layer.hidden(), end*layer.hidden())
	return Linear(s, state, s.View(layer.HiddenWeight, rows), viewOrNil(s, layer.HiddenBias, rows), nil)
}
