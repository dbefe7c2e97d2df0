package onnx

import (
	"slices"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func indexingOperators() map[string]*operator {
	return map[string]*operator{
		"Gather":          {inputs: 2, build: gather},
		"GatherElements":  {inputs: 2, build: gatherElements},
		"GatherND":        {inputs: 2, build: gatherND},
		"OneHot":          {inputs: 3, onHost: []int{1}, grows: true, build: oneHot},
		"ScatterElements": {inputs: 3, build: scatterElements},
		"ScatterND":       {inputs: 3, build: scatterND},
	}
}

func gather(a *attributes) compute {
	axis := a.int("axis", 0)
	return func(c *call) *tensor {
		x, known := c.in[0], c.known(1)
		if known == nil || known.layout.Rank() > 0 || known.layout.DType().IsFloat() {
			if taken := c.takeRegular(x, axis, known); taken != nil {
				return taken
			}
			return ops.Take(c.s, x, axis, c.in[1])
		}
		// One index that the host knows is only a view.
		i := c.int(1, 0)
		if i < 0 && i >= -x.Dim(axis) {
			i += x.Dim(axis)
		}
		return c.s.View(x, platform.Index(axis, i))
	}
}

func gatherElements(a *attributes) compute {
	axis := a.int("axis", 0)
	return func(c *call) *tensor { return ops.GatherElements(c.s, c.in[0], axis, c.in[1]) }
}

func gatherND(a *attributes) compute {
	batchDims := a.int("batch_dims", 0)
	return func(c *call) *tensor { return ops.GatherND(c.s, c.in[0], c.in[1], batchDims) }
}

func scatterMode(a *attributes) ops.ScatterMode {
	return choice(a, "reduction", "none", map[string]ops.ScatterMode{
		"none": ops.ScatterReplace, "add": ops.ScatterAdd, "mul": ops.ScatterMul,
		"max": ops.ScatterMax, "min": ops.ScatterMin,
	})
}

func scatterElements(a *attributes) compute {
	axis, mode := a.int("axis", 0), scatterMode(a)
	return func(c *call) *tensor { return ops.ScatterElements(c.s, c.in[0], axis, c.in[1], c.in[2], mode) }
}

func scatterND(a *attributes) compute {
	mode := scatterMode(a)
	return func(c *call) *tensor {
		x, updates := c.in[0], c.in[2]
		if mode == ops.ScatterReplace {
			if box := boxOf(x, c.known(1), updates); box != nil {
				return c.replaced(x, box, updates)
			}
		}
		return ops.ScatterND(c.s, x, c.in[1], updates, mode)
	}
}

// oneHot gives all "off" for an index that is out of range. From opset 11 a negative one counts from the end.
func oneHot(a *attributes) compute {
	given, wraps := a.int("axis", -1), a.opset >= 11
	return func(c *call) *tensor {
		s, depth, values := c.s, c.int(1, 0), c.in[2]
		indices := c.as(c.in[0], platform.Int64)
		axis := c.axis(given, rankOf(indices)+1)
		if !slices.Equal(values.Shape(), []int{2}) {
			return c.fail("it takes two values, for off and for on")
		}
		if wraps {
			indices = ops.Where(s, ops.Less(s, indices, c.like(indices, 0)), ops.AddScalar(s, indices, depth), indices)
		}
		along := append([]int{depth}, slices.Repeat([]int{1}, rankOf(indices)-axis)...)
		places := s.View(ops.Range(s, platform.Int64, 0, 1, depth), platform.Reshape(along...))
		isOn := ops.Equal(s, s.View(indices, platform.Unsqueeze(axis)), places)
		return ops.Where(s, isOn, s.View(values, platform.Index(0, 1)), s.View(values, platform.Index(0, 0)))
	}
}
