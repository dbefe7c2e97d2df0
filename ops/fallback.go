package ops

import (
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// These plain kernels stand in for the generated reductions and product on a GPU that has no compiler.

var (
	sumKernel     = laneKernel("sum")
	maxKernel     = laneKernel("max")
	argMaxKernel  = laneKernel("argmax")
	softmaxKernel = laneKernel("softmax")
	matMulKernel  = prebuilt("matmul", result(), operand("a"), operand("b"))
)

// laneKernel describes a kernel that gives a block to each lane: the elements along one dimension.
func laneKernel(name string) *kernel.Kernel {
	return prebuilt(name, result(), operand("in"), count("lanes"), count("n"), count("inner"))
}

// lacksCompilerFor reports whether only a plain kernel can take x.
func (o *operation) lacksCompilerFor(x *platform.Tensor) bool {
	return x.DType().IsBasicFloat() && !o.generates()
}

func (o *operation) reduceWithoutCompiler(k *kernel.Kernel, x *platform.Tensor, dim int) *platform.Tensor {
	needsElements := k == maxKernel || k == argMaxKernel
	axes, shape := o.takeReduced(reducer{class: basicFloats, needsElements: needsElements}, x, dim)
	if o.refused {
		return nil
	}
	lanes, dtype := product(shape), x.DType()
	switch k {
	case softmaxKernel:
		shape = x.Shape()
	case argMaxKernel:
		dtype = platform.Int64
	}
	out := o.s.Empty(dtype, shape...)
	if out.Len() > 0 {
		o.s.Launch(k, blockEach(lanes), out, x, lanes, x.Dim(dim), product(x.Shape()[axes[0]+1:]))
	}
	return out
}

func (o *operation) multiplyWithoutCompiler(out, a, b *platform.Tensor) {
	const tile = 16 // Tile in ops.cu
	grid := blockEach(ceilDiv(out.Dim(0), tile) * ceilDiv(out.Dim(1), tile))
	grid.Threads = kernel.Dim3{X: tile, Y: tile}
	o.s.Launch(matMulKernel, grid, out, a, b)
}
