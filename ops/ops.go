// Package ops is a small set of tensor operations that run on every backend, with
// the GPU driver alone.
//
// Each takes the step's scope, and reports an error through it. Inputs may be any
// view. Arithmetic takes f32, f16 or bf16, works in float32, and rounds once to the
// inputs' type; it refuses every other type. Results are new, contiguous tensors that
// the scope owns. A negative dimension counts from the end.
//
// An operation loads its code at its first use. [Load] does that ahead of time.
package ops

import (
	_ "embed"
	"fmt"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

var (
	//go:embed ops.cu
	source []byte
	//go:embed ops.ptx
	ptx []byte
)

// allKernels lists the kernels for [Load]. It is complete once the package is initialized.
var allKernels []*kernel.Kernel

// newKernel describes a kernel in ops.cu, and lists it. It is only for package-level variables.
func newKernel(name string, body func(*kernel.Call), params ...kernel.Param) *kernel.Kernel {
	k := &kernel.Kernel{
		Name:   "ops_" + name,
		Params: params,
		// The source comes first, so that fused and unfused kernels have one compiler's tanhf and expf.
		Code: []kernel.Code{
			{Format: kernel.Source, Data: source, File: "ops/ops.cu"},
			{Format: kernel.PTX, Data: ptx},
		},
		Body: body,
	}
	allKernels = append(allKernels, k)
	return k
}

func result() kernel.Param { return kernel.Out("out", kernel.AnyDType).AsView() }

func operand(name string) kernel.Param { return kernel.In(name, kernel.AnyDType).AsView() }

// ofEveryType lets a kernel that only moves or casts elements take them in any type.
func ofEveryType(p kernel.Param) kernel.Param { return p.Accepting(kernel.DTypes()...) }

func count(name string) kernel.Param { return kernel.Scalar(name, kernel.Int64) }

// The kernels loop, so a grid need be no larger than keeps a GPU busy.
const (
	maxBlocks    = 1 << 16
	blockThreads = 256
)

func cover(n int) kernel.Grid { return platform.Cover(min(n, maxBlocks*blockThreads)) }

// refuse fails the scope, naming the operation and the user's line.
func refuse(s *platform.Scope, op, format string, args ...any) {
	reason := fmt.Sprintf(format, args...)
	s.Fail(fmt.Errorf("ops.%s at %v: %w: %s", op, kernel.Here(), platform.ErrInvalid, reason))
}

// requireTensor refuses an operand that is nil or the zero Tensor. The scope keeps its first error, so
// call it before any other check.
func requireTensor(s *platform.Scope, op, name string, t *platform.Tensor) {
	if t.Device() == nil {
		refuse(s, op, "%s is nil", name)
	}
}

// requireFloats refuses operands that are not all of one type, which is f32, f16 or bf16.
func requireFloats(s *platform.Scope, op string, operands ...*platform.Tensor) {
	for _, t := range operands {
		if !t.DType().IsBasicFloat() {
			refuse(s, op, "it takes f32, f16 or bf16, not %v", t)
		} else if t.DType() != operands[0].DType() {
			refuse(s, op, "%v and %v differ in type; use ops.Cast", operands[0], t)
		}
	}
}

// A cursor reads and writes a kernel's argument by row-major index.
type cursor struct{ *kernel.Arg }

func cursorOf(c *kernel.Call, i int) cursor { return cursor{&c.Args[i]} }

func (c cursor) at(i int) int { return c.Layout.Offset(i) }

func (c cursor) get(i int) float32 { return c.Load(c.at(i)) }

func (c cursor) set(i int, v float32) { c.Store(c.at(i), v) }

func (c cursor) bytes(i int) []byte {
	size := c.Layout.DType().Size()
	return c.Data[c.at(i)*size:][:size]
}
