package onnx

import (
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// The inputs that RNN, GRU and LSTM share. The states come last.
const (
	sequenceInput = iota
	inputWeightInput
	hiddenWeightInput
	biasInput
	lengthsInput
	firstStateInput
)

func recurrentOperators() map[string]*operator {
	recurrent := func(optional, states int, build func(*attributes) compute) *operator {
		return &operator{
			inputs: 3, optional: optional, moreOutputs: states, onHost: []int{lengthsInput},
			precision: narrowing, changedAtOldest: true, build: build,
		}
	}
	return map[string]*operator{"RNN": recurrent(3, 1, rnn), "GRU": recurrent(3, 1, gru), "LSTM": recurrent(5, 2, lstm)}
}

// A layerFunc runs one direction over steps × batch × inputs. It returns the first state after each step, and all the
// states after the last. A state that is nil is zeros.
type layerFunc func(s *scope, x *tensor, layer ops.Recurrent, states []*tensor) (y *tensor, last []*tensor)

func lstm(a *attributes) compute {
	const peepholeInput = 7
	if a.flag("input_forget", false) {
		a.refuse("input_forget=1")
	}
	if a.hasInput(peepholeInput) {
		a.refuse("peepholes")
	}
	requireActivations(a, "Sigmoid", "Tanh", "Tanh")
	return recurrence(a, 2, func(s *scope, x *tensor, layer ops.Recurrent, states []*tensor) (*tensor, []*tensor) {
		y, h, c := ops.LSTM(s, x, layer, states[0], states[1])
		return y, []*tensor{h, c}
	})
}

func gru(a *attributes) compute {
	resetFirst := !a.flag("linear_before_reset", false)
	requireActivations(a, "Sigmoid", "Tanh")
	return recurrence(a, 1, func(s *scope, x *tensor, layer ops.Recurrent, states []*tensor) (*tensor, []*tensor) {
		layer.ResetFirst = resetFirst
		y, h := ops.GRU(s, x, layer, states[0])
		return y, []*tensor{h}
	})
}

// requireActivations refuses any but the usual ones, which a node lists once for each direction.
func requireActivations(a *attributes, usual ...string) {
	for i, name := range a.texts("activations") {
		if !strings.EqualFold(name, usual[i%len(usual)]) {
			a.refuse("the activation %s", quoted(name))
			return
		}
	}
}

func rnn(a *attributes) compute {
	names := lo.Uniq(a.texts("activations"))
	known := map[string]ops.Activation{"tanh": ops.Tanh, "relu": ops.ReLU, "sigmoid": ops.Sigmoid}
	activation := known[strings.ToLower(lo.FirstOr(names, "Tanh"))]
	if activation == nil || len(names) > 1 {
		a.refuse("the activations %s", quoted(strings.Join(names, ", ")))
	}
	return recurrence(a, 1, func(s *scope, x *tensor, layer ops.Recurrent, states []*tensor) (*tensor, []*tensor) {
		h := states[0]
		if h == nil {
			h = ops.Full(s, x.DType(), 0, x.Dim(1), layer.HiddenWeight.Dim(1))
		}
		fromInput := ops.Linear(s, x, layer.InputWeight, layer.InputBias, nil)
		y := s.Empty(x.DType(), fromInput.Shape()...)
		for i := 0; i < x.Dim(0) && y.Len() > 0 && s.Err() == nil; i++ {
			now := platform.Index(0, lo.Ternary(layer.Reverse, x.Dim(0)-1-i, i))
			fromHidden := ops.Linear(s, h, layer.HiddenWeight, layer.HiddenBias, nil)
			h = activation(s, ops.Add(s, s.View(fromInput, now), fromHidden))
			ops.Copy(s, s.View(y, now), h)
		}
		return y, []*tensor{h}
	})
}

// recurrence runs each direction, and puts the results together.
func recurrence(a *attributes, stateCount int, run layerFunc) compute {
	a.ignore("hidden_size") // the weights give it
	reversed := choice(a, "direction", "forward", map[string][]bool{
		"forward": {false}, "reverse": {true}, "bidirectional": {false, true},
	})
	// With layout=1 the batch comes first, in the sequence and in the states.
	var swap, batchFirst platform.View
	if a.flag("layout", false) {
		swap, batchFirst = platform.Transpose(0, 1), platform.Permute(2, 0, 1, 3)
	}
	return func(c *call) *tensor {
		s := c.s
		x := s.View(c.in[sequenceInput], swap)
		if rankOf(x) != 3 || c.in[inputWeightInput].Dim(0) != len(reversed) {
			return c.fail("it takes a sequence with three dimensions, and weights for %d directions", len(reversed))
		}
		var outputs []*tensor
		lastStates := make([][]*tensor, stateCount)
		for d, reverse := range reversed {
			states := lo.Times(stateCount, func(i int) *tensor {
				if given := c.optional(firstStateInput + i); given != nil {
					return s.View(given, swap, platform.Index(0, d))
				}
				return nil
			})
			y, last := c.toEachLength(run, x, c.layer(d, reverse), states)
			if c.failed() {
				return nil
			}
			outputs = append(outputs, y)
			for i, state := range last {
				lastStates[i] = append(lastStates[i], state)
			}
		}
		for _, directions := range lastStates {
			c.also(s.View(c.stacked(0, directions), swap))
		}
		return s.View(c.stacked(1, outputs), batchFirst)
	}
}

// stacked joins tensors along a new dimension.
func (c *call) stacked(axis int, parts []*tensor) *tensor {
	parts = lo.Map(parts, func(t *tensor, _ int) *tensor { return c.s.View(t, platform.Unsqueeze(axis)) })
	if len(parts) == 1 {
		return parts[0]
	}
	return ops.Concat(c.s, axis, parts...)
}

func (c *call) layer(direction int, reverse bool) ops.Recurrent {
	own := platform.Index(0, direction)
	layer := ops.Recurrent{
		InputWeight:  c.s.View(c.in[inputWeightInput], own),
		HiddenWeight: c.s.View(c.in[hiddenWeightInput], own),
		ONNXOrder:    true,
		Reverse:      reverse,
	}
	if biases := c.optional(biasInput); biases != nil {
		layer.InputBias = c.s.View(biases, own, platform.Reshape(2, -1), platform.Index(0, 0))
		layer.HiddenBias = c.s.View(biases, own, platform.Reshape(2, -1), platform.Index(0, 1))
	}
	return layer
}

// toEachLength runs the batch together if every sequence is whole. Otherwise it runs each alone, and its output is zero
// past its end.
func (c *call) toEachLength(run layerFunc, x *tensor, layer ops.Recurrent, states []*tensor) (*tensor, []*tensor) {
	s, lengths, steps := c.s, c.ints(lengthsInput), x.Dim(0)
	if !slices.ContainsFunc(lengths, func(length int) bool { return length != steps }) {
		return run(s, x, layer, states)
	}
	if len(lengths) != x.Dim(1) {
		return c.fail("there are %d lengths for a batch of %d", len(lengths), x.Dim(1)), nil
	}
	var outputs []*tensor
	lastStates := make([][]*tensor, len(states))
	for b, length := range lengths {
		own := lo.Map(states, func(state *tensor, _ int) *tensor {
			if state == nil {
				return nil
			}
			return s.View(state, platform.Slice(0, b, b+1))
		})
		y, last := run(s, s.View(x, platform.Slice(0, 0, length), platform.Slice(1, b, b+1)), layer, own)
		outputs = append(outputs, ops.Pad(s, y, ops.PadConfig{After: []int{steps - length, 0, 0}}))
		for i, state := range last {
			lastStates[i] = append(lastStates[i], state)
		}
	}
	last := lo.Map(lastStates, func(parts []*tensor, _ int) *tensor { return ops.Concat(s, 0, parts...) })
	return ops.Concat(s, 1, outputs...), last
}
