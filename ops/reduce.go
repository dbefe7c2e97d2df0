package ops

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// Sum adds x up along a dimension, which the result lacks.
func Sum(s *platform.Scope, x *platform.Tensor, dim int) *platform.Tensor {
	a := along(s, "Sum", x, dim)
	return a.launch(sumKernel, s.Empty(x.DType(), a.rest...))
}

// Max returns the largest value along a dimension, or NaN if there is one.
func Max(s *platform.Scope, x *platform.Tensor, dim int) *platform.Tensor {
	a := along(s, "Max", x, dim).nonEmpty()
	return a.launch(maxKernel, s.Empty(x.DType(), a.rest...))
}

// ArgMax returns, as i64, the first index along a dimension that holds [Max].
func ArgMax(s *platform.Scope, x *platform.Tensor, dim int) *platform.Tensor {
	a := along(s, "ArgMax", x, dim).nonEmpty()
	return a.launch(argMaxKernel, s.Empty(platform.Int64, a.rest...))
}

// Softmax returns exp(x), scaled so that it sums to 1 along a dimension.
func Softmax(s *platform.Scope, x *platform.Tensor, dim int) *platform.Tensor {
	a := along(s, "Softmax", x, dim)
	return a.launch(softmaxKernel, s.Empty(x.DType(), x.Shape()...))
}

// An axis is a dimension of x to work along.
type axis struct {
	s     *platform.Scope
	op    string
	x     *platform.Tensor
	n     int   // the length of the dimension
	inner int   // the product of the dimensions after it
	rest  []int // the other dimensions
}

func along(s *platform.Scope, op string, x *platform.Tensor, dim int) axis {
	requireTensor(s, op, "x", x)
	requireFloats(s, op, x)
	a := axis{s: s, op: op, x: x}
	shape := x.Shape()
	if dim < -len(shape) || dim >= len(shape) {
		refuse(s, op, "%v has no dimension %d", x, dim)
		return a
	}
	dim = (dim + len(shape)) % len(shape)
	a.n = shape[dim]
	a.inner = lo.Product(shape[dim+1:])
	a.rest = slices.Delete(shape, dim, dim+1)
	return a
}

func (a axis) nonEmpty() axis {
	if a.n == 0 {
		refuse(a.s, a.op, "that dimension of %v is empty", a.x)
	}
	return a
}

func (a axis) launch(k *kernel.Kernel, out *platform.Tensor) *platform.Tensor {
	lanes := lo.Product(a.rest)
	if out.Len() == 0 {
		lanes = 0 // an empty result can have any number of empty lanes; a grid of no blocks launches nothing
	}
	grid := kernel.Grid{Blocks: kernel.Dim3{X: min(lanes, maxBlocks)}, Threads: kernel.Dim3{X: blockThreads}}
	a.s.Launch(k, grid, out, a.x, lanes, a.n, a.inner)
	return out
}

// A lane is the elements along the axis at one place in the other dimensions.
type lane struct {
	index, n, inner int
	in, out         cursor
}

// element returns the row-major index of the lane's j-th element.
func (l lane) element(j int) int { return (l.index/l.inner*l.n+j)*l.inner + l.index%l.inner }

func (l lane) get(j int) float64 { return float64(l.in.get(l.element(j))) }

func (l lane) sum(f func(float64) float64) float64 {
	sum := 0.0
	for j := range l.n {
		sum += f(l.get(j))
	}
	return sum
}

// peak returns the lane's first largest value, or its first NaN.
func (l lane) peak() (index int, value float64) {
	for j := 0; j < l.n && !math.IsNaN(value); j++ {
		if v := l.get(j); j == 0 || v > value || math.IsNaN(v) {
			index, value = j, v
		}
	}
	return index, value
}

func laneKernel(name string, body func(lane)) *kernel.Kernel {
	return newKernel(name, func(c *kernel.Call) {
		for i := range c.Int(2) {
			body(lane{index: i, n: c.Int(3), inner: c.Int(4), out: cursorOf(c, 0), in: cursorOf(c, 1)})
		}
	}, result(), operand("in"), count("lanes"), count("n"), count("inner"))
}

var (
	sumKernel = laneKernel("sum", func(l lane) {
		l.out.set(l.index, float32(l.sum(func(v float64) float64 { return v })))
	})
	maxKernel = laneKernel("max", func(l lane) {
		_, value := l.peak()
		l.out.set(l.index, float32(value))
	})
	argMaxKernel = laneKernel("argmax", func(l lane) {
		index, _ := l.peak()
		l.out.StoreInt(l.out.at(l.index), int64(index))
	})
	softmaxKernel = laneKernel("softmax", func(l lane) {
		_, peak := l.peak()
		exp := func(v float64) float64 { return math.Exp(v - peak) }
		sum := l.sum(exp)
		for j := range l.n {
			l.out.set(l.element(j), float32(exp(l.get(j))/sum))
		}
	})
)
