package conformance

import (
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

var generatedKernels = requirement{"a compiler and Go bodies", (*caseEnv).fuses}

// These cases check the kernels that fusion generates, in C++ where there is a compiler.
func generatedCases() []testCase {
	return []testCase{
		define("pass/fusion-stays-within-its-output", fusionStaysWithinItsOutput, graphs, opsKernels, generatedKernels),
	}
}

// fusableProduct describes out = x × y for every type and layout. It is only ever run in its fused form.
func (t *caseEnv) fusableProduct() *kernel.Kernel {
	k := *t.kernels.product
	k.Params = []kernel.Param{
		kernel.Out("out", kernel.AnyDType).AsView(),
		kernel.In("x", kernel.AnyDType).AsView(),
		kernel.In("y", kernel.AnyDType).AsView(),
		kernel.Scalar("n", kernel.Int64),
	}
	k.Elementwise = &kernel.Elementwise{Expr: "mul(x, y)", Func: func(v []float32) float32 { return v[0] * v[1] }}
	return &k
}

// Every tensor lies between guard bytes, and no length fills its last block of threads.
func fusionStaysWithinItsOutput(t *caseEnv) {
	const wide = 1<<16 + 4 // enough for each thread to take four elements, if they are aligned
	product := t.fusableProduct()
	for _, c := range []struct {
		dtype platform.DType
		how   placement
		shape []int
	}{
		{platform.Float32, dense, []int{1031}},
		{platform.Float16, scattered, []int{1031}},
		{platform.Float32, aligned, []int{wide}},
		{platform.BFloat16, aligned, []int{wide}},
	} {
		values := draw(1, 0, c.shape...)
		x := t.place(values, c.dtype, c.how)
		out := t.place(draw(2, 0, c.shape...), c.dtype, c.how)
		g := t.captureClosure(func(s *scope) {
			n := x.Len()
			square := s.Empty(platform.Float32, c.shape...)
			s.Launch(product, platform.Cover(n), square, x.tensor, x.tensor, n)
			s.Launch(product, platform.Cover(n), out.tensor, square, x.tensor, n)
		})
		t.expect(g.Info().Nodes == 1, "two elementwise nodes became %d", g.Info().Nodes)
		t.own(g.Replay(t.ctx, t.stream, nil, nil))

		t.expectGuardsIntact(out)
		t.expectNear(out.tensor, c.dtype, values.apply(func(v float64) float64 { return v * v * v }), 0)
	}
}
