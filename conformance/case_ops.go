package conformance

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

var (
	floatTypes = []platform.DType{platform.Float32, platform.Float16, platform.BFloat16}
	allTypes   = append(slices.Clip(floatTypes), platform.Int32, platform.Int64, platform.Uint8)
)

// An opCheck checks an operation for one type and one placement.
type opCheck func(*caseEnv, platform.DType, placement)

// Each case takes its operation through every type that it accepts and both
// placements, on odd shapes, with NaNs and infinities among the values.
func opsCases() []testCase {
	each := func(name string, types []platform.DType, run opCheck) testCase {
		return define("ops/"+name, func(t *caseEnv) {
			for _, dtype := range types {
				t.scoped(func() {
					run(t, dtype, dense)
					run(t, dtype, scattered)
				})
			}
		}, opsKernels)
	}
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	scaleAdd := func(s *scope, x, y *tensor) *tensor { return ops.ScaleAdd(s, -0.75, x, y) }
	return []testCase{
		each("fill", allTypes, fills),
		each("copy", allTypes, copies),
		each("cast", allTypes, casts),
		each("gather", allTypes, gathers),
		each("add", floatTypes, binaryOp(ops.Add, func(x, y float64) float64 { return x + y })),
		each("sub", floatTypes, binaryOp(ops.Sub, func(x, y float64) float64 { return x - y })),
		each("mul", floatTypes, binaryOp(ops.Mul, func(x, y float64) float64 { return x * y })),
		each("div", floatTypes, binaryOp(ops.Div, func(x, y float64) float64 { return x / y })),
		each("scale-add", floatTypes, binaryOp(scaleAdd, func(x, y float64) float64 { return -0.75*x + y })),
		each("relu", floatTypes, unaryOp(ops.ReLU, func(x float64) float64 { return max(x, 0) })),
		each("tanh", floatTypes, unaryOp(ops.Tanh, math.Tanh)),
		each("sigmoid", floatTypes, unaryOp(ops.Sigmoid, sigmoid)),
		each("silu", floatTypes, unaryOp(ops.SiLU, func(x float64) float64 { return x * sigmoid(x) })),
		each("gelu", floatTypes, unaryOp(ops.GELU, func(x float64) float64 {
			return x * (1 + math.Erf(x/math.Sqrt2)) / 2
		})),
		each("sum", floatTypes, laneOp(ops.Sum, 0, func(lane []float64) []float64 { return []float64{lo.Sum(lane)} })),
		each("max", floatTypes, laneOp(ops.Max, 0, func(lane []float64) []float64 { return []float64{peak(lane)} })),
		each("argmax", floatTypes, laneOp(ops.ArgMax, platform.Int64, argMax)),
		each("softmax", floatTypes, laneOp(ops.Softmax, 0, softmax)),
		each("matmul", floatTypes, matMuls),
		define("ops/more-elements-than-threads", moreElementsThanThreads, opsKernels),
		define("ops/huge-empty-tensors", hugeEmptyTensors, opsKernels),
		define("ops/wrong-operands", wrongOperands, opsKernels),
	}
}

var oddShapes = [][]int{{}, {0, 3}, {1}, {257}, {3, 5, 7}}

// The error that float32 arithmetic may make in a function, and in a long sum.
const (
	functionSlack = 0x1p-21
	sumSlack      = 0x1p-18
)

func unaryOp(op func(*scope, *tensor) *tensor, f func(float64) float64) opCheck {
	return func(t *caseEnv, dtype platform.DType, how placement) {
		for _, shape := range oddShapes {
			a := draw(1, 8, shape...)
			x := t.place(a, dtype, how)
			want := array{shape, lo.Map(a.values, func(v float64, _ int) float64 { return f(v) })}
			t.expectNear(t.guarded(func(s *scope) *tensor { return op(s, x.tensor) }), dtype, want, functionSlack)
		}
	}
}

func binaryOp(op func(*scope, *tensor, *tensor) *tensor, f func(x, y float64) float64) opCheck {
	return func(t *caseEnv, dtype platform.DType, how placement) {
		check := func(a, b array, shape []int, at func(i int) (inA, inB int)) {
			x := t.place(a, dtype, how)
			y := t.place(b, dtype, dense)
			want := array{shape, lo.Times(size(shape), func(i int) float64 {
				inA, inB := at(i)
				return f(a.values[inA], b.values[inB])
			})}
			t.expectNear(t.guarded(func(s *scope) *tensor { return op(s, x.tensor, y.tensor) }), dtype, want, 0)
		}
		for _, shape := range oddShapes {
			check(draw(1, 4, shape...), draw(2, 4, shape...), shape, func(i int) (int, int) { return i, i })
		}
		check(draw(1, 8, 5, 1), draw(2, 8, 3, 1, 7), []int{3, 5, 7}, func(i int) (int, int) {
			return i / 7 % 5, i/35*7 + i%7
		})
	}
}

func peak(lane []float64) float64 { return slices.Max(lane) }

