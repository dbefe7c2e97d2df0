package conformance

import (
	"math"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/pass"
)

func fastCases() []testCase {
	needs := []requirement{graphs, opsKernels, generatedKernels}
	return []testCase{
		define("pass/fast-finds-attention", fastFindsAttention, needs...),
		define("pass/fast-keeps-what-is-not-attention", fastKeepsWhatIsNotAttention, needs...).hiding(hideBLAS),
		define("pass/fast-removes-repeats", fastRemovesRepeats, needs...).hiding(hideBLAS),
		define("pass/products-wait-for-new-weights", productsWaitForNewWeights, needs...).hiding(hideBLAS),
	}
}

// expectFast expects each step to come to that many kernels, and to give nearly what it does eagerly.
func (t *caseEnv) expectFast(examples ...fusionExample) {
	const tolerance = 0.02
	// This loads every unfused kernel as one module, where each would otherwise be compiled alone.
	t.captureWith(without(pass.Fusion), func(s *scope, _ []*tensor) (out []*tensor, _ error) {
		for _, e := range examples {
			out = append(out, e.step(s))
		}
		return out, nil
	})
	for _, e := range examples {
		g := t.captureWith(pass.Config{Passes: pass.Fast()}, func(s *scope, _ []*tensor) ([]*tensor, error) {
			return []*tensor{e.step(s)}, nil
		})
		t.expect(g.Info().Nodes == e.kernels, "%s has %d kernels, want %d", e.name, g.Info().Nodes, e.kernels)
		wanted := t.asFloat32(t.resultOf(e.step))
		for i, value := range t.asFloat32(t.own(g.Replay(t.ctx, t.stream, nil, nil))[0]) {
			got, want := float64(value), float64(wanted[i])
			isNear := math.Abs(got-want) <= tolerance*max(1, math.Abs(want)) || math.IsNaN(got) && math.IsNaN(want)
			t.expect(isNear, "%s: element %d is %v, and eagerly is %v", e.name, i, got, want)
		}
	}
}

// attentionParts has the operands of attention, as views of one tensor of batch × length × 3 × heads × depth.
type attentionParts struct{ q, k, v *tensor }

func (t *caseEnv) attentionParts(dtype platform.DType, length, depth int) attentionParts {
	values := t.inexact(1, dtype, 2, length, 3, 3, depth)
	all := t.resultOf(func(s *scope) *tensor { return ops.Tanh(s, values) })
	part := func(i int) *tensor { return t.view(all, platform.Index(2, i), platform.Transpose(1, 2)) }
	return attentionParts{part(0), part(1), part(2)}
}

func dotProducts(s *scope, q, k *tensor) *tensor {
	return ops.MatMul(s, q, s.View(k, platform.Transpose(2, 3)))
}

// hidingMask returns what is added to length × length scores. It hides every key from the first query.
func (t *caseEnv) hidingMask(length int) *tensor {
	mask := ramp(0, length*length)
	for i := range mask {
		mask[i] = float32(i%5) / 4
		if i < length || i%7 == 0 {
			mask[i] = float32(math.Inf(-1))
		}
	}
	return upload(t, mask, length, length)
}

func fastFindsAttention(t *caseEnv) {
	const length = 19
	a := t.attentionParts(f16, length, 16)
	deep := t.attentionParts(f16, 72, 80) // a library takes these products, if there is one
	wide := t.attentionParts(f32, length, 12)
	mask := t.hidingMask(length)
	masked := func(s *scope) *tensor {
		scores := dotProducts(s, ops.MulScalar(s, a.q, 0.5), ops.Div(s, a.k, ops.Full(s, f16, 3)))
		return ops.Softmax(s, ops.Add(s, ops.Cast(s, scores, f32), mask), -1)
	}
	t.expectFast(
		fusionExample{"a mask, with NaN for a hidden row", 1, func(s *scope) *tensor {
			return ops.MatMul(s, ops.Cast(s, masked(s), f16), a.v)
		}},
		fusionExample{"a mask, with zeros for a hidden row", 1, func(s *scope) *tensor {
			weights := masked(s)
			weights = ops.Where(s, ops.IsNaN(s, weights), ops.Full(s, f32, 0), weights)
			y := ops.MatMul(s, ops.Cast(s, weights, f16), a.v)
			return ops.Reshape(s, s.View(y, platform.Transpose(1, 2)), 2, length, -1)
		}},
		fusionExample{"a library's products", 1, func(s *scope) *tensor {
			q, k, v := s.View(deep.q, firstSample), s.View(deep.k, firstSample), s.View(deep.v, firstSample)
			return ops.MatMul(s, ops.Softmax(s, ops.MulScalar(s, dotProducts(s, q, k), 0.125), -1), v)
		}},
		fusionExample{"a softmax in its parts, of capped scores", 1, func(s *scope) *tensor {
			scores := ops.Tanh(s, dotProducts(s, wide.q, wide.k))
			share := ops.Exp(s, ops.Sub(s, scores, s.View(ops.ReduceMax(s, scores, -1), platform.Unsqueeze(-1))))
			return ops.MatMul(s, ops.Div(s, share, s.View(ops.ReduceSum(s, share, -1), platform.Unsqueeze(-1))), wide.v)
		}},
	)
}

