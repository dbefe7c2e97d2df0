package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// The products here are large enough for a library. Without one the same results are due.
func blasCases() []testCase {
	return []testCase{
		define("ops/blas-takes-any-layout", blasTakesAnyLayout, opsKernels),
		define("ops/blas-sums-in-float32", blasSumsInFloat32, opsKernels),
		define("ops/blas-tf32-only-if-asked", tf32OnlyIfAsked, opsKernels),
		define("ops/blas-replays-the-same-bits", blasReplaysTheSameBits, opsKernels, graphs),
		define("ops/blas-is-used-when-present", blasIsUsedWhenPresent, opsKernels, blasLibrary),
		define("pass/unused-product-is-removed", unusedProductIsRemoved, opsKernels, graphs, blasLibrary),
		define("pass/products-run-side-by-side", productsRunSideBySide, opsKernels, graphs, blasLibrary),
		define("pool/blas-mate-survives-close-and-trim", blasMateSurvivesCloseAndTrim, opsKernels, graphs),
	}
}

var blasLibrary = requirement{"a BLAS library", func(t *caseEnv) bool {
	return t.caps.BLAS != nil && t.installed(func() error {
		m := driver.Matrix{Stride: 64, Alignment: kernel.MaxAlign}
		_, err := t.caps.BLAS.Plan(driver.Product{DType: platform.Float32, M: 64, N: 64, K: 64, A: m, B: m})
		return err
	})
}}

// installed reports whether a call into an optional library finds it.
func (t *caseEnv) installed(call func() error) bool {
	err := t.device.Do(call)
	if errors.Is(err, platform.ErrUnsupported) {
		return false
	}
	t.noError(err)
	return true
}

func transposed(a array) array {
	rows, columns := a.shape[0], a.shape[1]
	return array{
		[]int{columns, rows},
		lo.Times(len(a.values), func(i int) float64 { return a.values[i%rows*columns+i/rows] }),
	}
}

func multiplied(a, b array) array {
	m, k, n := a.shape[0], a.shape[1], b.shape[1]
	product := array{[]int{m, n}, make([]float64, m*n)}
	for i := range product.values {
		for j := range k {
			product.values[i] += a.values[i/n*k+j] * b.values[j*n+i%n]
		}
	}
	return product
}

// A matrixLayout is a way to keep a matrix: by rows or by columns, with a margin on each side of those.
type matrixLayout struct {
	byColumns bool
	margin    int
}

func (t *caseEnv) matrix(a array, dtype platform.DType, how matrixLayout) *tensor {
	if how.byColumns {
		return t.view(t.matrix(transposed(a), dtype, matrixLayout{margin: how.margin}), platform.Transpose(0, 1))
	}
	margin := lo.Times(how.margin, func(int) float32 { return 1000 })
	var padded []float32
	for _, row := range lo.Chunk(a.float32s(), a.shape[1]) {
		padded = append(padded, margin...)
		padded = append(padded, row...)
		padded = append(padded, margin...)
	}
	whole := t.resultOf(func(s *scope) *tensor {
		return ops.Cast(s, platform.Const(s, padded, a.shape[0], a.shape[1]+2*how.margin), dtype)
	})
	return t.view(whole, platform.Slice(1, how.margin, how.margin+a.shape[1]))
}

// A productShape is an m×k by k×n product, with the argument that draw takes for special values.
type productShape struct{ m, k, n, specialEvery int }

func (t *caseEnv) matMul(x, y *tensor) *tensor {
	return t.resultOf(func(s *scope) *tensor { return ops.MatMul(s, x, y) })
}