func argMax(lane []float64) []float64 {
	top := peak(lane)
	return []float64{float64(slices.IndexFunc(lane, func(v float64) bool { return v == top || math.IsNaN(v) }))}
}

func softmax(lane []float64) []float64 {
	top := peak(lane)
	shares := lo.Map(lane, func(v float64, _ int) float64 { return math.Exp(v - top) })
	total := lo.Sum(shares)
	return lo.Map(shares, func(v float64, _ int) float64 { return v / total })
}

// laneOp checks an operation that makes one value of each lane, or as many as it has.
func laneOp(op func(*scope, *tensor, int) *tensor, result platform.DType, f func([]float64) []float64) opCheck {
	return func(t *caseEnv, dtype platform.DType, how placement) {
		for _, c := range []struct {
			a   array
			dim int
		}{
			{draw(1, 0, 1, 1), 1},
			{draw(2, 0, 1031), 0},
			{draw(3, 300, 5, 259), -1},
			{draw(4, 6, 3, 5, 7), 1},
			{draw(5, 6, 9, 2), 0},
			{draw(6, 0, 0, 4), 1},
		} {
			dim := (c.dim + len(c.a.shape)) % len(c.a.shape)
			n := c.a.shape[dim]
			inner := size(c.a.shape[dim+1:])
			want := array{shape: c.a.shape}
			width := len(f(make([]float64, 2)))
			if width == 1 {
				want.shape = slices.Delete(slices.Clone(want.shape), dim, dim+1)
			} else {
				width = n
			}
			want.values = make([]float64, size(want.shape))
			for lane := range len(c.a.values) / n {
				outer, at := lane/inner, lane%inner
				for j, v := range f(lo.Times(n, func(j int) float64 { return c.a.values[(outer*n+j)*inner+at] })) {
					want.values[(outer*width+j)*inner+at] = v
				}
			}
			x := t.place(c.a, dtype, how)
			got := t.guarded(func(s *scope) *tensor { return op(s, x.tensor, c.dim) })
			t.expectNear(got, cmp.Or(result, dtype), want, functionSlack)
		}
	}
}

func matMuls(t *caseEnv, dtype platform.DType, how placement) {
	shapes := []productShape{{1, 1, 1, 0}, {17, 33, 19, 0}, {1, 67, 35, 0}, {7, 5, 9, 8}, {3, 0, 2, 0}, {0, 3, 2, 0}}
	for _, c := range shapes {
		a, b := draw(1, c.specialEvery, c.m, c.k), draw(2, c.specialEvery, c.k, c.n)
		want := multiplied(a, b)
		for _, other := range []placement{dense, scattered} {
			x := t.place(a, dtype, how)
			y := t.place(b, dtype, other)
			got := t.guarded(func(s *scope) *tensor { return ops.MatMul(s, x.tensor, y.tensor) })
			t.expectNear(got, dtype, want, sumSlack)
		}
	}
}

// drawFor is draw, but with whole numbers that fit for an integer type.
func drawFor(dtype platform.DType, seed uint64, shape ...int) array {
	if dtype.IsFloat() {
		return draw(seed, 8, shape...)
	}
	// The odd factor puts the wide types beyond what a float32 holds exactly.
	factor := map[platform.DType]float64{platform.Int32: 1<<22 + 1, platform.Int64: 1<<40 + 1}[dtype]
	return array{shape, lo.Map(draw(seed, 0, shape...).values, func(v float64, _ int) float64 {
		return lo.Ternary(dtype == platform.Uint8, math.Abs(v*64), v*64*factor)
	})}
}

func fills(t *caseEnv, dtype platform.DType, how placement) {
	for _, shape := range oddShapes {
		x := t.place(drawFor(dtype, 1, shape...), dtype, how)
		for _, v := range drawFor(dtype, 2, 6).values {
			t.noError(t.do(t.stream, func(s *scope) { ops.Fill(s, x.tensor, v) }))
			t.expectNear(x.tensor, dtype, array{shape, slices.Repeat([]float64{v}, size(shape))}, 0)
		}
		t.expectGuardsIntact(x)
	}
}

func copies(t *caseEnv, dtype platform.DType, how placement) {
	for _, shape := range oddShapes {
		a := drawFor(dtype, 1, shape...)
		dst := t.place(drawFor(dtype, 2, shape...), dtype, how)
		src := t.place(a, dtype, scattered)
		t.noError(t.do(t.stream, func(s *scope) { ops.Copy(s, dst.tensor, src.tensor) }))
		t.expectNear(dst.tensor, dtype, a, 0)
		t.expectGuardsIntact(dst)
	}

	a := drawFor(dtype, 3, 37, 37)
	m := t.place(a, dtype, how)
	t.noError(t.do(t.stream, func(s *scope) { ops.Copy(s, m.tensor, s.View(m.tensor, platform.Transpose(0, 1))) }))
	t.expectNear(m.tensor, dtype, transposed(a), 0)
}

