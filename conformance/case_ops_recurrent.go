package conformance

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

// A recurrentCall describes the operands of [ops.LSTM] or [ops.GRU].
type recurrentCall struct {
	dtype                        platform.DType
	how                          placement
	steps, batch, inputs, hidden int
	// bare leaves out the biases and the first states.
	bare bool
	// These set the fields of [ops.RecurrentConfig].
	reverse, resetFirst, both, onnx bool
}

func recurrentTables() []opTable {
	return []opTable{
		{name: "lstm", rows: rowsFor(recurrentCall.lstm, wholeLSTMs)},
		{name: "lstm-by-step", rows: rowsFor(recurrentCall.lstm, steppedLSTMs)},
		{name: "gru", rows: rowsFor(recurrentCall.gru, wholeGRUs)},
		{name: "gru-by-step", rows: rowsFor(recurrentCall.gru, steppedGRUs)},
	}
}

func rowsFor(row func(recurrentCall) opRow, calls []recurrentCall) func() []opRow {
	return func() []opRow { return lo.Map(calls, func(c recurrentCall, _ int) opRow { return row(c) }) }
}

// One kernel takes a state of up to 64 elements, and also multiplies an input of up to 64. It gives a thread to every
// 8 elements of a row, and puts several short states in a block.
var (
	wholeLSTMs = []recurrentCall{
		{dtype: f32, steps: 3, batch: 9, inputs: 7, hidden: 9},
		{dtype: f32, steps: 4, batch: 2, inputs: 64, hidden: 64, onnx: true, reverse: true},
		{dtype: f32, steps: 1, batch: 19, inputs: 33, hidden: 1, bare: true},
		{dtype: f16, how: scattered, steps: 3, batch: 1, inputs: 3, hidden: 5, reverse: true},
		{dtype: bf16, how: scattered, steps: 3, batch: 2, inputs: 65, hidden: 17, both: true, onnx: true},
	}
	steppedLSTMs = []recurrentCall{
		{dtype: f32, steps: 0, batch: 5, inputs: 7, hidden: 9},
		{dtype: f16, how: scattered, steps: 2, batch: 1, inputs: 3, hidden: 65, both: true, onnx: true},
		{dtype: f64, steps: 2, batch: 2, inputs: 3, hidden: 5, bare: true, reverse: true},
	}
	wholeGRUs = []recurrentCall{
		{dtype: f32, how: scattered, steps: 3, batch: 2, inputs: 3, hidden: 9},
		{dtype: f32, steps: 33, batch: 17, inputs: 8, hidden: 4, both: true, onnx: true},
		{dtype: f32, steps: 3, batch: 2, inputs: 3, hidden: 35, resetFirst: true, reverse: true},
		{dtype: f16, steps: 3, batch: 3, inputs: 70, hidden: 20, resetFirst: true, both: true, bare: true},
		{dtype: bf16, how: aligned, steps: 3, batch: 4, inputs: 8, hidden: 8, bare: true},
	}
	steppedGRUs = []recurrentCall{
		{dtype: f32, steps: 3, batch: 2, inputs: 3, hidden: 65, onnx: true},
		{dtype: f64, steps: 2, batch: 2, inputs: 3, hidden: 5, resetFirst: true, both: true},
	}
)

func (c recurrentCall) lstm() opRow {
	const states = 2
	op := func(s *scope, x *tensor, layer ops.RecurrentConfig, first []*tensor) []*tensor {
		y, h, cell := ops.LSTM(s, x, layer, first[0], first[1])
		return []*tensor{y, h, cell}
	}
	return c.row("LSTM", ints(0, 3, 1, 2), states, op, recurrentLayer.lstmStep)
}

func (c recurrentCall) gru() opRow {
	const states = 1
	op := func(s *scope, x *tensor, layer ops.RecurrentConfig, first []*tensor) []*tensor {
		y, h := ops.GRU(s, x, layer, first[0])
		return []*tensor{y, h}
	}
	return c.row("GRU", ints(1, 0, 2), states, op, recurrentLayer.gruStep)
}

// optional returns an operand that a bare call leaves out.
func (c recurrentCall) optional(seed uint64, shape ...int) array {
	if c.bare {
		return array{}
	}
	return randomFloats(c.dtype, seed, 1, shape...)
}

