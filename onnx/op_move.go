package onnx

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func movingOperators() map[string]*operator {
	second := []int{1}
	return map[string]*operator{
		"Concat":       {inputs: 1, optional: variadic, ordering: byAxis, build: concat},
		"DepthToSpace": {inputs: 1, build: depthToSpace},
		"Pad":          {inputs: 1, optional: 3, onHost: []int{1, 2, 3}, ordering: byAxis, grows: true, build: pad},
		"Slice":        {inputs: 1, optional: 4, onHost: []int{1, 2, 3, 4}, build: slice},
		"SpaceToDepth": {inputs: 1, build: spaceToDepth},
		"Split":        {inputs: 1, optional: 1, moreOutputs: variadic, onHost: second, build: split},
		"Tile":         {inputs: 2, onHost: second, grows: true, build: always(tile)},
		"Trilu":        {inputs: 1, optional: 1, onHost: second, build: trilu},
	}
}

func concat(a *attributes) compute {
	a.require("axis")
	axis := a.int("axis", 0)
	return func(c *call) *tensor {
		// PyTorch lets an empty vector stand for an empty tensor of any shape, and exports it so.
		parts := lo.Reject(c.in, func(t *tensor, _ int) bool { return slices.Equal(t.Shape(), []int{0}) })
		if len(parts) == 0 {
			parts = c.in
		}
		return ops.Concat(c.s, c.placeOf(axis), parts...)
	}
}

func slice(a *attributes) compute {
	startsOf, endsOf, axesOf := a.intsFrom("starts", 1, 10), a.intsFrom("ends", 2, 10), a.intsFrom("axes", 3, 10)
	return func(c *call) *tensor {
		x := c.in[0]
		starts, ends, axes, steps := startsOf(c), endsOf(c), axesOf(c), c.ints(4)
		if len(axes) == 0 {
			axes = lo.Range(len(starts))
		}
		if len(steps) == 0 {
			steps = slices.Repeat([]int{1}, len(starts))
		}
		n := len(starts)
		if len(ends) != n || len(axes) != n || len(steps) != n || slices.Contains(steps, 0) {
			return c.fail("the starts, ends, axes and steps must be equally many, and no step 0")
		}
		for i, axis := range c.axes(axes, rankOf(x)) {
			x = c.sliced(x, axis, starts[i], ends[i], steps[i])
		}
		return x
	}
}

func (c *call) sliced(x *tensor, axis, start, end, step int) *tensor {
	n := x.Dim(axis)
	if step > 0 {
		from, to := clampIndex(start, n, 0, n), clampIndex(end, n, 0, n)
		return c.s.View(x, platform.Slice(axis, from, max(from, to)), platform.Every(axis, step))
	}
	if n == 0 {
		return x
	}
	last, before := clampIndex(start, n, 0, n-1), clampIndex(end, n, -1, n-1)
	flipped := ops.Flip(c.s, c.s.View(x, platform.Slice(axis, min(before, last)+1, last+1)), axis)
	return c.s.View(flipped, platform.Every(axis, -max(step, -n)))
}

func split(a *attributes) compute {
	given, lengthsOf := a.int("axis", 0), a.intsFrom("split", 1, 13)
	if parts := a.int("num_outputs", len(a.node.outputs)); parts != len(a.node.outputs) {
		a.fail("num_outputs is %d, and it has %d outputs", parts, len(a.node.outputs))
	}
	return func(c *call) *tensor {
		x, lengths := c.in[0], lengthsOf(c)
		axis := c.axis(given, rankOf(x))
		n := x.Dim(axis)
		if len(lengths) == 0 {
			each := (n + c.outputs - 1) / c.outputs
			lengths = lo.Times(c.outputs, func(i int) int { return min(each, max(n-i*each, 0)) })
		}
		if len(lengths) != c.outputs || lo.Sum(lengths) != n {
			return c.fail("%d lengths that sum to %d do not split %d in %d",
				len(lengths), lo.Sum(lengths), n, c.outputs)
		}
		start := 0
		parts := lo.Map(lengths, func(length, _ int) *tensor {
			start += length
			return c.s.View(x, platform.Slice(axis, start-length, start))
		})
		c.also(parts[1:]...)
		return parts[0]
	}
}