var firstSample = platform.Slice(0, 0, 1)

func fastKeepsWhatIsNotAttention(t *caseEnv) {
	const length = 16
	a := t.attentionParts(f32, length, length)
	mask := t.hidingMask(length)
	weights := func(s *scope) *tensor { return ops.Softmax(s, dotProducts(s, a.q, a.k), -1) }
	t.expectFast(
		fusionExample{"a softmax over the queries", 3, func(s *scope) *tensor {
			return ops.MatMul(s, ops.Softmax(s, dotProducts(s, a.q, a.k), -2), a.v)
		}},
		fusionExample{"transposed weights", 3, func(s *scope) *tensor {
			return ops.MatMul(s, s.View(weights(s), platform.Transpose(2, 3)), a.v)
		}},
		fusionExample{"some of the weights", 3, func(s *scope) *tensor {
			return ops.MatMul(s, s.View(weights(s), platform.Slice(3, 0, 8)), s.View(a.v, platform.Slice(2, 0, 8)))
		}},
		fusionExample{"weights on the right", 3, func(s *scope) *tensor { return ops.MatMul(s, a.v, weights(s)) }},
		fusionExample{"weights that are used again", 3, func(s *scope) *tensor {
			w := weights(s)
			return ops.Add(s, ops.MatMul(s, w, a.v), w)
		}},
		fusionExample{"NaNs that become ones", 3, func(s *scope) *tensor {
			w := ops.Softmax(s, ops.Add(s, dotProducts(s, a.q, a.k), mask), -1)
			return ops.MatMul(s, ops.Where(s, ops.IsNaN(s, w), ops.Full(s, f32, 1), w), a.v)
		}},
		fusionExample{"keys that change meanwhile", 5, func(s *scope) *tensor {
			k := ops.Exp(s, a.k)
			w := ops.Softmax(s, dotProducts(s, a.q, k), -1)
			ops.Copy(s, k, a.v)
			return ops.MatMul(s, w, k)
		}},
	)
}

func fastRemovesRepeats(t *caseEnv) {
	x, y := t.inexact(1, f32, 8, 8), t.inexact(2, f32, 8, 8)
	square := func(s *scope, v *tensor) *tensor { return ops.MatMul(s, v, v) }
	t.expectFast(
		fusionExample{"the same product twice", 2, func(s *scope) *tensor {
			return ops.MatMul(s, square(s, x), square(s, x))
		}},
		fusionExample{"products of other tensors", 3, func(s *scope) *tensor {
			return ops.MatMul(s, square(s, x), square(s, y))
		}},
		fusionExample{"products with other scalars", 3, func(s *scope) *tensor {
			return ops.MatMul(s, ops.AddScalar(s, square(s, x), 1), ops.AddScalar(s, square(s, x), 2))
		}},
		fusionExample{"an operand that changes meanwhile", 5, func(s *scope) *tensor {
			v := ops.Sin(s, x)
			before := square(s, v)
			ops.Copy(s, v, y)
			return ops.MatMul(s, before, square(s, v))
		}},
		fusionExample{"a result that changes later", 4, func(s *scope) *tensor {
			first, second := square(s, x), square(s, x)
			ops.Fill(s, s.View(first, platform.Slice(0, 0, 3)), 1)
			return ops.MatMul(s, first, second)
		}},
	)
}

// A small product loads its weights before the kernel ahead has finished, but only if the graph never writes them.
func productsWaitForNewWeights(t *caseEnv) {
	x := t.inexact(1, f16, 8, 64)
	fixed, changing := t.inexact(2, f16, 16, 64), t.inexact(3, f16, 16, 64)
	slow := t.inexact(4, f16, 16, 64, 512)
	step := func(s *scope, _ []*tensor) ([]*tensor, error) {
		first := ops.Linear(s, x, fixed, nil, nil)
		scale := s.View(first, platform.Slice(0, 0, 1), platform.Reshape(16, 1, 1))
		ops.Copy(s, changing, ops.ReduceMean(s, ops.Sin(s, ops.Mul(s, slow, scale)), -1))
		return []*tensor{ops.Linear(s, x, changing, nil, nil)}, nil
	}
	got := t.own(t.capture(step).Replay(t.ctx, t.stream, nil, nil))[0]
	t.expectSameValues("the second product", got, t.own(t.stream.Run(t.ctx, step))[0])
}
