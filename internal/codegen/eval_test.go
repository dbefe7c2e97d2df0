package codegen_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/irtest"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// runBody runs a node's Go body with the given values in its leading tensors, and returns its arguments.
func runBody(n ir.Node, inputs ...[]float32) []kernel.Arg {
	call := &kernel.Call{Grid: n.Grid}
	for i, arg := range n.Args {
		if arg.Access == 0 {
			call.Args = append(call.Args, kernel.ScalarArg(n.Kernel.Params[i].DType, arg.Bits))
		} else {
			call.Args = append(call.Args, kernel.Arg{Layout: arg.Ref.Layout, Data: make([]byte, arg.Ref.Layout.Span())})
		}
	}
	for i, values := range inputs {
		for j, v := range values {
			call.Args[i].Store(j, v)
		}
	}
	n.Kernel.Body(call)
	return call.Args
}

func TestGoBodyRoundsEachResultToItsType(t *testing.T) {
	// bfloat16 has 8 significant bits, so it rounds 2×128 + 1 to 256.
	results := map[kernel.DType]float32{kernel.Float32: -256, kernel.Float16: -256, kernel.BFloat16: -255}
	for dtype, want := range results {
		n := fuseAll(t, func(b *irtest.Builder) {
			addChain(b, b.Buffer(ir.Input, dtype, 2), b.Buffer(ir.Input, dtype, 2))
		})
		out := runBody(n, []float32{128, 3}, []float32{1, 5})[2]
		assert.Equal(t, []float32{want, -6}, []float32{out.Load(0), out.Load(1)}, dtype)
	}
}

func TestNoGoBodyUnlessEveryKernelHasAFunction(t *testing.T) {
	compiledOnly := &kernel.Kernel{
		Name:        "twice",
		Params:      negate.Params,
		Elementwise: &kernel.Elementwise{Expr: "x + x"},
	}
	n := fuseAll(t, func(b *irtest.Builder) {
		x := b.Input(4)
		b.LaunchKernel(negate, irtest.Write(x), irtest.Read(x))
		b.LaunchKernel(compiledOnly, irtest.Write(x), irtest.Read(x))
	})
	assert.Nil(t, n.Kernel.Body)
}
