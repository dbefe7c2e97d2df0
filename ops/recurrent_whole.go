package ops

import (
	"slices"
	"sync"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A step of a recurrence is often so small that writing and launching its kernels costs far more than running them.
// On a GPU a graph saves that cost. Where there are no graphs and kernels are Go functions, as on cpu, the kernels of
// one step are written once, and a single launch calls them for every step. The results have the same bits.

// A heldLaunch is a generated kernel that has been written, but not enqueued.
type heldLaunch struct {
	node *ir.Node
	// tensors has the arguments that are tensors. They come before the scalars.
	tensors []*platform.Tensor
}

func (p *program) hold(node *ir.Node) heldLaunch {
	launch := heldLaunch{node: node}
	for _, arg := range node.Args {
		if arg.Access != 0 {
			launch.tensors = append(launch.tensors, p.tensors[arg.Ref.Buffer])
		}
	}
	return launch
}

// runsWholeRecurrences reports whether the device is of that kind. A library's product could not be held.
func (o *operation) runsWholeRecurrences() bool {
	caps := o.s.Stream().Capabilities()
	return caps.GoBodies && caps.Graphs == nil && caps.BLAS == nil && caps.BatchedBLAS == nil
}

// The first arguments of a whole recurrence's kernel. Each state follows, before and after a step, and then the tensors
// of each held launch.
const (
	reverseArg = iota // 1 to take the steps from the last to the first
	outputsArg        // the first state after every step
	inputsArg         // the input's share of the gates, for every step
	inputArg          // that share for the current step
	firstStateArg
)

// recurWhole takes every step with one launch. It fills y, and returns the last states.
func (o *operation) recurWhole(
	y, fromInput *platform.Tensor, states []*platform.Tensor, reverse bool, step recurrence,
) []*platform.Tensor {
	s := o.s
	var before []*platform.Tensor
	for _, state := range states {
		before = append(before, clone(s, state))
	}
	input := o.empty(y.DType(), fromInput.Shape()[1:]...)
	var held []heldLaunch
	holding := &operation{s: s, name: o.name, held: &held}
	after := step(holding, o.empty(y.DType(), y.Shape()[1:]...), input, before)
	if s.Err() != nil {
		return before
	}

	args := []any{reverseArg: 0, outputsArg: y, inputsArg: fromInput, inputArg: input}
	if reverse {
		args[reverseArg] = 1
	}
	for i := range before {
		args = append(args, before[i], after[i])
	}
	whole := wholeRecurrence{states: len(states)}
	for i, launch := range held {
		whole.launches[i] = launch.node
		for _, t := range launch.tensors {
			args = append(args, t)
		}
	}
	s.Launch(whole.kernel(), cover(1), args...)
	return before
}

// A wholeRecurrence is all that its kernel depends on.
type wholeRecurrence struct {
	states int
	// launches has those of one step, and then nil. A GRU that resets first has the most.
	launches [4]*ir.Node
}

// maxWholeKernels bounds wholeKernels. At that number they are all dropped.
const maxWholeKernels = 256

// wholeKernels keeps the kernels, since a device checks and remembers each new one.
var wholeKernels struct {
	sync.Mutex
	known map[wholeRecurrence]*kernel.Kernel
}

func (w wholeRecurrence) kernel() *kernel.Kernel {
	wholeKernels.Lock()
	defer wholeKernels.Unlock()
	k := wholeKernels.known[w]
	if k != nil {
		return k
	}
	if wholeKernels.known == nil || len(wholeKernels.known) == maxWholeKernels {
		wholeKernels.known = map[wholeRecurrence]*kernel.Kernel{}
	}
	k = &kernel.Kernel{Name: "ops_recurrence", Params: w.params(), Body: w.run}
	wholeKernels.known[w] = k
	return k
}

func (w wholeRecurrence) stepLaunches() []*ir.Node {
	return slices.DeleteFunc(w.launches[:], func(node *ir.Node) bool { return node == nil })
}

func (w wholeRecurrence) params() []kernel.Param {
	dtype := w.launches[0].Kernel.Params[0].DType
	params := []kernel.Param{
		reverseArg: count("reverse"),
		outputsArg: kernel.Out("outputs", dtype),
		inputsArg:  kernel.In("inputs", dtype),
		inputArg:   kernel.Out("input", dtype),
	}
	for range w.states {
		params = append(params, kernel.InOut("before", dtype), kernel.Out("after", dtype))
	}
	for _, node := range w.stepLaunches() {
		for _, param := range node.Kernel.Params {
			if param.Access != 0 {
				params = append(params, param)
			}
		}
	}
	return params
}

// run is the kernel's body.
func (w wholeRecurrence) run(call *kernel.Call) {
	launches := w.stepLaunches()
	states := call.Args[firstStateArg:][:2*w.states]
	calls := callsOf(launches, call.Args[firstStateArg+len(states):])
	outputs, output := call.Args[outputsArg].Data, states[1].Data
	inputs, input := call.Args[inputsArg].Data, call.Args[inputArg].Data
	steps := call.Args[outputsArg].Layout.Dim(0)
	for i := range steps {
		now := i
		if call.Int(reverseArg) == 1 {
			now = steps - 1 - i
		}
		copy(input, inputs[now*len(input):])
		for j, node := range launches {
			node.Kernel.Body(&calls[j])
		}
		copy(outputs[now*len(output):], output)
		for j := 0; j < len(states); j += 2 {
			copy(states[j].Data, states[j+1].Data)
		}
	}
}

// callsOf gives each launch its own scalars, and as many of the tensors as it takes.
func callsOf(launches []*ir.Node, tensors []kernel.Arg) []kernel.Call {
	calls := make([]kernel.Call, len(launches))
	for i, node := range launches {
		args := make([]kernel.Arg, len(node.Args))
		for j, param := range node.Kernel.Params {
			if param.Access == 0 {
				args[j] = kernel.ScalarArg(param.DType, node.Args[j].Bits)
				continue
			}
			args[j] = tensors[0]
			tensors = tensors[1:]
		}
		calls[i] = kernel.Call{Grid: node.Grid, Args: args}
	}
	return calls
}