func blasTakesAnyLayout(t *caseEnv) {
	shapes := []productShape{{48, 64, 40, 0}, {37, 67, 35, 900}, {1, 264, 256, 0}, {259, 257, 1, 0}, {264, 1, 256, 0}}
	layouts := [][2]matrixLayout{
		{{}, {}},
		{{}, {byColumns: true}},
		{{byColumns: true, margin: 8}, {margin: 8}},
		{{margin: 1}, {byColumns: true, margin: 3}},
		{{byColumns: true, margin: 1}, {}},
	}
	for _, dtype := range floatTypes {
		t.scoped(func() {
			var rows []placedRow
			for _, c := range shapes {
				a, b := draw(1, c.specialEvery, c.m, c.k), draw(2, c.specialEvery, c.k, c.n)
				want := multiplied(a, b).within(tolerance{ulps: 32, floor: 1}, dtype)
				for _, how := range layouts {
					rows = append(rows, placedProduct(t.matrix(a, dtype, how[0]), t.matrix(b, dtype, how[1]), want))
				}
				x := t.place(a, dtype, scattered)
				y := t.place(b, dtype, dense)
				rows = append(rows, placedProduct(x.tensor, y.tensor, want))
			}
			t.checkPlacedRows(rows)
		})
	}
}

func placedProduct(x, y *tensor, want outcome) placedRow {
	run := func(s *scope, in []*tensor) *tensor { return ops.MatMul(s, in[0], in[1]) }
	row := newRow("MatMul", run, func() outcome { return want })
	return placedRow{opRow: row, label: fmt.Sprintf("%v × %v", x, y), in: []*tensor{x, y}}
}

// A library splits so long a sum. Its parts here are large and cancel, so rounding them would show.
func blasSumsInFloat32(t *caseEnv) {
	const m, k, n = 8, 1 << 14, 8
	a := array{[]int{m, k}, lo.Times(m*k, func(i int) float64 { return lo.Ternary(i%k < k/2, 1.0, -1.0) })}
	b := array{
		[]int{k, n},
		lo.Map(draw(1, 0, k, n).values, func(v float64, _ int) float64 { return 4 + float64(int(v)) }),
	}
	for _, dtype := range floatTypes {
		x := t.matrix(a, dtype, matrixLayout{})
		y := t.matrix(b, dtype, matrixLayout{})
		t.expectNear(t.matMul(x, y), dtype, multiplied(a, b), 0)
	}
}

func tf32OnlyIfAsked(t *caseEnv) {
	const n = 128
	fine := array{[]int{n, n}, lo.Times(n*n, func(i int) float64 { return 1 + float64(i)*0x1p-23 })}
	identity := array{[]int{n, n}, lo.Times(n*n, func(i int) float64 { return lo.Ternary(i/n == i%n, 1.0, 0.0) })}
	x := t.matrix(fine, platform.Float32, matrixLayout{})
	y := t.matrix(identity, platform.Float32, matrixLayout{})
	// The one that may round comes first, so that a plan which was wrongly shared would show.
	t.expectNear(t.resultOf(func(s *scope) *tensor { return ops.MatMulTF32(s, x, y) }), platform.Float32, fine, 0x1p-10)
	t.expectValues(t.matMul(x, y), read[float32](t, t.stream, x)...)
}

func blasReplaysTheSameBits(t *caseEnv) {
	for _, dtype := range floatTypes {
		for _, margin := range []int{0, 1, 8} {
			w := t.matrix(draw(1, 0, 2048, 48), dtype, matrixLayout{true, margin})
			step := single(func(s *scope, x *tensor) *tensor { return ops.MatMul(s, x, w) })
			inexact := func(seed uint64) *tensor {
				sevenths := draw(seed, 0, 16, 2048).apply(func(v float64) float64 { return v / 7 })
				return t.matrix(sevenths, dtype, matrixLayout{margin: margin})
			}
			g := t.capture(step, inexact(2))
			x := inexact(3)
			eager := t.own(t.stream.Run(t.ctx, step, x))[0]
			t.expect(bytes.Equal(t.fetch(t.replay(g, x)).Data, t.fetch(eager).Data),
				"the replay on %v differs from the eager run", x)
		}
	}
}

