package codegen

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A program is what a fused kernel does to one element: it loads values, computes more, and stores some.
type program struct {
	tensors      []*tensor
	scalars      []scalar
	instructions []instruction
	valueCount   int
}

// A value numbers a float32 that the program assigns once.
type value int

const noValue value = -1

// String returns the value's name in C++.
func (v value) String() string { return fmt.Sprint("v", int(v)) }

// A tensor is one that the kernel loads, stores or both.
type tensor struct {
	ref ir.Ref
	// initial is the element as it was before the kernel, or noValue if nothing reads that.
	initial value
	// current is the element after the instructions so far.
	current value
	stored  bool
}

// A scalar is a float32 argument.
type scalar struct {
	bits  uint64
	value value
}

// An instruction is one kernel's expression, applied to earlier values.
type instruction struct {
	kernel *kernel.Kernel
	args   []value
	result value
	// dtype is what the result is rounded to, as if it had been stored and loaded again.
	dtype kernel.DType
}

func newProgram(launches []*ir.Node, usedLater func(ir.BufferID) bool) *program {
	p := &program{}
	for _, n := range launches {
		var args []value
		for _, i := range expressionParams(n.Kernel) {
			args = append(args, p.valueOf(n.Args[i]))
		}
		out := p.tensorAt(n.Args[0].Ref)
		out.current = p.newValue()
		out.stored = usedLater(out.ref.Buffer)
		p.instructions = append(p.instructions, instruction{n.Kernel, args, out.current, out.dtype()})
	}
	// A tensor that is neither loaded nor stored lives only in registers.
	p.tensors = slices.DeleteFunc(p.tensors, func(t *tensor) bool { return t.access() == 0 })
	return p
}

// expressionParams returns the indices of the parameters whose values [kernel.Elementwise] uses.
func expressionParams(k *kernel.Kernel) (indices []int) {
	for i, p := range k.Params {
		if p.Access == kernel.Read || p.Access == 0 && p.DType == kernel.Float32 {
			indices = append(indices, i)
		}
	}
	return indices
}

func (p *program) newValue() value {
	p.valueCount++
	return value(p.valueCount - 1)
}

// valueOf returns what an instruction that is added now would read from an argument.
func (p *program) valueOf(arg ir.Arg) value {
	if arg.Access == 0 {
		return p.scalarWith(arg.Bits)
	}
	t := p.tensorAt(arg.Ref)
	if t.current == noValue {
		t.initial = p.newValue()
		t.current = t.initial
	}
	return t.current
}

// tensorAt returns the program's tensor for a reference, and adds it if it is new.
func (p *program) tensorAt(ref ir.Ref) *tensor {
	for _, t := range p.tensors {
		if t.ref.Equal(ref) {
			return t
		}
	}
	t := &tensor{ref: ref, initial: noValue, current: noValue}
	p.tensors = append(p.tensors, t)
	return t
}

// scalarWith returns the value of the scalar with those bits, and adds it if it is new.
func (p *program) scalarWith(bits uint64) value {
	for _, s := range p.scalars {
		if s.bits == bits {
			return s.value
		}
	}
	s := scalar{bits, p.newValue()}
	p.scalars = append(p.scalars, s)
	return s.value
}

func (t *tensor) dtype() kernel.DType { return t.ref.Layout.DType() }

func (t *tensor) loaded() bool { return t.initial != noValue }

func (t *tensor) access() (access kernel.Access) {
	if t.loaded() {
		access |= kernel.Read
	}
	if t.stored {
		access |= kernel.Write
	}
	return access
}

// uniform reports whether the tensor is a broadcast of one element.
func (t *tensor) uniform() bool {
	return t.ref.Layout.Repeats() && t.ref.Layout.Span() == t.dtype().Size()
}

func (t *tensor) strided() bool { return !t.uniform() && !t.ref.Layout.Contiguous() }
