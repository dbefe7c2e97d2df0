package ops

import (
	"github.com/reprise/reprise/platform"
)

// RecurrentConfig is one layer of an [LSTM] or a [GRU]. Its tensors are laid out as PyTorch's are: the rows of each
// gate in turn.
type RecurrentConfig struct {
	// InputWeight is gates×hidden × inputs, and HiddenWeight gates×hidden × hidden.
	InputWeight, HiddenWeight *platform.Tensor
	// InputBias and HiddenBias have gates×hidden elements. Either may be nil.
	InputBias, HiddenBias *platform.Tensor
	// ONNXOrder says that the gates come as in ONNX: input, output, forget and cell, or update, reset and new.
	ONNXOrder bool
	// Reverse takes the steps from the last to the first. The output stays in the input's order.
	Reverse bool
	// Bidirectional runs forward and in reverse. The weights, the biases and the states then have one more dimension
	// ahead of the others, for those two directions. The output has both side by side, as steps × batch × 2×hidden.
	Bidirectional bool
	// ResetFirst has a GRU apply its reset gate to the state before the product, instead of after it as PyTorch does.
	ResetFirst bool
}

// LSTM runs a layer over x, which is steps × batch × inputs. Its gates are input, forget, cell and output. The states
// h and c are batch × hidden, and nil stands for zeros. It returns h after every step, and both states after the last.
//
// With a state of up to 64 elements, one kernel takes every step, and keeps the states in float32 between them. A wider
// state, a very large batch or f64 takes two kernels for each step.
func LSTM(
	s *platform.Scope, x *platform.Tensor, layer RecurrentConfig, h, c *platform.Tensor,
) (y, lastH, lastC *platform.Tensor) {
	o := begin(s, "LSTM")
	o.takeRecurrent(lstmCell, x, layer, h, c)
	if layer.ResetFirst {
		o.refuse("only a GRU takes ResetFirst")
	}
	if o.refused {
		return nil, nil, nil
	}
	y, last := o.recur(lstmCell, x, layer, h, c)
	return y, last[0], last[1]
}

// GRU is like [LSTM], with one state. Its gates are reset, update and new.
func GRU(s *platform.Scope, x *platform.Tensor, layer RecurrentConfig, h *platform.Tensor) (y, lastH *platform.Tensor) {
	o := begin(s, "GRU")
	kind := gruCell
	if layer.ResetFirst {
		kind = resetFirstGRUCell
	}
	o.takeRecurrent(kind, x, layer, h)
	if o.refused {
		return nil, nil
	}
	y, last := o.recur(kind, x, layer, h)
	return y, last[0]
}

// A cell is what one step computes. Its values are its names in recurrent.cu.
type cell string

const (
	lstmCell          cell = "LSTM"
	gruCell           cell = "GRU"
	resetFirstGRUCell cell = "ResetFirstGRU"
)

func (c cell) gates() int {
	if c == lstmCell {
		return 4
	}
	return 3
}

// gateOrder returns where each gate's rows are among the weights, for the gates in PyTorch's order.
func (c cell) gateOrder(onnx bool) [4]int {
	switch {
	case !onnx:
		return [4]int{0, 1, 2, 3}
	case c == lstmCell:
		return [4]int{0, 2, 3, 1}
	default:
		return [4]int{1, 0, 2}
	}
}

func (layer RecurrentConfig) hidden() int { return layer.HiddenWeight.Dim(-1) }

func (layer RecurrentConfig) directions() int {
	if layer.Bidirectional {
		return 2
	}
	return 1
}

// shaped returns the shape of one of the layer's tensors, given that for one direction.
func (layer RecurrentConfig) shaped(shape ...int) []int {
	if layer.Bidirectional {
		return append([]int{2}, shape...)
	}
	return shape
}

// viewed returns the layer with a view of each of its tensors.
func (layer RecurrentConfig) viewed(s *platform.Scope, view platform.View) RecurrentConfig {
	layer.InputWeight = s.View(layer.InputWeight, view)
	layer.HiddenWeight = s.View(layer.HiddenWeight, view)
	layer.InputBias = viewOrNil(s, layer.InputBias, view)
	layer.HiddenBias = viewOrNil(s, layer.HiddenBias, view)
	return layer
}

func viewOrNil(s *platform.Scope, t *platform.Tensor, view platform.View) *platform.Tensor {
	if t == nil {
		return nil
	}
	return s.View(t, view)
}

func (o *operation) takeRecurrent(kind cell, x *platform.Tensor, layer RecurrentConfig, states ...*platform.Tensor) {
	o.take("x", x, floats)
	o.takeLike("the input weight", layer.InputWeight, x)
	o.takeLike("the hidden weight", layer.HiddenWeight, x)
	if rankOf(x) != 3 {
		o.refuse("%v is not steps × batch × inputs", x)
	}
	if layer.Bidirectional && layer.Reverse {
		o.refuse("a layer cannot be both Bidirectional and Reverse")
	}
	rows := kind.gates() * layer.hidden()
	o.takeShaped("the hidden weight", layer.HiddenWeight, x, layer.shaped(rows, layer.hidden())...)
	o.takeShaped("the input weight", layer.InputWeight, x, layer.shaped(rows, x.Dim(2))...)
	o.takeShaped("the input bias", layer.InputBias, x, layer.shaped(rows)...)
	o.takeShaped("the hidden bias", layer.HiddenBias, x, layer.shaped(rows)...)
	for _, state := range states {
		o.takeShaped("a state", state, x, layer.shaped(x.Dim(1), layer.hidden())...)
	}
}

// A recurrence is a call whose operands have been checked. The layer's tensors and the states have the direction as
// their first dimension, even if there is only one.
type recurrence struct {
	*operation
	cell  cell
	layer RecurrentConfig
	x, y  *platform.Tensor
	// first has the states before the first step, of which any may be nil. last is for those after the last step.
	first, last []*platform.Tensor
}

func (o *operation) recur(
	kind cell, x *platform.Tensor, layer RecurrentConfig, states ...*platform.Tensor,
) (y *platform.Tensor, last []*platform.Tensor) {
	s := o.s
	var withDirection platform.View
	if !layer.Bidirectional {
		withDirection = platform.Unsqueeze(0)
	}
	r := &recurrence{operation: o, cell: kind, layer: layer.viewed(s, withDirection), x: x}
	r.y = o.empty(x.DType(), x.Dim(0), x.Dim(1), layer.directions()*layer.hidden())
	for i, state := range states {
		last = append(last, o.empty(x.DType(), layer.shaped(x.Dim(1), layer.hidden())...))
		r.first = append(r.first, viewOrNil(s, state, withDirection))
		r.last = append(r.last, s.View(last[i], withDirection))
	}
	switch {
	case s.Err() != nil:
	case r.suitsOneKernel():
		r.runWhole()
	default:
		r.runByStep()
	}
	return r.y, last
}
