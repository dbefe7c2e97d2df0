package ops

import (
	_ "embed"
	"slices"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// The prebuilt kernels come as PTX too, so they need no compiler. Each takes any layout, so one module serves every
// call. That suits an eager step; a graph replaces them with code for its own layouts, where it can.

var (
	//go:embed ops.cu
	source []byte
	//go:embed ops.ptx
	ptx []byte
)

// prebuiltKernels is complete once the package is initialized.
var prebuiltKernels []*kernel.Kernel

// prebuilt describes a kernel in ops.cu, and lists it. It is only for package-level variables.
func prebuilt(name string, params ...kernel.Param) *kernel.Kernel {
	k := &kernel.Kernel{
		Name:   "ops_" + name,
		Params: params,
		// The source comes first, so that fused and unfused kernels have one compiler's tanhf and expf.
		Code: []kernel.Code{
			{Format: kernel.Source, Data: source, File: "ops/ops.cu"},
			{Format: kernel.PTX, Data: ptx},
		},
	}
	prebuiltKernels = append(prebuiltKernels, k)
	return k
}

// prebuiltMap is prebuilt for a kernel that sets each element of its first parameter.
func prebuiltMap(
	name string, element func(p *codegen.Program, at []index, args []ir.Arg) value, params ...kernel.Param,
) *kernel.Kernel {
	k := prebuilt(name, params...)
	codegen.Define(k, func(p *codegen.Program, args []ir.Arg) {
		out := p.Tensor(args[0].Ref)
		at := p.Loops(codegen.Outer, out.Layout().Shape()...)
		out.At(at...).Store(element(p, at, args))
	})
	return k
}

// matchingElement returns the element of an operand that matches the one of out at those indices.
func matchingElement(p *codegen.Program, operand, out ir.Arg, at []index) value {
	return inRowMajorOrder(p, operand.Ref, out.Ref.Layout.Shape(), at).Load()
}

// inRowMajorOrder returns the element that is as far into a tensor, in row-major order, as at is into shape. The tensor
// has another shape only if a user's pass has replaced an argument.
func inRowMajorOrder(p *codegen.Program, ref ir.Ref, shape []int, at []index) codegen.Element {
	if slices.Equal(ref.Layout.Shape(), shape) {
		return p.Tensor(ref).At(at...)
	}
	if layout, err := ref.Layout.Reshape(shape...); err == nil {
		ref.Layout = layout
		return p.Tensor(ref).At(at...)
	}

	// No view has that shape, so the kernel works out each index.
	var position index
	for d, n := range shape {
		position = position.Times(n).Plus(at[d])
	}
	rest := p.Position(position)
	element := p.Tensor(ref).At(make([]index, ref.Layout.Rank())...)
	for d, n := range slices.Backward(ref.Layout.Shape()) {
		element = element.Along(d, codegen.Rem.Of(rest, p.Size(n)))
		rest = rest.Div(p.Size(n))
	}
	return element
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

func blockEach(n int) kernel.Grid {
	return kernel.Grid{Blocks: kernel.Dim3{X: min(n, maxBlocks)}, Threads: kernel.Dim3{X: blockThreads}}
}

// A prebuiltFunction is an elementwise operation with two prebuilt kernels: one for any views of the basic floats, and
// one for contiguous float32 tensors. "make generate" writes its expression into ops.cu.
type prebuiltFunction struct {
	define         function
	general, dense *kernel.Kernel
}

// newPrebuiltFunction takes the names of the tensors. Two of them are followed by the scalar a.
func newPrebuiltFunction(name string, define function, names ...string) *prebuiltFunction {
	general := []kernel.Param{result()}
	dense := []kernel.Param{kernel.Out("out", kernel.Float32)}
	for _, name := range names {
		general = append(general, operand(name))
		dense = append(dense, kernel.In(name, kernel.Float32))
	}
	scalars := []kernel.Param{count("n")}
	if len(names) == 2 {
		names = append(names, "a")
		scalars = []kernel.Param{kernel.Scalar("a", kernel.Float32), count("n")}
	}
	element := func(p *codegen.Program, at []index, args []ir.Arg) value {
		var values []value
		for _, arg := range args[1:][:len(names)] {
			if arg.Access == 0 {
				values = append(values, p.Scalar(kernel.Float32, arg.Bits))
			} else {
				values = append(values, matchingElement(p, arg, args[0], at).Widen())
			}
		}
		return define(values...)
	}
	f := &prebuiltFunction{
		define:  define,
		general: prebuiltMap(name, element, append(general, scalars...)...),
		dense:   prebuiltMap(name+"_dense", element, append(dense, scalars...)...),
	}
	for _, k := range []*kernel.Kernel{f.general, f.dense} {
		k.Elementwise = codegen.Elementwise(names, define)
		k.Code[0].EarlyStart = true
	}
	return f
}

func (f *prebuiltFunction) kernelFor(x, y *platform.Tensor) *kernel.Kernel {
	if x.DType() == platform.Float32 && x.Layout().Contiguous() && y.Layout().Contiguous() {
		return f.dense
	}
	return f.general
}

func (f *prebuiltFunction) unary(s *platform.Scope, name string, class typeClass, x *platform.Tensor) *platform.Tensor {
	if !x.DType().IsBasicFloat() {
		return unary(s, name, class, f.define, x)
	}
	out := s.Empty(x.DType(), x.Shape()...)
	s.Launch(f.kernelFor(x, x), cover(out.Len()), out, x, out.Len())
	return out
}

func (f *prebuiltFunction) binary(
	s *platform.Scope, name string, class typeClass, a float32, x, y *platform.Tensor,
) *platform.Tensor {
	if !x.DType().IsBasicFloat() || x.DType() != y.DType() {
		o := begin(s, name)
		o.take("x", x, class)
		o.takeLike("y", y, x)
		return o.generate(x.DType(), o.broadcast(x, y), func(p *program, at []index) value {
			return f.define(p.read(x, at...), p.read(y, at...), p.scalar(platform.Float64, float64(a)))
		})
	}
	if !x.Layout().SameShape(y.Layout()) {
		o := begin(s, name)
		shape := o.broadcast(x, y)
		if o.refused {
			return s.Empty(x.DType(), shape...)
		}
		x, y = broadcastTo(s, x, shape), broadcastTo(s, y, shape)
	}
	out := s.Empty(x.DType(), x.Shape()...)
	s.Launch(f.kernelFor(x, y), cover(out.Len()), out, x, y, a, out.Len())
	return out
}
