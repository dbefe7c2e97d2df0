package codegen

import (
	"fmt"
	"path"
	"runtime"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// This file is how a program is written. A mistake here is a fault in Reprise, not in its user's input, and panics.

// New returns an empty program. Its name begins its kernel's.
func New(name string) *Program { return &Program{names: []string{name}} }

// Reset makes p what [New] returns, but keeps its memory.
func (p *Program) Reset(name string) {
	*p = Program{names: append(p.names[:0], name), loops: p.loops[:0], tensors: p.tensors[:0], nodes: p.nodes[:0]}
}

// Loops adds a loop for each length, and returns their counters.
func (p *Program) Loops(role Role, lengths ...int) []Index {
	counters := make([]Index, len(lengths))
	for i, length := range lengths {
		counters[i] = p.Loop(role, length)
	}
	return counters
}

// Loop adds one loop, and returns its counter.
func (p *Program) Loop(role Role, length int) Index {
	if role == Inner && p.family == mapFamily {
		p.family = reduceFamily
	}
	p.loops = append(p.loops, loop{length, role})
	return counter(len(p.loops) - 1)
}

// A Value is a typed expression. The zero Value stands for none.
type Value struct {
	p  *Program
	id nodeID
}

func (p *Program) value(n node) Value { return Value{p, p.add(n)} }

func (v Value) node() nodeID {
	if v.p == nil {
		return none
	}
	return v.id
}

// DType returns the value's type.
func (v Value) DType() kernel.DType { return v.p.nodes[v.id].dtype }

// Constant returns a number that is written into the code. The type must be able to hold it.
func (p *Program) Constant(dtype kernel.DType, number float64) Value {
	bits, err := dtype.Bits(number)
	if err != nil {
		panic(err)
	}
	return p.value(node{kind: constantNode, dtype: dtype, bits: extend(dtype, bits)})
}

// Like returns a constant of v's type.
func (v Value) Like(number float64) Value { return v.p.Constant(v.DType(), number) }

// Scalar returns a number that is passed to the kernel, so that programs which differ only in it share their code.
func (p *Program) Scalar(dtype kernel.DType, bits uint64) Value {
	return p.value(node{kind: scalarNode, dtype: dtype, bits: extend(dtype, bits)})
}

// Position returns an index as a value. That is an Int32 if it is small, and otherwise an Int64.
func (p *Program) Position(x Index) Value {
	dtype := kernel.Int64
	if p.isNarrow(x) {
		dtype = kernel.Int32
	}
	return p.value(node{kind: positionNode, dtype: dtype, at: &x})
}

// Size returns a length or a stride as a value, which is passed to the kernel.
func (p *Program) Size(n int) Value { return p.Position(Index{offset: n}) }

// Within returns whether 0 ≤ x < length. It is none if that always holds.
func (p *Program) Within(x Index, length int) (inside Value) {
	least, greatest := p.bounds(x)
	if least < 0 && greatest >= length && p.isNarrow(x) {
		// A negative number is then a large one.
		return p.Position(x).Cast(kernel.Uint32).Less(p.Size(length).Cast(kernel.Uint32))
	}
	if least < 0 {
		position := p.Position(x)
		inside = LessEqual.Of(position.Like(0), position)
	}
	if greatest >= length {
		inside = inside.And(p.Position(x).Less(p.Size(length)))
	}
	return inside
}

// A Tensor is one of a program's operands.
type Tensor struct {
	p      *Program
	number int
}

// Tensor declares an operand. The kernel takes its operands in the order of their declaration.
func (p *Program) Tensor(ref ir.Ref) Tensor { return Tensor{p, p.addTensor(ref)} }

// Layout returns the operand's layout.
func (t Tensor) Layout() kernel.Layout { return t.p.tensors[t.number].Layout }

// At returns the element with those indices. They are matched to dimensions from the end, and any that the tensor has
// no dimension for are ignored.
func (t Tensor) At(indices ...Index) Element {
	layout := t.Layout()
	indices = indices[len(indices)-layout.Rank():]
	e := Element{tensor: t}
	for d, x := range indices {
		e.at = e.at.Plus(x.Times(layout.Stride(d)))
	}
	return e
}

// Broadcast is [Tensor.At], but a dimension of length 1 ignores its index.
func (t Tensor) Broadcast(indices ...Index) Element {
	layout := t.Layout()
	e := Element{tensor: t}
	for d := range layout.Rank() {
		if layout.Dim(d) != 1 {
			x := indices[len(indices)-layout.Rank()+d]
			e.at = e.at.Plus(x.Times(layout.Stride(d)))
		}
	}
	return e
}

// An Element is a place in a tensor.
type Element struct {
	tensor        Tensor
	at            Index
	offset, guard Value
	granule       int
}

// Along moves the element along a dimension, by an integer that is only known when the kernel runs.
func (e Element) Along(dim int, steps Value) Element {
	p := e.tensor.p
	layout := e.tensor.Layout()
	dtype := kernel.Int32
	if layout.Span()/layout.DType().Size() >= narrowLimit {
		dtype = kernel.Int64
	}
	distance := steps.Cast(dtype)
	stride := layout.Stride(dim)
	if stride != 1 {
		distance = distance.Mul(p.Size(stride))
	}
	if e.offset.p != nil {
		distance = distance.Add(e.offset)
	}
	e.offset = distance
	e.granule = gcd(e.granule, stride)
	return e
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// If leaves memory alone where the condition is false. A load then gives zero.
func (e Element) If(condition Value) Element {
	e.guard = e.guard.And(condition)
	return e
}

func (e Element) node(kind nodeKind) node {
	return node{
		kind:    kind,
		dtype:   e.tensor.Layout().DType(),
		args:    []nodeID{offsetArg: e.offset.node(), guardArg: e.guard.node()},
		at:      &e.at,
		tensor:  e.tensor.number,
		granule: e.granule,
	}
}

// Load returns the element's value.
func (e Element) Load() Value { return e.tensor.p.value(e.node(loadNode)) }

// Store sets the element to v, cast to the tensor's type.
func (e Element) Store(v Value) { e.Accumulate(nil, v) }

// Accumulate sets the element to combine(element, v). One thread takes the Inner loops in order, so only points that
// differ in an Outer loop must keep to different elements.
func (e Element) Accumulate(combine *Function, v Value) {
	n := e.node(storeNode)
	n.function = combine
	n.args = append(n.args, v.Cast(n.dtype).id)
	e.tensor.p.add(n)
}

// Assert fails an assertion wherever ok is false.
func (p *Program) Assert(ok Value, condition, message string) {
	var pc [1]uintptr
	runtime.Callers(2, pc[:])
	frame, _ := runtime.CallersFrames(pc[:]).Next()
	// The file goes into the code, which must not depend on where Reprise was built.
	file := path.Join(path.Base(path.Dir(frame.File)), path.Base(frame.File))
	assertion := &kernel.Failure{
		Condition: condition, Message: message, File: file, Line: frame.Line, Function: path.Base(frame.Function),
	}
	p.add(node{kind: checkNode, dtype: kernel.Bool, args: []nodeID{ok.id}, assertion: assertion})
}

// Reduce combines v over the Inner loops, by Add, Mul, Max or Min. Its type must have 32 bits or more.
func (v Value) Reduce(combine *Function) Value {
	if v.DType().Size() < 4 {
		panic(fmt.Sprintf("codegen: a reduction of %v", v.DType()))
	}
	v.p.family = reduceFamily
	return v.p.value(node{kind: reduceNode, dtype: v.DType(), function: combine, args: []nodeID{v.id}})
}

// A Multiply sets out, which is m×n, to a × bᵀ, where a is m×k and b is n×k. The caller supplies it so that the core
// need not import a library for it.
type Multiply func(out, a, b []float32, m, n, k int)

// Dot returns the float32 sum of a × b over the Inner loops. Both have one of the three basic float types. a must not
// depend on a Column or a Key loop, nor b on a Row loop. A program has at most one.
func (p *Program) Dot(a, b Value, multiply Multiply) Value {
	p.family = productFamily
	p.multiply = multiply
	return p.value(node{kind: dotNode, dtype: kernel.Float32, args: []nodeID{a.id, b.id}})
}

// Attend returns the float32 sum of softmax(score) × v over the Key loops, or zero if every score is −∞. score is a
// float32 that is computed from the program's [Program.Dot], and v has the type of that product's operands.
func (p *Program) Attend(score, v Value) Value {
	p.family = attentionFamily
	return p.value(node{kind: attendNode, dtype: kernel.Float32, args: []nodeID{score.id, v.id}})
}

// Causal hides from row i of attention every key after i + offset.
func (p *Program) Causal(offset int) {
	p.causal = true
	p.causalOffset = offset
}