func blasIsUsedWhenPresent(t *caseEnv) {
	foreign := 0
	t.spy.rewrite = func(cmd driver.Command) driver.Command {
		if _, ok := cmd.(*driver.Foreign); ok {
			foreign++
		}
		return cmd
	}
	large := upload(t, ramp(0, 64*64), 64, 64)
	tiny := upload(t, ramp(0, 4), 2, 2)
	t.gated(platform.SyncRefuse, func(ctx context.Context) {
		t.own(t.stream.Run(ctx, func(s *scope, _ []*tensor) ([]*tensor, error) {
			before := t.memory().InUse
			ops.MatMul(s, large, large)
			t.expect(t.memory().InUse == before+large.Layout().Span(), "the workspace outlives its product")
			return []*tensor{ops.MatMul(s, tiny, tiny)}, nil
		}))
	})
	t.expect(foreign == 1, "the library was given %d products, want only the large one", foreign)
}

func unusedProductIsRemoved(t *caseEnv) {
	a, b := draw(1, 0, 64, 64), draw(2, 0, 64, 64)
	x := t.matrix(a, platform.Float32, matrixLayout{})
	w := t.matrix(b, platform.Float32, matrixLayout{})
	g := t.capture(single(func(s *scope, x *tensor) *tensor {
		ops.MatMul(s, w, ops.MatMul(s, w, x))
		return ops.MatMul(s, x, w)
	}), x)
	t.expect(g.Info().Nodes == 1, "the graph has %d nodes, want only the product that is returned", g.Info().Nodes)
	t.expectNear(t.replay(g, x), platform.Float32, multiplied(a, b), sumSlack)
}

func productsRunSideBySide(t *caseEnv) {
	const n, products = 64, 4
	weights := lo.Times(products, func(i int) array { return draw(uint64(10+i), 0, n, n) })
	captured := lo.Map(weights, func(w array, _ int) *tensor { return t.matrix(w, platform.Float32, matrixLayout{}) })
	step := func(s *scope, in []*tensor) ([]*tensor, error) {
		return lo.Map(captured, func(w *tensor, _ int) *tensor { return ops.MatMul(s, in[0], w) }), nil
	}
	g := t.capture(step, t.matrix(draw(1, 0, n, n), platform.Float32, matrixLayout{}))

	// Lanes cannot share a workspace, so the planner keeps to one if that is large.
	var plan driver.Plan
	t.noError(t.device.Do(func() (err error) {
		m := driver.Matrix{Stride: n, Alignment: kernel.MaxAlign}
		plan, err = t.caps.BLAS.Plan(driver.Product{DType: platform.Float32, M: n, N: n, K: n, A: m, B: m})
		return err
	}))
	if t.caps.MaxLanes != 1 && products*plan.Workspace < mebibyte {
		t.expect(g.Info().Lanes > 1, "the products are in one chain")
	}
	t.setNote(fmt.Sprintf("%d lanes, with workspaces of %d bytes", g.Info().Lanes, plan.Workspace))

	for seed := range uint64(8) {
		a := draw(2+seed, 0, n, n)
		x := t.matrix(a, platform.Float32, matrixLayout{})
		for i, out := range t.own(g.Replay(t.ctx, t.stream, []*tensor{x}, nil)) {
			t.expectNear(out, platform.Float32, multiplied(a, weights[i]), sumSlack)
		}
	}
}

func blasMateSurvivesCloseAndTrim(t *caseEnv) {
	a, b := draw(1, 0, 8, 4096), draw(2, 0, 4096, 24)
	x := t.matrix(a, platform.Float32, matrixLayout{})
	w := t.matrix(b, platform.Float32, matrixLayout{})
	step := single(func(s *scope, x *tensor) *tensor { return ops.MatMul(s, x, w) })
	first := t.capture(step, x)
	mate := t.capture(step, x)
	largest := t.capture(t.largeStep(48*mebibyte), t.vector(1))
	t.replay(first, x)
	first.Close()
	largest.Close()
	t.noError(t.device.Trim(t.ctx))
	pattern := ramp(0, 4*mebibyte)
	fillers := []*tensor{upload(t, pattern), upload(t, pattern), upload(t, pattern)}

	t.expectNear(t.replay(mate, x), platform.Float32, multiplied(a, b), 0x1p-12)
	for _, filler := range fillers {
		t.expectValues(filler, pattern...)
	}
}
