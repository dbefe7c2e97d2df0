package codegen

import (
	"slices"

	"github.com/reprise/reprise/platform/kernel"
)

// canEvaluate reports whether every instruction has a Go function.
func (p *program) canEvaluate() bool {
	return !slices.ContainsFunc(p.instructions, func(in instruction) bool { return in.kernel.Elementwise.Func == nil })
}

// evaluate is the generated kernel's Go body.
func (p *program) evaluate(call *kernel.Call) {
	values := make([]float32, p.valueCount)
	// The scalars follow the tensors. They come from the call, since a later pass may have changed them.
	for i, s := range p.scalars {
		values[s.value] = call.Float(len(p.tensors) + i)
	}
	length := call.Int(len(call.Args) - 1)

	var operands []float32
	for element := range length {
		p.load(call, element, values)
		for _, in := range p.instructions {
			operands = operands[:0]
			for _, v := range in.args {
				operands = append(operands, values[v])
			}
			values[in.result] = rounded(in.dtype, in.kernel.Elementwise.Func(operands))
		}
		p.store(call, element, values)
	}
}

func (p *program) load(call *kernel.Call, element int, values []float32) {
	for i, t := range p.tensors {
		if t.loaded() {
			arg := &call.Args[i]
			index := element % arg.Layout.Len() // a uniform tensor arrives as its one element
			values[t.initial] = arg.Load(arg.Layout.Offset(index))
		}
	}
}

func (p *program) store(call *kernel.Call, element int, values []float32) {
	for i, t := range p.tensors {
		if t.stored {
			arg := &call.Args[i]
			arg.Store(arg.Layout.Offset(element), values[t.current])
		}
	}
}

// rounded returns v as one of the three basic floating-point types holds it.
func rounded(dtype kernel.DType, v float32) float32 {
	switch dtype {
	case kernel.Float16:
		return kernel.ToF16(v).Float32()
	case kernel.BFloat16:
		return kernel.ToBF16(v).Float32()
	default:
		return v
	}
}
