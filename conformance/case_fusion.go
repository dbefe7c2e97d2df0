package conformance

import (
	"math"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/pass"
)

func fusionCases() []testCase {
	needs := []requirement{graphs, opsKernels, generatedKernels}
	return []testCase{
		define("pass/fusion-sees-through-views", fusionSeesThroughViews, needs...),
		define("pass/fusion-enters-and-leaves-reductions", fusionEntersAndLeavesReductions, needs...),
		define("pass/fusion-follows-products", fusionFollowsProducts, needs...),
		define("pass/fusion-of-random-expressions", fusionOfRandomExpressions, needs...),
		define("pass/fusion-of-large-random-expressions", fusionOfLargeRandomExpressions, needs...),
		define("pass/fast-skips-roundings", fastSkipsRoundings, needs...),
		define("pass/capture-loads-one-module", captureLoadsOneModule, graphs, opsKernels, loadsCode),
	}
}

// inexact returns a tensor whose values no float type holds exactly, so that roundings and the order of sums show.
func (t *caseEnv) inexact(seed uint64, dtype platform.DType, shape ...int) *tensor {
	values := draw(seed, 0, shape...).apply(func(v float64) float64 { return v / 3 })
	return t.resultOf(func(s *scope) *tensor {
		return ops.Cast(s, s.View(platform.Const(s, values.float32s()), platform.Reshape(shape...)), dtype)
	})
}

// asFloat32 returns a tensor's values. Every type that these cases use fits.
func (t *caseEnv) asFloat32(x *tensor) []float32 {
	return read[float32](t, t.stream, t.resultOf(func(s *scope) *tensor { return ops.Cast(s, x, platform.Float32) }))
}

// expectSameValues expects the same bits, except that any NaN is as good as another.
func (t *caseEnv) expectSameValues(what string, got, want *tensor) {
	wanted := t.asFloat32(want)
	for i, g := range t.asFloat32(got) {
		w := wanted[i]
		bothNaN := math.IsNaN(float64(g)) && math.IsNaN(float64(w))
		t.expect(bothNaN || math.Float32bits(g) == math.Float32bits(w),
			"%s: element %d of %v is %v, and unfused is %v", what, i, got, g, w)
	}
}

// A fusionExample is a step, and how many kernels it should come to.
type fusionExample struct {
	name    string
	kernels int
	step    func(s *scope) *tensor
}

func (t *caseEnv) expectFused(examples ...fusionExample) {
	// This loads every unfused kernel as one module, where each would otherwise be compiled alone.
	t.captureWith(without(pass.Fusion), func(s *scope, _ []*tensor) ([]*tensor, error) {
		return lo.Map(examples, func(e fusionExample, _ int) *tensor { return e.step(s) }), nil
	})
	for _, e := range examples {
		g := t.capture(func(s *scope, _ []*tensor) ([]*tensor, error) { return []*tensor{e.step(s)}, nil })
		t.expect(g.Info().Nodes == e.kernels, "%s has %d kernels, want %d", e.name, g.Info().Nodes, e.kernels)
		t.expectSameValues(e.name, t.own(g.Replay(t.ctx, t.stream, nil, nil))[0], t.resultOf(e.step))
	}
}

func fusionSeesThroughViews(t *caseEnv) {
	x := t.inexact(1, platform.Float16, 6, 10, 12)
	row := t.inexact(2, platform.Float16, 12)
	t.expectFused(
		fusionExample{"a transpose and a reshape", 1, func(s *scope) *tensor {
			return ops.Sin(s, ops.Reshape(s, s.View(ops.Exp(s, x), platform.Permute(2, 0, 1)), 4, -1))
		}},
		fusionExample{"a broadcast and a scalar", 1, func(s *scope) *tensor {
			return ops.Mul(s, ops.Add(s, x, ops.Exp(s, row)), ops.Full(s, platform.Float16, 0.3))
		}},
		fusionExample{"two halves", 1, func(s *scope) *tensor {
			y := ops.Add(s, x, row)
			return ops.Mul(s, ops.SiLU(s, s.View(y, platform.Slice(2, 0, 6))), s.View(y, platform.Slice(2, 6, 12)))
		}},
		fusionExample{"a step and a flip", 1, func(s *scope) *tensor {
			return ops.Flip(s, s.View(ops.Tanh(s, x), platform.Slice(1, 1, 10), platform.Every(1, 3)), 0, 2)
		}},
		fusionExample{"casts and comparisons", 1, func(s *scope) *tensor {
			whole := ops.Cast(s, ops.MulScalar(s, x, 100), platform.Int32)
			odd := ops.Greater(s, ops.Mod(s, whole, ops.Full(s, platform.Int32, 2)), ops.Full(s, platform.Int32, 0))
			return ops.Where(s, odd, x, row)
		}},
		fusionExample{"maps ahead of joining", 1, func(s *scope) *tensor {
			return ops.Concat(s, 1, ops.Cos(s, x), ops.Exp(s, x))
		}},
		fusionExample{"a map after padding and joining", 2, func(s *scope) *tensor {
			padded := ops.Pad(s, x, ops.PadConfig{Before: []int{2}, Mode: ops.PadReflect})
			return ops.Exp(s, ops.Concat(s, 2, ops.Cos(s, padded), x))
		}},
	)
}

