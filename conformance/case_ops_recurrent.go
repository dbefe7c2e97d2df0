package conformance

import (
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
	bare                bool
	reverse, resetFirst bool
}

func recurrentTables() []opTable {
	return []opTable{{name: "lstm", rows: lstmRows}, {name: "gru", rows: gruRows}}
}

func lstmRows() []opRow {
	return []opRow{
		recurrentCall{dtype: f32, steps: 3, batch: 5, inputs: 7, hidden: 9}.lstm(),
		recurrentCall{dtype: f32, steps: 0, batch: 5, inputs: 7, hidden: 9}.lstm(),
		recurrentCall{dtype: f16, how: scattered, steps: 3, batch: 1, inputs: 3, hidden: 5, reverse: true}.lstm(),
		recurrentCall{dtype: f64, steps: 2, batch: 2, inputs: 3, hidden: 5, bare: true}.lstm(),
	}
}

func gruRows() []opRow {
	return []opRow{
		recurrentCall{dtype: f32, how: scattered, steps: 3, batch: 2, inputs: 3, hidden: 9}.gru(),
		recurrentCall{dtype: f32, steps: 3, batch: 2, inputs: 3, hidden: 9, resetFirst: true, reverse: true}.gru(),
		recurrentCall{dtype: bf16, how: aligned, steps: 3, batch: 4, inputs: 8, hidden: 8, bare: true}.gru(),
	}
}

func (c recurrentCall) lstm() opRow {
	const gates, states = 4, 2
	op := func(s *scope, x *tensor, layer ops.Recurrent, first []*tensor) []*tensor {
		y, h, cell := ops.LSTM(s, x, layer, first[0], first[1])
		return []*tensor{y, h, cell}
	}
	return c.row("LSTM", gates, states, op, recurrentLayer.lstmStep)
}

func (c recurrentCall) gru() opRow {
	const gates, states = 3, 1
	op := func(s *scope, x *tensor, layer ops.Recurrent, first []*tensor) []*tensor {
		y, h := ops.GRU(s, x, layer, first[0])
		return []*tensor{y, h}
	}
	return c.row("GRU", gates, states, op, recurrentLayer.gruStep)
}

// optional returns an operand that a bare call leaves out.
func (c recurrentCall) optional(seed uint64, shape ...int) array {
	if c.bare {
		return array{}
	}
	return randomFloats(c.dtype, seed, 1, shape...)
}

func (c recurrentCall) row(
	name string, gates, states int,
	op func(s *scope, x *tensor, layer ops.Recurrent, first []*tensor) []*tensor,
	step func(l recurrentLayer, x array, states []array) []array,
) opRow {
	x := randomFloats(c.dtype, 1, 1, c.steps, c.batch, c.inputs)
	l := recurrentLayer{
		inputWeight:  randomFloats(c.dtype, 2, 0.5, gates*c.hidden, c.inputs),
		hiddenWeight: randomFloats(c.dtype, 3, 0.5, gates*c.hidden, c.hidden),
		inputBias:    c.optional(4, gates*c.hidden),
		hiddenBias:   c.optional(5, gates*c.hidden),
		reverse:      c.reverse,
		resetFirst:   c.resetFirst,
	}
	first := lo.Times(states, func(i int) array { return c.optional(uint64(6+i), c.batch, c.hidden) })
	arrays := append([]array{x, l.inputWeight, l.hiddenWeight, l.inputBias, l.hiddenBias}, first...)

	run := func(s *scope, in []*tensor) []*tensor {
		layer := ops.Recurrent{
			InputWeight: in[1], HiddenWeight: in[2], InputBias: in[3], HiddenBias: in[4],
			Reverse: c.reverse, ResetFirst: c.resetFirst,
		}
		return op(s, in[0], layer, in[5:])
	}
	want := func() []outcome {
		start := lo.Ternary(c.bare, lo.Times(states, func(int) array { return filled(0.0, c.batch, c.hidden) }), first)
		results := l.unrolled(x, start, func(x array, states []array) []array { return step(l, x, states) })
		// The gates and the states are stored in the operands' type at every step.
		tol := tolerance{ulps: 16, roundings: 4, floor: 1}
		return lo.Map(results, func(a array, _ int) outcome { return a.within(tol, c.dtype) })
	}
	operands := lo.Map(arrays, func(a array, _ int) operand { return a.as(c.dtype, c.how) })
	return opRow{op: name, operands: operands, run: run, want: want}
}
