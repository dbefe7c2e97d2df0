package codegen_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A user's elementwise kernels.
var (
	scaleAdd = &kernel.Kernel{
		Name: "scale_add",
		Params: []kernel.Param{
			kernel.Out("out", kernel.AnyDType).AsView(),
			kernel.In("x", kernel.AnyDType).AsView(),
			kernel.In("y", kernel.AnyDType).AsView(),
			kernel.Scalar("a", kernel.Float32),
		},
		Elementwise: &kernel.Elementwise{
			Expr: "add(mul(a, x), y)",
			Func: func(v []float32) float32 { return float32(v[2]*v[0]) + v[1] },
		},
	}
	negate = &kernel.Kernel{
		Name:        "negate",
		Params:      scaleAdd.Params[:2],
		Elementwise: &kernel.Elementwise{Expr: "-x", Func: func(v []float32) float32 { return -v[0] }},
	}
)

// joinAll returns the program of all a graph's nodes, or nil if they cannot be one.
func joinAll(g *ir.Graph) *codegen.Program {
	p := codegen.Lift(&g.Nodes[0])
	for i := 1; i < len(g.Nodes) && p != nil; i++ {
		p = codegen.Join(p, codegen.Lift(&g.Nodes[i]))
	}
	return p
}

// runBody runs a node's Go body with the given values in its tensors, by buffer, and returns them all afterwards.
func runBody(n ir.Node, inputs ...[]float32) map[ir.BufferID]*kernel.Arg {
	call := &kernel.Call{Grid: n.Grid, Args: make([]kernel.Arg, len(n.Args))}
	tensors := map[ir.BufferID]*kernel.Arg{}
	for i, arg := range n.Args {
		if arg.Access == 0 {
			call.Args[i] = kernel.ScalarArg(n.Kernel.Params[i].DType, arg.Bits)
		} else {
			call.Args[i] = kernel.Arg{Layout: arg.Ref.Layout, Data: make([]byte, arg.Ref.Layout.Span())}
			tensors[arg.Ref.Buffer] = &call.Args[i]
		}
	}
	for buffer, values := range inputs {
		for j, v := range values {
			tensors[ir.BufferID(buffer)].Store(j, v)
		}
	}
	n.Kernel.Body(call)
	return tensors
}

func TestGoBodyRoundsEachResultToItsType(t *testing.T) {
	// bfloat16 has 8 significant bits, so it rounds 2×128 + 1 to 256.
	results := map[kernel.DType]float32{kernel.Float32: -256, kernel.Float16: -256, kernel.BFloat16: -255}
	for dtype, want := range results {
		b := irtest.New(t)
		refs := lo.Times(5, func(int) ir.Ref { return b.Buffer(ir.Input, dtype, 2) })
		x, y, sum, negated, out := refs[0], refs[1], refs[2], refs[3], refs[4]
		b.LaunchKernel(scaleAdd, irtest.Write(sum), irtest.Read(x), irtest.Read(y), irtest.Scalar(2))
		b.LaunchKernel(negate, irtest.Write(negated), irtest.Read(sum))
		b.LaunchKernel(scaleAdd, irtest.Write(out), irtest.Read(negated), irtest.Read(y), irtest.Scalar(1))

		got := runBody(joinAll(b.Graph()).Compile(), []float32{128, 3}, []float32{1, 5})[out.Buffer]
		assert.Equal(t, []float32{want, -6}, []float32{got.Load(0), got.Load(1)}, dtype)
	}
}

func TestNoGoBodyUnlessEveryKernelHasAFunction(t *testing.T) {
	twice := &kernel.Elementwise{Expr: "x + x"}
	compiledOnly := &kernel.Kernel{Name: "twice", Params: negate.Params, Elementwise: twice}
	b := irtest.New(t)
	x := b.Input(4)
	b.LaunchKernel(negate, irtest.Write(x), irtest.Read(x))
	b.LaunchKernel(compiledOnly, irtest.Write(x), irtest.Read(x))
	assert.Nil(t, joinAll(b.Graph()).Compile().Kernel.Body)
}

func TestMapsAreNotJoinedIfOneThreadWouldSeeAnothersStore(t *testing.T) {
	for name, second := range map[string]func(b *irtest.Builder, x, y ir.Ref){
		"it overwrites what the first reads, shifted": func(b *irtest.Builder, x, y ir.Ref) {
			b.LaunchKernel(negate, irtest.Write(b.Slice(x, 1, 5)), irtest.Read(b.Slice(y, 0, 4)))
		},
		"it reads what the first writes, shifted": func(b *irtest.Builder, _, y ir.Ref) {
			b.LaunchKernel(negate, irtest.Write(b.Temporary(4)), irtest.Read(b.Slice(y, 1, 5)))
		},
	} {
		b := irtest.New(t)
		x, y := b.Input(5), b.Input(5)
		b.LaunchKernel(negate, irtest.Write(b.Slice(y, 0, 4)), irtest.Read(b.Slice(x, 0, 4)))
		second(b, x, y)
		assert.Nil(t, joinAll(b.Graph()), name)
	}
}

// A user's pass may copy a kernel and give it other code.
func TestCopyOfAKernelLosesItsDefinition(t *testing.T) {
	node := compile(t, "softmax", 4)
	require.NotNil(t, codegen.Lift(&node))
	node.Kernel = new(*node.Kernel)
	assert.Nil(t, codegen.Lift(&node))
}
