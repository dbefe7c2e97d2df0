package onnx

import (
	"math"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func normOperators() map[string]*operator {
	return map[string]*operator{
		"BatchNormalization":    {inputs: 5, changedAtOldest: true, ordering: byAxis, build: batchNorm},
		"GroupNormalization":    {inputs: 3, build: groupNorm},
		"InstanceNormalization": {inputs: 3, build: instanceNorm},
		"LayerNormalization":    {inputs: 2, optional: 1, moreOutputs: 2, build: layerNorm},
		"LogSoftmax":            {inputs: 1, build: softmax(ops.LogSoftmax)},
		"LpNormalization":       {inputs: 1, build: lpNorm},
		"RMSNormalization":      {inputs: 2, build: rmsNorm},
		"Softmax":               {inputs: 1, build: softmax(ops.Softmax)},
	}
}

// Before opset 13, a softmax is over all the dimensions from its axis on.
func softmax(f func(*scope, *tensor, int) *tensor) func(*attributes) compute {
	return func(a *attributes) compute {
		flattens := a.opset < 13
		axis := a.int("axis", lo.Ternary(flattens, 1, -1))
		return func(c *call) *tensor {
			x := c.in[0]
			if !flattens {
				return f(c.s, x, axis)
			}
			return ops.Reshape(c.s, f(c.s, c.matrix(x, c.axis(axis, rankOf(x))), 1), x.Shape()...)
		}
	}
}

// epsilon never returns 0, which package ops would take for its default.
func epsilon(a *attributes) float64 {
	a.ignore("stash_type") // statistics are in float32 or wider
	if given := a.float("epsilon", 1e-5); given != 0 {
		return given
	}
	return math.SmallestNonzeroFloat64
}

func layerNorm(a *attributes) compute {
	axis, eps := a.int("axis", -1), epsilon(a)
	wantsStatistics := a.hasOutput(1) || a.hasOutput(2)
	return func(c *call) *tensor {
		s, x := c.s, c.in[0]
		if wantsStatistics {
			first := c.axis(axis, rankOf(x))
			axes := lo.RangeFrom(first, rankOf(x)-first)
			wide := c.as(x, platform.Float32)
			mean := c.unsqueezed(ops.ReduceMean(s, wide, axes...), axes)
			centred := ops.Sub(s, wide, mean)
			variance := c.unsqueezed(ops.ReduceMean(s, ops.Mul(s, centred, centred), axes...), axes)
			c.also(mean, ops.Rsqrt(s, ops.AddScalar(s, variance, eps)))
		}
		return ops.LayerNorm(s, x, axis, ops.NormConfig{Weight: c.in[1], Bias: c.optional(2), Epsilon: eps})
	}
}

func rmsNorm(a *attributes) compute {
	axis, eps := a.int("axis", -1), epsilon(a)
	return func(c *call) *tensor {
		return c.as(ops.RMSNorm(c.s, c.in[0], axis, ops.NormConfig{Weight: c.in[1], Epsilon: eps}), c.in[1].DType())
	}
}

func batchNorm(a *attributes) compute {
	a.ignore("momentum")
	if a.flag("training_mode", false) || len(lo.Without(a.node.outputs, absent)) > 1 {
		a.refuse("training mode")
	}
	if !a.flag("spatial", true) {
		a.refuse("spatial=0")
	}
	eps := epsilon(a)
	return func(c *call) *tensor {
		x := c.in[0]
		if rankOf(x) == 1 { // it has one channel
			x = c.s.View(x, platform.Unsqueeze(1))
		}
		if c.channelsLast {
			x = c.matrix(x, rankOf(x)-1)
		}
		y := ops.BatchNorm(c.s, x, c.in[3], c.in[4], ops.NormConfig{Weight: c.in[1], Bias: c.in[2], Epsilon: eps})
		return ops.Reshape(c.s, y, c.in[0].Shape()...)
	}
}

func instanceNorm(a *attributes) compute {
	eps := epsilon(a)
	return func(c *call) *tensor {
		return ops.GroupNorm(c.s, c.in[0], c.in[0].Dim(1), ops.NormConfig{Weight: c.in[1], Bias: c.in[2], Epsilon: eps})
	}
}

// Before opset 21, the scale and the bias have an element for each group.
func groupNorm(a *attributes) compute {
	a.require("num_groups")
	groups, eps, byGroup := a.int("num_groups", 1), epsilon(a), a.opset < 21
	if groups < 1 {
		a.fail("it has %d groups", groups)
	}
	return func(c *call) *tensor {
		x := c.in[0]
		byChannel := func(t *tensor) *tensor {
			if !byGroup {
				return t
			}
			return ops.Reshape(c.s, c.s.View(t, platform.Unsqueeze(1), platform.Broadcast(groups, x.Dim(1)/groups)), -1)
		}
		norm := ops.NormConfig{Weight: byChannel(c.in[1]), Bias: byChannel(c.in[2]), Epsilon: eps}
		return ops.GroupNorm(c.s, x, groups, norm)
	}
}

// lpNorm leaves a vector of zeros as it is.
func lpNorm(a *attributes) compute {
	axis, p := a.int("axis", -1), a.int("p", 2)
	if p != 1 && p != 2 {
		a.fail("p is %d, and must be 1 or 2", p)
	}
	length := lo.Ternary(p == 1, reduceL1, reduceL2)
	return inFloat32(func(c *call, x *tensor) *tensor {
		norm := length(c, x, func(reduce reduceFunc, x *tensor) *tensor {
			return c.s.View(reduce(c.s, x, axis), platform.Unsqueeze(axis))
		})
		zero := c.like(x, 0)
		return ops.Where(c.s, ops.Equal(c.s, norm, zero), zero, ops.Div(c.s, x, norm))
	})
}