// A recurrentDirection has the operands of one direction.
type recurrentDirection struct {
	recurrentLayer
	first []array
}

func (c recurrentCall) direction(d, gates, states int) recurrentDirection {
	seed, rows := uint64(10*d), gates*c.hidden
	// The weights of a long row are smaller, so that its sum does not saturate the gate.
	weight := func(seed uint64, columns int) array {
		return randomFloats(c.dtype, seed, min(0.5, 4/float64(columns)), rows, columns)
	}
	layer := recurrentLayer{
		inputWeight:  weight(seed+2, c.inputs),
		hiddenWeight: weight(seed+3, c.hidden),
		inputBias:    c.optional(seed+4, rows),
		hiddenBias:   c.optional(seed+5, rows),
		reverse:      c.reverse || d == 1,
		resetFirst:   c.resetFirst,
	}
	first := lo.Times(states, func(i int) array { return c.optional(seed+6+uint64(i), c.batch, c.hidden) })
	return recurrentDirection{layer, first}
}

// operandsOf lists the weights, the biases and the states. onnxOrder has PyTorch's number for each of ONNX's gates.
func (c recurrentCall) operandsOf(d recurrentDirection, onnxOrder []int) []array {
	arrays := []array{d.inputWeight, d.hiddenWeight, d.inputBias, d.hiddenBias}
	for i, a := range arrays {
		if c.onnx && !a.isAbsent() {
			arrays[i] = tabulate(a.shape, func(at []int) float64 {
				return a.at(replaced(at, 0, onnxOrder[at[0]/c.hidden]*c.hidden+at[0]%c.hidden)...)
			})
		}
	}
	return append(arrays, d.first...)
}

// pairedArrays stacks each forward array with the backward one.
func pairedArrays(forward, backward []array) []array {
	return lo.ZipBy2(forward, backward, func(a, b array) array {
		if a.isAbsent() {
			return a
		}
		return array{append(ints(2), a.shape...), slices.Concat(a.values, b.values)}
	})
}

func (c recurrentCall) row(
	name string, onnxOrder []int, states int,
	op func(s *scope, x *tensor, layer ops.RecurrentConfig, first []*tensor) []*tensor,
	step func(l recurrentLayer, x array, states []array) []array,
) opRow {
	x := randomFloats(c.dtype, 1, 1, c.steps, c.batch, c.inputs)
	forward := c.direction(0, len(onnxOrder), states)
	backward := c.direction(1, len(onnxOrder), states)
	arrays := c.operandsOf(forward, onnxOrder)
	if c.both {
		arrays = pairedArrays(arrays, c.operandsOf(backward, onnxOrder))
	}

	run := func(s *scope, in []*tensor) []*tensor {
		layer := ops.RecurrentConfig{
			InputWeight: in[1], HiddenWeight: in[2], InputBias: in[3], HiddenBias: in[4],
			Reverse: c.reverse, ResetFirst: c.resetFirst, Bidirectional: c.both, ONNXOrder: c.onnx,
		}
		return op(s, in[0], layer, in[5:])
	}
	resultsOf := func(d recurrentDirection) []array {
		zeros := lo.Times(states, func(int) array { return filled(0.0, c.batch, c.hidden) })
		next := func(x array, states []array) []array { return step(d.recurrentLayer, x, states) }
		return d.unrolled(x, lo.Ternary(c.bare, zeros, d.first), next)
	}
	want := func() []outcome {
		results := resultsOf(forward)
		if c.both {
			others := resultsOf(backward)
			y := concatenated(2, []array{results[0], others[0]})
			results = append([]array{y}, pairedArrays(results[1:], others[1:])...)
		}
		// The gates and the states may be stored in the operands' type at every step.
		tol := tolerance{ulps: 16, roundings: 4, floor: 1}
		return lo.Map(results, func(a array, _ int) outcome { return a.within(tol, c.dtype) })
	}
	operands := lo.Map(append([]array{x}, arrays...), func(a array, _ int) operand { return a.as(c.dtype, c.how) })
	return opRow{op: name, operands: operands, run: run, want: want}
}
