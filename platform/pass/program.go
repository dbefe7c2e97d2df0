package pass

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A program is what a fused kernel does to one element: it loads values, computes more,
// and stores some. Each value is a float32, and has a number.
type program struct {
	members []member
	tensors []*operand
	scalars []scalar
	steps   []step
	values  int
}

// An operand is a tensor that the kernel loads, stores or both.
type operand struct {
	ref ir.Ref
	// loaded is its value before the kernel, and current its value so far; -1 is none.
	loaded, current int
	stored          bool
}

type scalar struct {
	bits  uint64
	value int
}

type step struct {
	kernel *kernel.Kernel
	args   []int
	result int
	dtype  kernel.DType // what the result is rounded to, as if it had been stored
}

// newProgram joins the members. needed says whether a buffer is used after them.
func newProgram(members []member, needed func(ir.BufferID) bool) *program {
	p := &program{members: members}
	for _, m := range members {
		s := step{kernel: m.Kernel, dtype: m.Args[0].Ref.Layout.DType()}
		for _, i := range elementwiseParams(m.Kernel) {
			if arg := m.Args[i]; arg.Access != 0 {
				s.args = append(s.args, p.read(arg.Ref))
			} else {
				s.args = append(s.args, p.constant(arg.Bits))
			}
		}
		out := p.operand(m.Args[0].Ref)
		s.result = p.newValue()
		out.current, out.stored = s.result, needed(out.ref.Buffer)
		p.steps = append(p.steps, s)
	}
	p.tensors = slices.DeleteFunc(p.tensors, func(o *operand) bool { return o.loaded < 0 && !o.stored })
	return p
}

func (p *program) newValue() int {
	p.values++
	return p.values - 1
}

func (p *program) operand(ref ir.Ref) *operand {
	i := slices.IndexFunc(p.tensors, func(o *operand) bool { return o.ref.Equal(ref) })
	if i < 0 {
		i, p.tensors = len(p.tensors), append(p.tensors, &operand{ref: ref, loaded: -1, current: -1})
	}
	return p.tensors[i]
}

func (p *program) read(ref ir.Ref) int {
	o := p.operand(ref)
	if o.current < 0 {
		o.loaded = p.newValue()
		o.current = o.loaded
	}
	return o.current
}

func (p *program) constant(bits uint64) int {
	i := slices.IndexFunc(p.scalars, func(s scalar) bool { return s.bits == bits })
	if i < 0 {
		i, p.scalars = len(p.scalars), append(p.scalars, scalar{bits, p.newValue()})
	}
	return p.scalars[i].value
}

// uniform reports whether every index leads to one element.
func (o *operand) uniform() bool {
	return o.ref.Layout.Repeats() && o.ref.Layout.Span() == o.ref.Layout.DType().Size()
}

func (o *operand) strided() bool { return !o.uniform() && !o.ref.Layout.Contiguous() }

// width returns how many elements each thread takes. Wide loads pay only on a large tensor.
func (p *program) width(n int) int {
	const wide, large = 4, 1 << 16
	if n < large || n%wide != 0 || slices.ContainsFunc(p.tensors, func(o *operand) bool {
		return o.strided() || !o.uniform() && o.ref.Alignment() < wide*o.ref.Layout.DType().Size()
	}) {
		return 1
	}
	return wide
}

func (p *program) node() ir.Node {
	const threads, maxBlocks = 256, 1 << 22
	n := p.members[0].Args[0].Ref.Layout.Len()
	width := p.width(n)
	k := &kernel.Kernel{Name: "reprise_fused", Body: p.run}
	node := ir.Node{
		Op: ir.Launch, Kernel: k, Name: p.name(), Site: p.members[0].Site, Stack: p.members[0].Stack,
		Grid: kernel.Grid{Blocks: kernel.Dim3{X: min((n/width+threads-1)/threads, maxBlocks)}, Threads: kernel.Dim3{X: threads}},
	}
	for i, o := range p.tensors {
		param, ref := kernel.Param{Name: fmt.Sprint("t", i), DType: o.ref.Layout.DType(), Strided: o.strided()}, o.ref
		if o.loaded >= 0 {
			param.Access |= kernel.Read
		}
		if o.stored {
			param.Access |= kernel.Write
		}
		if o.uniform() {
			ref.Layout, _ = kernel.NewLayout(param.DType)
		} else if width > 1 {
			param.Align = width * param.DType.Size()
		}
		k.Params, node.Args = append(k.Params, param), append(node.Args, ir.Arg{Access: param.Access, Ref: ref})
	}
	for _, s := range p.scalars {
		k.Params, node.Args = append(k.Params, kernel.Scalar(fmt.Sprint("v", s.value), kernel.Float32)), append(node.Args, ir.Arg{Bits: s.bits})
	}
	k.Params, node.Args = append(k.Params, kernel.Scalar("n", kernel.Int64)), append(node.Args, ir.Arg{Bits: uint64(n)})
	k.Code = []kernel.Code{{Format: kernel.Source, Data: p.source(k, width), EarlyStart: true}}
	if slices.ContainsFunc(p.steps, func(s step) bool { return s.kernel.Elementwise.Func == nil }) {
		k.Body = nil
	}
	p.members = nil // the body keeps the program, but has no need of the old nodes
	return node
}

func (p *program) name() string {
	var names []string
	for _, m := range p.members {
		if !slices.Contains(names, m.Label()) {
			names = append(names, m.Label())
		}
	}
	return fmt.Sprintf("fused[%d: %s]", len(p.members), strings.Join(names, " "))
}

// run is the kernel's Go body.
func (p *program) run(c *kernel.Call) {
	values, args := make([]float32, p.values), []float32(nil)
	// The scalars follow the tensors. They come from the call, since a later pass may have changed them.
	for i, s := range p.scalars {
		values[s.value] = c.Float(len(p.tensors) + i)
	}
	for i := range c.Int(len(c.Args) - 1) {
		for t, o := range p.tensors {
			if arg := &c.Args[t]; o.loaded >= 0 {
				values[o.loaded] = arg.Load(arg.Layout.Offset(i % arg.Layout.Len()))
			}
		}
		for _, s := range p.steps {
			args = args[:0]
			for _, v := range s.args {
				args = append(args, values[v])
			}
			values[s.result] = rounded(s.dtype, s.kernel.Elementwise.Func(args))
		}
		for t, o := range p.tensors {
			if arg := &c.Args[t]; o.stored {
				arg.Store(arg.Layout.Offset(i), values[o.current])
			}
		}
	}
}

// rounded returns v as a floating-point type holds it.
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

// elementwiseParams returns the indices of the parameters whose values [kernel.Elementwise] uses.
func elementwiseParams(k *kernel.Kernel) (indices []int) {
	for i, p := range k.Params {
		if p.Access == kernel.Read || p.Access == 0 && p.DType == kernel.Float32 {
			indices = append(indices, i)
		}
	}
	return indices
}
