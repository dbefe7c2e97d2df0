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

type layerConfig = ops.RecurrentConfig

// A layerFunc runs a layer over steps × batch × inputs, as [ops.LSTM] does. It returns the first state after each step,
// and all the states after the last. A state that is nil is zeros.
type layerFunc func(s *scope, x *tensor, layer layerConfig, states []*tensor) (y *tensor, last []*tensor)

func lstm(a *attributes) compute {
	const peepholeInput = 7
	if a.flag("input_forget", false) {
		a.refuse("input_forget=1")
	}
	if a.hasInput(peepholeInput) {
		a.refuse("peepholes")
	}
	requireActivations(a, "Sigmoid", "Tanh", "Tanh")
	return recurrence(a, 2, func(s *scope, x *tensor, layer layerConfig, states []*tensor) (*tensor, []*tensor) {
		y, h, c := ops.LSTM(s, x, layer, states[0], states[1])
		return y, []*tensor{h, c}
	})
}

func gru(a *attributes) compute {
	resetFirst := !a.flag("linear_before_reset", false)
	requireActivations(a, "Sigmoid", "Tanh")
	return recurrence(a, 1, func(s *scope, x *tensor, layer layerConfig, states []*tensor) (*tensor, []*tensor) {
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
	oneWay := func(s *scope, x *tensor, layer layerConfig, states []*tensor) (*tensor, []*tensor) {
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
	}
	return recurrence(a, 1, func(s *scope, x *tensor, layer layerConfig, states []*tensor) (*tensor, []*tensor) {
		if !layer.Bidirectional {
			return oneWay(s, x, layer, states)
		}
		var outputs, last []*tensor
		for d := range 2 {
			own := platform.Index(0, d)
			y, h := oneWay(s, x, oneDirection(s, layer, d, d == 1), viewsOf(s, states, own))
			outputs = append(outputs, y)
			last = append(last, s.View(h[0], platform.Unsqueeze(0)))
		}
		return ops.Concat(s, 2, outputs...), []*tensor{ops.Concat(s, 0, last...)}
	})
}

// recurrence turns ONNX's tensors into those of a layer, and back.
func recurrence(a *attributes, stateCount int, run layerFunc) compute {
	a.ignore("hidden_size") // the weights give it
	reversed := choice(a, "direction", "forward", map[string][]bool{
		"forward": {false}, "reverse": {true}, "bidirectional": {false, true},
	})
	// With layout=1 the batch comes first, in the sequence and in the states.
	var swap platform.View
	outputOrder := platform.Transpose(1, 2)
	if a.flag("layout", false) {
		swap = platform.Transpose(0, 1)
		outputOrder = swap
	}
	return func(c *call) *tensor {
		s, directions := c.s, len(reversed)
		x := s.View(c.in[sequenceInput], swap)
		if rankOf(x) != 3 || c.in[inputWeightInput].Dim(0) != directions {
			return c.fail("it takes a sequence with three dimensions, and weights for %d directions", directions)
		}
		layer := c.layer()
		states := viewsOf(s, lo.Times(stateCount, func(i int) *tensor { return c.optional(firstStateInput + i) }), swap)
		var withDirection platform.View
		if directions == 1 {
			layer = oneDirection(s, layer, 0, reversed[0])
			states = viewsOf(s, states, platform.Index(0, 0))
			withDirection = platform.Unsqueeze(0)
		}
		y, last := c.toEachLength(run, x, layer, states)
		if c.failed() {
			return nil
		}
		c.also(viewsOf(s, last, withDirection, swap)...)
		return s.View(y, platform.Reshape(y.Dim(0), y.Dim(1), directions, y.Dim(2)/directions), outputOrder)
	}
}

// stacked joins tensors along a new dimension.
func (c *call) stacked(axis int, parts []*tensor) *tensor {
	parts = viewsOf(c.s, parts, platform.Unsqueeze(axis))
	if len(parts) == 1 {
		return parts[0]
	}
	return ops.Concat(c.s, axis, parts...)
}

// viewsOf returns a view of each tensor that is not nil.
func viewsOf(s *scope, tensors []*tensor, views ...platform.View) []*tensor {
	return lo.Map(tensors, func(t *tensor, _ int) *tensor {
		if t == nil {
			return nil
		}
		return s.View(t, views...)
	})
}

// layer returns the node's weights, which have the direction as their first dimension even if there is only one.
func (c *call) layer() layerConfig {
	layer := layerConfig{
		InputWeight:   c.in[inputWeightInput],
		HiddenWeight:  c.in[hiddenWeightInput],
		ONNXOrder:     true,
		Bidirectional: true,
	}
	if biases := c.optional(biasInput); biases != nil {
		halves := platform.Reshape(biases.Dim(0), 2, -1)
		layer.InputBias = c.s.View(biases, halves, platform.Index(1, 0))
		layer.HiddenBias = c.s.View(biases, halves, platform.Index(1, 1))
	}
	return layer
}

func oneDirection(s *scope, layer layerConfig, direction int, reverse bool) layerConfig {
	all := []*tensor{layer.InputWeight, layer.HiddenWeight, layer.InputBias, layer.HiddenBias}
	own := viewsOf(s, all, platform.Index(0, direction))
	return layerConfig{
		InputWeight: own[0], HiddenWeight: own[1], InputBias: own[2], HiddenBias: own[3],
		ONNXOrder: layer.ONNXOrder, Reverse: reverse,
	}
}

// toEachLength runs the batch together if every sequence is whole. Otherwise it runs each alone, and its output is zero
// past its end.
func (c *call) toEachLength(
	run layerFunc, x *tensor, layer layerConfig, states []*tensor,
) (*tensor, []*tensor) {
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
		own := viewsOf(s, states, platform.Slice(-2, b, b+1))
		y, last := run(s, s.View(x, platform.Slice(0, 0, length), platform.Slice(1, b, b+1)), layer, own)
		outputs = append(outputs, ops.Pad(s, y, ops.PadConfig{After: []int{steps - length, 0, 0}}))
		for i, state := range last {
			lastStates[i] = append(lastStates[i], state)
		}
	}
	last := lo.Map(lastStates, func(parts []*tensor, _ int) *tensor { return ops.Concat(s, -2, parts...) })
	return ops.Concat(s, 1, outputs...), last
}
