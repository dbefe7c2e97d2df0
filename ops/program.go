package ops

import (
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// An operation is written once, as a program of package codegen. This file joins those to tensors and scopes.

type (
	value = codegen.Value
	index = codegen.Index
)

// A program is a kernel that is being written.
type program struct {
	*codegen.Program
	tensors []*platform.Tensor
}

// programs lets each eager operation write its program in the memory of an earlier one.
var programs = sync.Pool{New: func() any { return &program{Program: codegen.New("")} }}

func (p *program) release() {
	clear(p.tensors)
	p.tensors = p.tensors[:0]
	programs.Put(p)
}

// tensor makes t an operand.
func (p *program) tensor(t *platform.Tensor) codegen.Tensor {
	if !slices.Contains(p.tensors, t) {
		p.tensors = append(p.tensors, t)
	}
	// The offset is there only to give the alignment.
	buffer := ir.BufferID(slices.Index(p.tensors, t))
	return p.Tensor(ir.Ref{Buffer: buffer, Offset: t.Alignment(), Layout: t.Layout()})
}

// read returns the element of t that is broadcast to those indices. A 16-bit float comes as a float32.
func (p *program) read(t *platform.Tensor, at ...index) value {
	return p.tensor(t).Broadcast(at...).Load().Widen()
}

// scalar returns a number of that floating-point type, which is passed to the kernel.
func (p *program) scalar(dtype platform.DType, number float64) value {
	bits, _ := dtype.Bits(number) // a float takes any number
	return p.Scalar(dtype, bits)
}

// loopsWith adds a loop for each dimension of a shape. Those that isInner reports are Inner, and the rest Outer.
func (p *program) loopsWith(shape []int, isInner func(dim int) bool) []index {
	at := make([]index, len(shape))
	for d, n := range shape {
		role := codegen.Outer
		if isInner(d) {
			role = codegen.Inner
		}
		at[d] = p.Loop(role, n)
	}
	return at
}

// launch writes a kernel whose first operand is out, and enqueues it. It does nothing if out is empty.
func (o *operation) launch(out *platform.Tensor, write func(p *program, out codegen.Tensor)) {
	if out.Len() > 0 {
		o.enqueue(out, write)
	}
}

// enqueue is launch for a kernel that has work to do even if out is empty.
func (o *operation) enqueue(out *platform.Tensor, write func(p *program, out codegen.Tensor)) {
	if o.s.Err() != nil {
		return
	}
	p := programs.Get().(*program)
	defer p.release()
	p.Reset("ops_" + strings.ToLower(o.name))
	write(p, p.tensor(out))
	node := p.CompileCached()
	args := make([]any, len(node.Args))
	for i, arg := range node.Args {
		switch {
		case arg.Access != 0:
			args[i] = p.tensors[arg.Ref.Buffer]
		case node.Kernel.Params[i].DType == kernel.Float32:
			args[i] = math.Float32frombits(uint32(arg.Bits))
		default:
			args[i] = int(arg.Bits)
		}
	}
	o.s.Launch(node.Kernel, node.Grid, args...)
}

// generate returns a new tensor. element gives the value at each of its indices, which is cast to its type.
func (o *operation) generate(
	dtype platform.DType, shape []int, element func(p *program, at []index) value,
) *platform.Tensor {
	if o.refused {
		return nil
	}
	result := o.empty(dtype, shape...)
	o.launch(result, func(p *program, out codegen.Tensor) {
		at := p.Loops(codegen.Outer, shape...)
		out.At(at...).Store(element(p, at))
	})
	return result
}

// generates reports whether the device can run generated kernels.
func (o *operation) generates() bool {
	caps := o.s.Stream().Capabilities()
	if caps.GoBodies || slices.Contains(caps.Formats, kernel.Source) {
		return true
	}
	if caps.Compiler == nil {
		return false
	}
	_, err := caps.Compiler.Fingerprint()
	return err == nil
}

// arithmeticType returns the type that elements of dtype are computed in.
func arithmeticType(dtype platform.DType) platform.DType {
	if dtype.IsBasicFloat() {
		return platform.Float32
	}
	return dtype
}

// sumType returns the type that elements of dtype are summed and sorted in. It holds them all exactly.
func sumType(dtype platform.DType) platform.DType {
	if dtype.IsFloat() || dtype == platform.Uint64 {
		return arithmeticType(dtype)
	}
	return platform.Int64
}

// extreme returns the least value of a type or, if sign is positive, the greatest.
func (p *program) extreme(dtype platform.DType, sign int) value {
	return p.Constant(platform.Float32, math.Inf(sign)).Cast(dtype) // an integer saturates
}
