package codegen

import (
	"math"
	"slices"
	"unicode"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A definition can make the program of any launch of its kernel.
type definition interface {
	kernel.Definition
	owner() *kernel.Kernel
	program(args []ir.Arg) *Program
}

// compiled is the definition of a generated kernel.
type compiled struct {
	k *kernel.Kernel
	*Program
}

func (c compiled) owner() *kernel.Kernel { return c.k }

func (c compiled) program(args []ir.Arg) *Program {
	p := c.withScalars(func(i int) uint64 { return args[i].Bits }).clone()
	for i := range p.tensors {
		p.tensors[i] = args[i].Ref
	}
	p.prune() // two arguments may be one tensor
	return p
}

// A Template writes the program for a launch of a kernel that takes any layout.
type Template func(p *Program, args []ir.Arg)

// general is the definition of such a kernel.
type general struct {
	k        *kernel.Kernel
	template Template
}

func (g general) owner() *kernel.Kernel { return g.k }

func (g general) program(args []ir.Arg) *Program {
	p := New(g.k.Name)
	g.template(p, args)
	p.finish()
	return p
}

func (g general) String() string {
	if g.k.Elementwise != nil {
		return g.k.Elementwise.Expr
	}
	return g.k.Name
}

// Define says what a kernel that was compiled ahead of time computes. That gives it its Go body, and lets graphs
// replace it with code for their own layouts.
func Define(k *kernel.Kernel, template Template) {
	definition := general{k, template}
	k.Definition = definition
	body := &generalBody{general: definition}
	k.Body = body.evaluate
}

// IsGenerated reports whether a kernel is already the code for its own layouts.
func IsGenerated(k *kernel.Kernel) bool {
	_, ok := k.Definition.(compiled)
	return ok
}

// Lift returns the program of a node of a graph, or nil if it has none. The program is the caller's to change.
func Lift(n *ir.Node) *Program {
	if n.Op != ir.Launch || n.Anchored() {
		return nil
	}
	var p *Program
	if d, ok := n.Kernel.Definition.(definition); ok && d.owner() == n.Kernel {
		p = d.program(n.Args)
	} else if n.Kernel.Elementwise != nil && !n.Asserts() && !slices.ContainsFunc(n.Kernel.Code, hasSettings) {
		p = liftElementwise(n)
	}
	if p == nil || p.count(Outer) == 0 || !p.keepsToItsOwnElements() {
		return nil
	}
	return p
}

// hasSettings reports whether code is compiled in a way that a fused kernel would not be, as with --use_fast_math.
func hasSettings(code kernel.Code) bool { return len(code.Options) > 0 || len(code.Defines) > 0 }

// libraryWork is the definition of a library's work. A tensor's buffer is its place among the node's arguments.
type libraryWork struct{ *Program }

// Describe returns a definition for a library's work that does what p does. p must have declared its tensors with their
// places among that work's arguments as their buffers.
func (p *Program) Describe() kernel.Definition {
	q := p.clone()
	q.finish()
	return libraryWork{q}
}

// LiftLibrary is [Lift] for a library's work. The program may round differently.
func LiftLibrary(n *ir.Node) *Program {
	work, ok := n.Definition.(libraryWork)
	if !ok {
		return nil
	}
	p := work.clone()
	for i, ref := range p.tensors {
		p.tensors[i] = n.Args[ref.Buffer].Ref
	}
	p.prune() // two arguments may be one tensor
	return p
}

// IsProduct reports whether a node's program would be of the product family.
func IsProduct(n *ir.Node) bool {
	if work, ok := n.Definition.(libraryWork); ok {
		return work.family == productFamily
	}
	return n.Op == ir.Launch && IsGenerated(n.Kernel) && n.Kernel.Definition.(compiled).family == productFamily
}

func hasOneShape(n *ir.Node) bool {
	for _, arg := range n.Tensors() {
		if !arg.Ref.Layout.SameShape(n.Args[0].Ref.Layout) {
			return false
		}
	}
	return true
}

// liftElementwise makes a map of a user's kernel, with its expression as one function.
func liftElementwise(n *ir.Node) *Program {
	for _, arg := range n.Tensors() {
		if !arg.Ref.Layout.DType().IsBasicFloat() {
			return nil
		}
	}
	if !hasOneShape(n) {
		return nil
	}
	p := New(n.Label())
	out := p.Tensor(n.Args[0].Ref)
	at := p.Loops(Outer, out.Layout().Shape()...)
	f := &Function{name: n.Label(), params: []string{}}
	call := node{kind: callNode, dtype: kernel.Float32, function: f}
	for i, param := range n.Kernel.Params {
		var v Value
		switch {
		case param.Access == kernel.Read:
			v = p.Tensor(n.Args[i].Ref).At(at...).Load().Widen()
		case param.Access == 0 && param.DType == kernel.Float32:
			v = p.Scalar(kernel.Float32, n.Args[i].Bits)
		default:
			continue
		}
		f.params = append(f.params, "float "+param.Name)
		call.args = append(call.args, v.id)
	}
	f.forms[float32Class] = form{n.Kernel.Elementwise.Expr, blockwise(n.Kernel.Elementwise.Func)}
	out.At(at...).Store(p.value(call))
	p.finish()
	return p
}

// blockwise returns the form of a function of one element, or nil if that is nil.
func blockwise(f func([]float32) float32) func([]uint64, [][]uint64) {
	if f == nil {
		return nil
	}
	return func(out []uint64, args [][]uint64) {
		values := make([]float32, len(args))
		for i := range out {
			for a, arg := range args {
				values[a] = math.Float32frombits(uint32(arg[i]))
			}
			out[i] = uint64(math.Float32bits(f(values)))
		}
	}
}

// Elementwise returns the public description of a function of float32 values, in both languages.
func Elementwise(names []string, define func(args ...Value) Value) *kernel.Elementwise {
	p := New("")
	args := make([]Value, len(names))
	for i := range args {
		args[i] = p.Scalar(kernel.Float32, uint64(i)) // so node i is argument i
	}
	result := define(args...).id

	var text func(nodeID) string
	text = func(id nodeID) string {
		if int(id) < len(names) {
			return names[id]
		}
		n := &p.nodes[id]
		if n.kind == constantNode || n.kind == callNode && unicode.IsLetter(rune(p.formOf(n).cpp[0])) {
			return p.arithmetic(n, text)
		}
		return "(" + p.arithmetic(n, text) + ")"
	}
	eval := func(values []float32) float32 {
		q := p.clone()
		for i, v := range values[:len(names)] {
			q.nodes[i].bits = float32Bits(v)
		}
		return asFloat32(q.evaluateAlone(result))
	}
	return &kernel.Elementwise{Expr: p.arithmetic(&p.nodes[result], text), Func: eval}
}

// keepsToItsOwnElements reports whether no thread can see what another stores. Only a map may work in place, and then
// each point must load and store one element.
func (p *Program) keepsToItsOwnElements() bool {
	loads := p.find(loadNode)
	for _, store := range p.find(storeNode) {
		stored := p.nodes[store]
		clashes := func(load nodeID) bool {
			loaded := &p.nodes[load]
			if !p.tensors[loaded.tensor].Overlaps(p.tensors[stored.tensor]) {
				return false
			}
			return p.family != mapFamily || !sameElement(p, loaded, p, &stored)
		}
		if slices.ContainsFunc(loads, clashes) {
			return false
		}
	}
	return true
}

// sameElement reports whether two loads or stores touch the same bytes at every point of the same loops.
func sameElement(p *Program, n *node, q *Program, m *node) bool {
	return n.plain() && m.plain() && n.dtype == m.dtype && p.inBuffer(n) == q.inBuffer(m)
}

// inBuffer returns a load's or a store's index, counted from the start of its tensor's buffer.
func (p *Program) inBuffer(n *node) Index {
	return n.at.Shift(p.tensors[n.tensor].Offset / n.dtype.Size())
}
