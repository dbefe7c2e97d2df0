package conformance

import (
	_ "embed"
	"math"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/reprise/reprise/platform/kernel"
)

var (
	//go:embed kernels.cu
	source []byte
	//go:embed kernels.ptx
	ptx []byte
)

// kernels are all that the clone, key, pool, failure and sync groups launch.
type kernels struct {
	affine, product, wideDouble, stall, fault *kernel.Kernel
	// nonNegative is for the assert group, and a backend need not supply it.
	nonNegative *kernel.Kernel
}

// newKernels describes the kernels, with a backend's own code ahead of ours.
func newKernels(own []kernel.Code) kernels {
	code := append(slices.Clip(own), kernel.Code{Format: kernel.PTX, Data: ptx}, kernel.Code{
		Format: kernel.Source,
		Data:   source,
		File:   "conformance/kernels.cu",
	})
	define := func(name string, body func(*kernel.Call), params ...kernel.Param) *kernel.Kernel {
		return &kernel.Kernel{Name: "conformance_" + name, Params: params, Code: code, Body: body}
	}
	const f32 = kernel.Float32
	out := kernel.Out("out", f32)
	x := kernel.In("x", f32)
	y := kernel.In("y", f32)
	wideOut, wideX := out, x
	wideOut.Align, wideX.Align = 16, 16
	n := kernel.Scalar("n", kernel.Int64)
	nonNegative := define("non_negative", nonNegativeBody, out, x, n)
	nonNegative.Asserts = true
	nonNegative.Code = code[len(own):]
	return kernels{
		nonNegative: nonNegative,
		affine: define("affine", affineBody, out.AsView(), x.AsView(), y.AsView(),
			kernel.Scalar("a", f32), kernel.Scalar("b", f32), kernel.Scalar("c", f32), n),
		product:    define("product", productBody, out.AsView(), x.AsView(), y.AsView(), n),
		wideDouble: define("wide_double", wideDoubleBody, wideOut, wideX, n),
		stall:      define("stall", stallBody, kernel.In("flag", kernel.Int32)),
		fault:      define("fault", faultBody, out),
	}
}

func (k kernels) all() []*kernel.Kernel {
	return []*kernel.Kernel{k.affine, k.product, k.wideDouble, k.stall, k.fault}
}

func affineBody(c *kernel.Call) {
	a, b, offset := c.Float(3), c.Float(4), c.Float(5)
	zip(c, func(x, y float32) float32 { return a*x + b*y + offset })
}

func productBody(c *kernel.Call) { zip(c, func(x, y float32) float32 { return x * y }) }

func zip(c *kernel.Call, f func(x, y float32) float32) {
	out, x, y := kernel.Tensor[float32](c, 0), kernel.Tensor[float32](c, 1), kernel.Tensor[float32](c, 2)
	lo, lx, ly := c.Args[0].Layout, c.Args[1].Layout, c.Args[2].Layout
	if lo.Contiguous() && lx.Contiguous() && ly.Contiguous() {
		for i := range out {
			out[i] = f(x[i], y[i])
		}
		return
	}
	for i := range lo.Len() {
		out[lo.Offset(i)] = f(x[lx.Offset(i)], y[ly.Offset(i)])
	}
}

func wideDoubleBody(c *kernel.Call) {
	out, x := kernel.Tensor[float32](c, 0), kernel.Tensor[float32](c, 1)
	if uintptr(unsafe.Pointer(&out[0]))%16 != 0 || uintptr(unsafe.Pointer(&x[0]))%16 != 0 {
		panic("misaligned address")
	}
	for i := range 4 * c.Int(2) {
		out[i] = 2 * x[i]
	}
}

func nonNegativeBody(c *kernel.Call) {
	out := kernel.Tensor[float32](c, 0)
	for i, v := range kernel.Tensor[float32](c, 1) {
		out[i] = 0
		if c.Assert(i, v >= 0, "x[i] >= 0", "x is negative") {
			out[i] = v
		}
	}
}

func stallBody(c *kernel.Call) { c.Again = atomic.LoadInt32(&kernel.Tensor[int32](c, 0)[0]) == 0 }

func faultBody(c *kernel.Call) { kernel.Tensor[float32](c, 0)[math.MaxInt32] = 1 }
