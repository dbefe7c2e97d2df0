package onnx

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func productOperators() map[string]*operator {
	return map[string]*operator{
		"Gemm":   {inputs: 2, optional: 1, precision: narrowing, weights: matrixWeights, build: gemm},
		"MatMul": {inputs: 2, precision: narrowing, weights: matrixWeights, build: always(combined(ops.MatMul))},
	}
}

// gemm is alpha × A × B + beta × C.
func gemm(a *attributes) compute {
	alpha, beta := a.float("alpha", 1), a.float("beta", 1)
	transposeA, transposeB := a.flag("transA", false), a.flag("transB", false)
	a.node.summed = lo.Ternary(transposeB, 1, 0)
	a.node.scalesOrTurns = alpha != 1 || beta != 1 || transposeA
	return func(c *call) *tensor {
		s, x, weight, bias := c.s, c.in[0], c.in[1], c.optional(2)
		if rankOf(x) != 2 || rankOf(weight) != 2 {
			return c.fail("it takes two matrices")
		}
		if transposeA {
			x = s.View(x, platform.Transpose(0, 1))
		}
		if !transposeB {
			weight = s.View(weight, platform.Transpose(0, 1))
		}
		if alpha == 1 && beta == 1 && slices.Equal(bias.Shape(), weight.Shape()[:1]) {
			return ops.Linear(s, x, weight, bias, nil)
		}
		y := c.scaled(ops.Linear(s, x, weight, nil, nil), alpha)
		if bias == nil || beta == 0 {
			return y
		}
		return ops.Add(s, y, s.View(c.scaled(bias, beta), platform.Broadcast(y.Shape()...)))
	}
}

func (c *call) scaled(x *tensor, factor float64) *tensor {
	if factor == 1 {
		return x
	}
	return ops.MulScalar(c.s, x, factor)
}