func fusionEntersAndLeavesReductions(t *caseEnv) {
	x := t.inexact(1, platform.BFloat16, 3, 7, 200)
	y := t.inexact(2, platform.BFloat16, 3, 7, 200)
	weight := t.inexact(3, platform.BFloat16, 200)
	long := t.inexact(4, platform.Float32, 2, 1<<15+5)
	mean := func(s *scope, v *tensor, dim int) *tensor {
		return s.View(ops.ReduceMean(s, v, dim), platform.Unsqueeze(dim))
	}
	t.expectFused(
		fusionExample{"a norm in its parts", 1, func(s *scope) *tensor {
			centred := ops.Sub(s, x, mean(s, x, -1))
			deviation := ops.Sqrt(s, ops.AddScalar(s, mean(s, ops.Mul(s, centred, centred), -1), 1e-5))
			return ops.Mul(s, ops.Div(s, centred, deviation), weight)
		}},
		fusionExample{"a residual, a norm and a cast", 1, func(s *scope) *tensor {
			return ops.Cast(s, ops.LayerNorm(s, ops.Add(s, x, y), -1, ops.NormConfig{Weight: weight}), platform.Float32)
		}},
		fusionExample{"a softmax along the middle", 1, func(s *scope) *tensor {
			return ops.Mul(s, ops.Softmax(s, ops.MulScalar(s, ops.Add(s, x, weight), 0.7), 1), y)
		}},
		fusionExample{"a mean along the first", 1, func(s *scope) *tensor {
			return ops.Sub(s, y, mean(s, ops.Exp(s, x), 0))
		}},
		fusionExample{"long rows", 2, func(s *scope) *tensor { return ops.Log(s, ops.Sum(s, ops.Exp(s, long), 1)) }},
		fusionExample{"a pooling", 1, func(s *scope) *tensor {
			return ops.ReLU(s, ops.AvgPool(s, ops.Add(s, x, y), ops.PoolConfig{Size: []int{4}}))
		}},
	)
}

func fusionFollowsProducts(t *caseEnv) {
	x := t.inexact(1, platform.Float16, 2, 9, 48)
	weight := t.inexact(2, platform.Float16, 48, 48)
	bias := t.inexact(3, platform.Float16, 48)
	filters := t.inexact(4, platform.Float16, 9, 9, 3)
	channel := t.inexact(5, platform.Float16, 9)
	heads := func(s *scope, v *tensor) *tensor {
		return ops.Cast(s, s.View(v, platform.Reshape(2, 9, 3, 16), platform.Transpose(1, 2)), platform.Float16)
	}
	t.expectFused(
		fusionExample{"a bias, an activation and a residual", 1, func(s *scope) *tensor {
			return ops.Add(s, x, ops.Linear(s, x, weight, bias, ops.GELU))
		}},
		fusionExample{"a copy on each side", 1, func(s *scope) *tensor {
			return heads(s, ops.MatMul(s, x, ops.Cast(s, s.View(weight, platform.Transpose(0, 1)), platform.Float16)))
		}},
		fusionExample{"a convolution and a batch norm", 1, func(s *scope) *tensor {
			y := ops.Conv(s, x, filters, channel, ops.ConvConfig{Padding: []int{1}})
			return ops.ReLU(s, ops.Add(s, x, ops.BatchNorm(s, y, channel, channel, ops.NormConfig{Epsilon: 2})))
		}},
		fusionExample{"attention between its copies", 1, func(s *scope) *tensor {
			split := heads(s, x)
			y := ops.Attention(s, split, split, split, ops.AttentionConfig{Causal: true})
			return ops.Reshape(s, s.View(y, platform.Transpose(1, 2)), 2, 9, -1)
		}},
	)
}

// Each value here is exact in float32, and is lost by a rounding to bf16 or of the product.
func fastSkipsRoundings(t *caseEnv) {
	const small, tiny = 0x1p-12, 0x1p-13
	x := t.vector(1 + tiny)
	step := func(s *scope, _ []*tensor) ([]*tensor, error) {
		one := ops.Full(s, platform.BFloat16, 1, 1)
		narrow := ops.Sub(s, ops.AddScalar(s, one, small), one)
		return []*tensor{ops.Cast(s, narrow, platform.Float32), ops.AddScalar(s, ops.Mul(s, x, x), -1-2*tiny)}, nil
	}
	exact := t.own(t.capture(step).Replay(t.ctx, t.stream, nil, nil))
	t.expectValues(exact[0], 0)
	t.expectValues(exact[1], 0)
	fast := t.own(t.captureWith(pass.Config{Passes: pass.Fast()}, step).Replay(t.ctx, t.stream, nil, nil))
	t.expectValues(fast[0], small)
	t.expectValues(fast[1], tiny*tiny)
}

func captureLoadsOneModule(t *caseEnv) {
	step := single(func(s *scope, x *tensor) *tensor {
		y := ops.Softmax(s, ops.MatMul(s, ops.Exp(s, x), s.View(x, platform.Transpose(0, 1))), -1)
		return ops.CumSum(s, ops.Sum(s, y, 0), 0)
	})
	loads := func(cfg pass.Config, x *tensor) int {
		return t.spy.during(func() { t.captureWith(cfg, step, x) })[intercept.Load]
	}
	x, longer := t.inexact(1, platform.Float32, 9, 7), t.inexact(1, platform.Float32, 11, 7)
	for _, cfg := range []pass.Config{without(), without(pass.Fusion)} {
		count := loads(cfg, x)
		t.expect(count <= 1, "a capture loaded %d modules", count)
	}
	t.expect(loads(without(), longer) == 0, "a like shape loaded code of its own")
	eager := t.spy.during(func() { t.own(t.stream.Run(t.ctx, step, x)) })[intercept.Load]
	t.expect(eager == 0, "an eager run loaded %d modules for kernels that a graph has", eager)
}
