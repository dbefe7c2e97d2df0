package ops

import (
	"math"

	"github.com/reprise/reprise/platform/kernel"
)

// body is the kernel of recurrent.cu, in Go.
func (v wholeVariant) body(call *kernel.Call) {
	x, y := &call.Args[sequenceArg], &call.Args[outputArg]
	steps, batch := x.Layout.Dim(0), x.Layout.Dim(1)
	directions := call.Grid.Blocks.Y
	stateArgs := call.Args[firstStateArg:]
	input := make([]float32, x.Layout.Dim(2))
	for direction := range directions {
		layer := v.newHostLayer(call, direction)
		states := [][]float32{layer.h, layer.c}[:len(stateArgs)/2]
		backward := call.Int(reverseArg) != 0 || direction == 1
		for sequence := range batch {
			for i, state := range states {
				loadRow(state, &stateArgs[2*i], direction, sequence)
			}
			for taken := range steps {
				now := taken
				if backward {
					now = steps - 1 - taken
				}
				loadRow(input, x, now, sequence)
				layer.step(input)
				storeRow(y, (now*batch+sequence)*directions+direction, layer.h)
			}
			for i, state := range states {
				storeRow(&stateArgs[2*i+1], direction*batch+sequence, state)
			}
		}
	}
}

// loadRow reads along a tensor's last dimension, at the given indices of the others. An absent tensor gives zeros.
func loadRow(row []float32, t *kernel.Arg, at ...int) {
	if t.Layout.Dim(0) == 0 {
		clear(row)
		return
	}
	start := 0
	for d, i := range at {
		start += i * t.Layout.Stride(d)
	}
	stride := t.Layout.Stride(len(at))
	for i := range row {
		row[i] = t.Load(start + i*stride)
	}
}

// storeRow writes one of the rows of a contiguous tensor.
func storeRow(t *kernel.Arg, which int, row []float32) {
	for i, v := range row {
		t.Store(which*len(row)+i, v)
	}
}

// A hostLayer is one direction of a layer, and the state of one sequence.
type hostLayer struct {
	wholeVariant
	direction int
	order     [4]int

	inputWeight, hiddenWeight []float32
	inputBias, hiddenBias     []float32
	h, c                      []float32
	// A step works in these. The first two are the input's and the state's shares of the gates.
	fromInput, fromState, scaled []float32
}

func (v wholeVariant) newHostLayer(call *kernel.Call, direction int) *hostLayer {
	rows, hidden := v.cell.gates()*v.hidden, v.hidden
	l := &hostLayer{
		wholeVariant: v,
		direction:    direction,
		order:        v.cell.gateOrder(call.Int(onnxOrderArg) != 0),
		inputWeight:  loadMatrix(&call.Args[inputWeightArg], direction, rows, v.inputs),
		hiddenWeight: loadMatrix(&call.Args[hiddenWeightArg], direction, rows, hidden),
		inputBias:    make([]float32, rows),
		hiddenBias:   make([]float32, rows),
		h:            make([]float32, hidden),
		c:            make([]float32, hidden),
		fromInput:    make([]float32, rows),
		fromState:    make([]float32, rows),
		scaled:       make([]float32, hidden),
	}
	loadRow(l.inputBias, &call.Args[inputBiasArg], direction)
	loadRow(l.hiddenBias, &call.Args[hiddenBiasArg], direction)
	return l
}

// loadMatrix reads one direction of a contiguous weight.
func loadMatrix(t *kernel.Arg, direction, rows, columns int) []float32 {
	matrix := make([]float32, rows*columns)
	for i := range matrix {
		matrix[i] = t.Load(direction*len(matrix) + i)
	}
	return matrix
}

func (l *hostLayer) step(x []float32) {
	for row, bias := range l.inputBias {
		if l.inputs > 0 {
			l.fromInput[row] = bias + rowTimes(l.inputWeight, row, x)
		} else {
			l.fromInput[row] = bias + x[l.direction*len(l.fromInput)+row]
		}
		l.fromState[row] = l.hiddenBias[row] + rowTimes(l.hiddenWeight, row, l.h)
	}
	if l.cell == lstmCell {
		l.finishLSTMStep()
	} else {
		l.finishGRUStep()
	}
}

func (l *hostLayer) row(gate, unit int) int { return l.order[gate]*len(l.h) + unit }

func (l *hostLayer) gate(gate, unit int) float32 {
	row := l.row(gate, unit)
	return l.fromInput[row] + l.fromState[row]
}

func (l *hostLayer) finishLSTMStep() {
	const input, forget, candidate, output = 0, 1, 2, 3
	for unit := range l.h {
		kept := sigmoid32(l.gate(forget, unit)) * l.c[unit]
		l.c[unit] = kept + sigmoid32(l.gate(input, unit))*tanh32(l.gate(candidate, unit))
		l.h[unit] = sigmoid32(l.gate(output, unit)) * tanh32(l.c[unit])
	}
}

func (l *hostLayer) finishGRUStep() {
	const reset, update, fresh = 0, 1, 2
	if l.cell == resetFirstGRUCell {
		for unit, old := range l.h {
			l.scaled[unit] = sigmoid32(l.gate(reset, unit)) * old
		}
	}
	for unit, old := range l.h {
		row := l.row(fresh, unit)
		var recalled float32
		if l.cell == resetFirstGRUCell {
			recalled = l.hiddenBias[row] + rowTimes(l.hiddenWeight, row, l.scaled)
		} else {
			recalled = sigmoid32(l.gate(reset, unit)) * l.fromState[row]
		}
		candidate := tanh32(l.fromInput[row] + recalled)
		l.h[unit] = candidate + sigmoid32(l.gate(update, unit))*(old-candidate)
	}
}

// rowTimes returns the product of one of a matrix's rows and a vector.
func rowTimes(matrix []float32, row int, vector []float32) (sum float32) {
	for i, weight := range matrix[row*len(vector):][:len(vector)] {
		sum += weight * vector[i]
	}
	return sum
}

func sigmoid32(v float32) float32 { return float32(1 / (1 + math.Exp(-float64(v)))) }

func tanh32(v float32) float32 { return float32(math.Tanh(float64(v))) }
