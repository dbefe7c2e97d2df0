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
	mostLanes      = 8
	mostSequences  = 16
	// widestRow is the most columns of a weight that fit in registers.
	widestRow = columnsPerLane * mostLanes
)

// projects reports whether the kernel has room for the input weight too. Otherwise a product comes ahead of it.
func (r *recurrence) projects() bool { return r.x.Dim(2) <= widestRow }

// lanes returns how many threads share a row of the weights.
func (r *recurrence) lanes() int {
	columns := r.layer.hidden()
	if r.projects() {
		columns = max(columns, r.x.Dim(2))
	}
	lanes := 1
	for lanes*columnsPerLane < columns {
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
	return r.last[0].Len()*r.lanes() <= mostThreads
}

// The kernel's arguments. Each state follows, before the first step and after the last.
const (
	sequenceArg = iota
	inputWeightArg
	hiddenWeightArg
	inputBiasArg
	hiddenBiasArg
	lanesArg
	sequencesArg
	reverseArg
	onnxOrderArg
	outputArg
	firstStateArg
)

func (r *recurrence) runWhole() {
	s, layer := r.s, r.layer
	absent := s.View(layer.HiddenWeight, platform.Slice(0, 0, 0))
	x, inputWeight := r.x, layer.InputWeight
	if !r.projects() {
		x = Linear(s, x, Reshape(s, inputWeight, -1, x.Dim(2)), nil, nil)
		inputWeight = absent
	}

	// A barrier is quickest in a small block. Its threads come in whole runs of 32, for the shuffles.
	const smallBlock, run = 128, 32
	batch, threadsEach := x.Dim(1), layer.hidden()*r.lanes()
	sequences := max(min(smallBlock/threadsEach, mostSequences, batch), 1)
	grid := kernel.Grid{
		Blocks:  kernel.Dim3{X: (batch + sequences - 1) / sequences, Y: layer.directions()},
		Threads: kernel.Dim3{X: (sequences*threadsEach + run - 1) / run * run},
	}

	args := []any{
		sequenceArg:     x,
		inputWeightArg:  inputWeight,
		hiddenWeightArg: layer.HiddenWeight,
		inputBiasArg:    lo.CoalesceOrEmpty(layer.InputBias, absent),
		hiddenBiasArg:   lo.CoalesceOrEmpty(layer.HiddenBias, absent),
		lanesArg:        r.lanes(),
		sequencesArg:    sequences,
		reverseArg:      lo.Ternary(layer.Reverse, 1, 0),
		onnxOrderArg:    lo.Ternary(layer.ONNXOrder, 1, 0),
		outputArg:       r.y,
	}
	for i, state := range r.first {
		args = append(args, lo.CoalesceOrEmpty(state, absent), r.last[i])
	}
	s.Launch(wholeKernels()[wholeVariant{r.cell, x.DType(), r.projects()}], grid, args...)
}

// A wholeVariant is what is compiled into a kernel.
type wholeVariant struct {
	cell     cell
	dtype    platform.DType
	projects bool
}

var wholeKernels = sync.OnceValue(func() map[wholeVariant]*kernel.Kernel {
	kernels := map[wholeVariant]*kernel.Kernel{}
	for _, kind := range []cell{lstmCell, gruCell, resetFirstGRUCell} {
		for _, dtype := range []platform.DType{platform.Float32, platform.Float16, platform.BFloat16} {
			for _, projects := range []bool{false, true} {
				variant := wholeVariant{kind, dtype, projects}
				kernels[variant] = variant.kernel()
			}
		}
	}
	return kernels
})

func (v wholeVariant) kernel() *kernel.Kernel {
	view := func(name string) kernel.Param { return kernel.In(name, v.dtype).AsView() }
	params := []kernel.Param{
		sequenceArg:     view("x"),
		inputWeightArg:  view("input_weight"),
		hiddenWeightArg: view("hidden_weight"),
		inputBiasArg:    view("input_bias"),
		hiddenBiasArg:   view("hidden_bias"),
		lanesArg:        kernel.Scalar("lanes", kernel.Int32),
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

	name := fmt.Sprintf("ops_%s_%v", strings.ToLower(string(v.cell)), v.dtype)
	if !v.projects {
		name += "_after_product"
	}
	source := fmt.Sprintf("%s%s(%s, %s, %d, %t)\n", recurrentSource, macro, name, v.cell, v.dtype, v.projects)
	code := codegen.Handwritten("ops/recurrent.cu", source)
	return &kernel.Kernel{Name: name, Params: params, Code: code, Body: v.body}
}
