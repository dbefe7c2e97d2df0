package ops

import (
	_ "embed"
	"fmt"
	"strings"
	"sync"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A step of a small recurrence costs far less than a launch, so this form takes them all in one kernel.

//go:embed recurrent.cu
var recurrentSource string

// recurrent.cu defines these terms, and has the same numbers.
const (
	columnsPerLane = 8
	mostSequences  = 16
)

// widestRow is the most columns of a weight that fit in registers. With 8 lanes, so many units fill the largest block.
const widestRow = 64

// A wholeVariant is what is compiled into a kernel.
type wholeVariant struct {
	cell  cell
	dtype platform.DType
	// inputs is 0 if the kernel has no room for the input weight. A product then comes ahead of it.
	inputs, hidden int
}

func (r *recurrence) variant() wholeVariant {
	v := wholeVariant{cell: r.cell, dtype: r.x.DType(), hidden: r.layer.hidden()}
	if r.x.Dim(2) <= widestRow {
		v.inputs = r.x.Dim(2)
	}
	return v
}

// lanes returns how many threads share a row of the weights.
func (v wholeVariant) lanes() int {
	lanes := 1
	for lanes*columnsPerLane < max(v.inputs, v.hidden) {
		lanes *= 2
	}
	return lanes
}

func (r *recurrence) suitsOneKernel() bool {
	if !r.x.DType().IsBasicFloat() || r.x.Len() == 0 || r.y.Len() == 0 || r.layer.hidden() > widestRow {
		return false
	}
	// Each sequence has its own copy of the weights. A large GPU holds about half this many of the threads at once.
	// Beyond that, a product over the whole batch is the better use of it.
	const mostThreads = 1 << 17
	return r.last[0].Len()*r.variant().lanes() <= mostThreads
}

// The kernel's arguments. Each state follows, before the first step and after the last.
const (
	sequenceArg = iota
	inputWeightArg
	hiddenWeightArg
	inputBiasArg
	hiddenBiasArg
	sequencesArg
	reverseArg
	onnxOrderArg
	outputArg
	firstStateArg
)

func (r *recurrence) runWhole() {
	s, layer, variant := r.s, r.layer, r.variant()
	absent := s.View(layer.HiddenWeight, platform.Slice(0, 0, 0))
	x, inputWeight := r.x, layer.InputWeight
	if variant.inputs == 0 {
		x = Linear(s, x, Reshape(s, inputWeight, -1, x.Dim(2)), nil, nil)
		inputWeight = absent
	}

	// A barrier is quickest in a small block. Its threads come in whole runs of 32, for the shuffles.
	const smallBlock, run = 128, 32
	batch, threadsEach := x.Dim(1), variant.hidden*variant.lanes()
	sequences := max(min(smallBlock/threadsEach, mostSequences, batch), 1)
	grid := kernel.Grid{
		Blocks:  kernel.Dim3{X: (batch + sequences - 1) / sequences, Y: layer.directions()},
		Threads: kernel.Dim3{X: (sequences*threadsEach + run - 1) / run * run},
	}

	args := []any{
		sequenceArg:     x,
		inputWeightArg:  packed(s, inputWeight, x.DType()),
		hiddenWeightArg: packed(s, layer.HiddenWeight, x.DType()),
		inputBiasArg:    lo.CoalesceOrEmpty(layer.InputBias, absent),
		hiddenBiasArg:   lo.CoalesceOrEmpty(layer.HiddenBias, absent),
		sequencesArg:    sequences,
		reverseArg:      lo.Ternary(layer.Reverse, 1, 0),
		onnxOrderArg:    lo.Ternary(layer.ONNXOrder, 1, 0),
		outputArg:       r.y,
	}
	for i, state := range r.first {
		args = append(args, lo.CoalesceOrEmpty(state, absent), r.last[i])
	}
	s.Launch(variant.kernel(), grid, args...)
}

// wholeKernels has the kernel of each variant that has been used, since a device knows a kernel by its address.
var wholeKernels sync.Map

func (v wholeVariant) kernel() *kernel.Kernel {
	k, known := wholeKernels.Load(v)
	if !known {
		k, _ = wholeKernels.LoadOrStore(v, v.newKernel())
	}
	return k.(*kernel.Kernel)
}

func (v wholeVariant) newKernel() *kernel.Kernel {
	view := func(name string) kernel.Param { return kernel.In(name, v.dtype).AsView() }
	params := []kernel.Param{
		sequenceArg:     view("x"),
		inputWeightArg:  kernel.In("input_weight", v.dtype),
		hiddenWeightArg: kernel.In("hidden_weight", v.dtype),
		inputBiasArg:    view("input_bias"),
		hiddenBiasArg:   view("hidden_bias"),
		sequencesArg:    kernel.Scalar("sequences", kernel.Int32),
		reverseArg:      kernel.Scalar("reverse", kernel.Int32),
		onnxOrderArg:    kernel.Scalar("onnx_order", kernel.Int32),
		outputArg:       kernel.Out("y", v.dtype),
	}
	params = append(params, view("first_h"), kernel.Out("last_h", v.dtype))
	macro := "GRU_KERNEL"
	if v.cell == lstmCell {
		params = append(params, view("first_c"), kernel.Out("last_c", v.dtype))
		macro = "LSTM_KERNEL"
	}

	name := fmt.Sprintf("ops_%s_%v_%dx%d", strings.ToLower(string(v.cell)), v.dtype, v.inputs, v.hidden)
	definition := fmt.Sprintf("%s(%s, recurrent::%s, %d, %d, %d, %d)\n",
		macro, name, v.cell, v.dtype, v.inputs, v.hidden, v.lanes())
	code := codegen.Handwritten("ops/recurrent.cu", recurrentSource+definition)
	return &kernel.Kernel{Name: name, Params: params, Code: code, Body: v.body}
}