func pad(a *attributes) compute {
	mode := choice(a, "mode", "constant", map[string]ops.PadMode{
		"constant": ops.PadConstant, "reflect": ops.PadReflect, "edge": ops.PadEdge, "wrap": ops.PadWrap,
	})
	padsOf := a.intsFrom("pads", 1, 11)
	fill := 0.0
	if a.opset < 11 {
		fill = a.float("value", 0)
	}
	return func(c *call) *tensor {
		x, pads := c.in[0], padsOf(c)
		axes := c.axes(c.ints(3), rankOf(x))
		if c.known(3) == nil {
			axes = lo.Range(rankOf(x))
		}
		if len(pads) != 2*len(axes) || c.failed() {
			return c.fail("there are %d pads for %d axes", len(pads), len(axes))
		}
		cfg := ops.PadConfig{Before: make([]int, rankOf(x)), After: make([]int, rankOf(x)), Mode: mode}
		cfg.Value = lo.FirstOr(c.floats(2), fill)
		for i, axis := range axes {
			cfg.Before[c.placeOf(axis)] = pads[i]
			cfg.After[c.placeOf(axis)] = pads[len(axes)+i]
		}
		if x.DType() != c.values[0].dtype && !isMild(Scalar(float32(cfg.Value))) {
			x = c.widened(x)
			c.staysWide = true
		}
		return ops.Pad(c.s, x, cfg)
	}
}

func tile(c *call) *tensor {
	x, repeats := c.in[0], c.ints(1)
	if len(repeats) != rankOf(x) {
		return c.fail("there are %d repeats for %d dimensions", len(repeats), rankOf(x))
	}
	for d, times := range repeats {
		if times == 1 || c.failed() {
			continue
		}
		shape := x.Shape()
		copies := c.s.View(x, platform.Unsqueeze(d), platform.Broadcast(slices.Insert(x.Shape(), d, times)...))
		shape[d] *= times
		x = ops.Reshape(c.s, copies, shape...)
	}
	return x
}

func trilu(a *attributes) compute {
	keeps := lo.Ternary(a.flag("upper", true), ops.GreaterEqual, ops.LessEqual)
	return func(c *call) *tensor {
		x := c.in[0]
		if rankOf(x) < 2 {
			return c.fail("it takes matrices")
		}
		rows, columns := x.Dim(-2), x.Dim(-1)
		diagonal := max(min(c.int(1, 0), columns), -rows)
		row := c.s.View(ops.Range(c.s, platform.Int64, diagonal, 1, rows), platform.Unsqueeze(1))
		return ops.Where(c.s, keeps(c.s, ops.Range(c.s, platform.Int64, 0, 1, columns), row), x, c.like(x, 0))
	}
}

// blockSize reads the attributes that DepthToSpace and SpaceToDepth share. In the mode DCR a channel's place in the
// block counts slower than its channel in the result, and in CRD faster.
func blockSize(a *attributes) (size int, channelFirst bool) {
	a.require("blocksize")
	size = a.int("blocksize", 1)
	if size < 1 || size > 1<<20 {
		a.fail("the block's size is %d", size)
	}
	return size, choice(a, "mode", "DCR", map[string]bool{"DCR": false, "CRD": true})
}

func depthToSpace(a *attributes) compute {
	b, channelFirst := blockSize(a)
	return func(c *call) *tensor {
		x := c.in[0]
		n, channels, h, w := x.Dim(0), x.Dim(1)/(b*b), x.Dim(2), x.Dim(3)
		if rankOf(x) != 4 || x.Dim(1)%(b*b) != 0 {
			return c.fail("it takes four dimensions, and channels that fill blocks of %d×%[1]d", b)
		}
		views := []platform.View{platform.Reshape(n, b, b, channels, h, w), platform.Permute(0, 3, 4, 1, 5, 2)}
		if channelFirst {
			views = []platform.View{platform.Reshape(n, channels, b, b, h, w), platform.Permute(0, 1, 4, 2, 5, 3)}
		}
		return ops.Reshape(c.s, c.s.View(x, views...), n, channels, h*b, w*b)
	}
}

func spaceToDepth(a *attributes) compute {
	b, channelFirst := blockSize(a)
	order := lo.Ternary(channelFirst, []int{0, 1, 3, 5, 2, 4}, []int{0, 3, 5, 1, 2, 4})
	return func(c *call) *tensor {
		x := c.in[0]
		n, channels, h, w := x.Dim(0), x.Dim(1), x.Dim(2)/b, x.Dim(3)/b
		if rankOf(x) != 4 || x.Dim(2)%b != 0 || x.Dim(3)%b != 0 {
			return c.fail("it takes four dimensions, of which the last two are whole blocks of %d", b)
		}
		blocks := c.s.View(x, platform.Reshape(n, channels, h, b, w, b), platform.Permute(order...))
		return ops.Reshape(c.s, blocks, n, channels*b*b, h, w)
	}
}