func casts(t *caseEnv, from platform.DType, how placement) {
	a := drawFor(from, 1, 3, 5, 7)
	x := t.place(a, from, how)
	for _, to := range allTypes {
		want := a.apply(func(v float64) float64 { return castValue(v, from, to) })
		t.expectNear(t.guarded(func(s *scope) *tensor { return ops.Cast(s, x.tensor, to) }), to, want, 0)
	}
}

// castValue is the reference for a cast. A float saturates to an integer type, and an integer keeps its low bits.
func castValue(v float64, from, to platform.DType) float64 {
	limits := map[platform.DType]struct{ least, most float64 }{
		platform.Int32: {math.MinInt32, math.MaxInt32},
		platform.Int64: {math.MinInt64, math.MaxInt64},
		platform.Uint8: {0, math.MaxUint8},
	}
	switch {
	case to.IsFloat():
		return v
	case math.IsNaN(v):
		return 0
	case from.IsFloat():
		return min(max(math.Trunc(v), limits[to].least), limits[to].most)
	case to == platform.Int32:
		return float64(int32(int64(v)))
	case to == platform.Uint8:
		return float64(uint8(int64(v)))
	default:
		return v
	}
}

func gathers(t *caseEnv, dtype platform.DType, how placement) {
	a := drawFor(dtype, 1, 5, 3, 7)
	rows := array{[]int{2, 3}, []float64{4, 0, 2, 2, 1, 3}}
	want := array{
		[]int{2, 3, 3, 7},
		lo.FlatMap(rows.values, func(row float64, _ int) []float64 { return a.values[int(row)*21:][:21] }),
	}
	for _, indexType := range []platform.DType{platform.Int32, platform.Int64} {
		table := t.place(a, dtype, how)
		indices := t.place(rows, indexType, how)
		got := t.guarded(func(s *scope) *tensor { return ops.Gather(s, table.tensor, indices.tensor) })
		t.expectNear(got, dtype, want, 0)
	}
}

// The kernels loop when a tensor is larger than their largest grid.
func moreElementsThanThreads(t *caseEnv) {
	const rows = 1<<16 + 3
	out := t.own(t.stream.Run(t.ctx, single(func(s *scope, x *tensor) *tensor {
		wide := s.View(x, platform.Broadcast(rows, 257))
		return ops.Sum(s, ops.ReLU(s, wide), 1)
	}), upload(t, ramp(-1, 257))))
	t.expectValues(out[0], slices.Repeat([]float32{255 * 256 / 2}, rows)...)
}

// No operation takes time in proportion to the dimensions of a tensor that has no elements.
func hugeEmptyTensors(t *caseEnv) {
	const huge = 1 << 40
	indices := upload(t, []int32{0})
	t.noError(t.do(t.stream, func(s *scope) {
		tall := s.Empty(platform.Float32, huge, 0)
		wide := s.Empty(platform.Float32, 0, huge)
		none := s.Empty(platform.Float32, 0, 0)
		for _, x := range []*tensor{tall, wide} {
			ops.Softmax(s, x, 0)
			ops.Softmax(s, x, 1)
			ops.Fill(s, x, 1)
			ops.Copy(s, x, ops.Add(s, x, ops.Tanh(s, x)))
			ops.Cast(s, x, platform.Int32)
			ops.Normal(s, ops.Seed(s, 1), platform.Float32, x.Shape()...)
		}
		ops.Sum(s, tall, 0)
		ops.Max(s, tall, 0)
		ops.ArgMax(s, wide, 1)
		ops.MatMul(s, tall, none)
		ops.MatMul(s, none, wide)
		ops.MatMul(s, wide, tall)
		ops.Gather(s, tall, indices)
		ops.Gather(s, indices, s.Empty(platform.Int32, huge, 0))
	}))
	t.noError(t.stream.Sync(t.ctx))
}

func wrongOperands(t *caseEnv) {
	x := t.vector(1, 2)
	m := upload(t, ramp(0, 6), 2, 3)
	ints := upload(t, []int32{1, 2})
	for want, step := range map[string]func(*scope){
		"do not broadcast":   func(s *scope) { ops.Add(s, x, m) },
		"takes f32":          func(s *scope) { ops.Tanh(s, ints) },
		"differ in type":     func(s *scope) { ops.Copy(s, x, ints) },
		"not m×k and k×n":    func(s *scope) { ops.MatMul(s, m, m) },
		"has no dimension 2": func(s *scope) { ops.Sum(s, m, 2) },
		"is empty":           func(s *scope) { ops.Max(s, s.Empty(platform.Float32, 0), 0) },
		"must be i32 or i64": func(s *scope) { ops.Gather(s, m, x) },
		"cannot hold 0.5":    func(s *scope) { ops.Fill(s, ints, 0.5) },
		"a is nil":           func(s *scope) { ops.Softmax(s, ops.MatMul(s, nil, ops.Gather(s, m, ints)), 0) },
	} {
		t.errorIs(t.do(t.stream, step), platform.ErrInvalid, want, "case_ops.go")
	}
}
