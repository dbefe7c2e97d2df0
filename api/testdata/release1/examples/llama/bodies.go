package main

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform/kernel"
)

// The Go twins of kernels.cu, for the cpu and sim backends.

func floats(c *kernel.Call, i int) []float32 { return kernel.Tensor[float32](c, i) }

func cursorsOf(c *kernel.Call, i int) []cursor {
	return lo.Map(lo.Chunk(kernel.Tensor[int32](c, i), cursorFields), func(f []int32, _ int) cursor { return cursor{f[0], f[1], f[2]} })
}

// dot adds in order. A BLAS would choose its order by alignment, and so by the place in the batch.
func dot(a, b []float32) (sum float32) {
	for i, v := range b[:len(a)] {
		sum += a[i] * v
	}
	return sum
}

// row returns a row of a matrix as float32, in scratch if it has to be converted.
func row(matrix *kernel.Arg, r int, scratch []float32) []float32 {
	if matrix.Layout.DType() == f32 {
		return kernel.Elements[float32](matrix)[r*len(scratch):][:len(scratch)]
	}
	for i := range scratch {
		scratch[i] = matrix.Load(r*len(scratch) + i)
	}
	return scratch
}

func embedBody(c *kernel.Call) {
	width := c.Int(5)
	for sequence, at := range cursorsOf(c, 2) {
		if at.token < 0 {
			at.token = kernel.Tensor[int32](c, 3)[at.slot]
		}
		out, known := floats(c, 0)[sequence*width:][:width], at.token >= 0 && int(at.token) < c.Int(4)
		if clear(out); c.Assert(sequence*c.Grid.Threads.X, known, "token >= 0 && token < vocabulary", "the token is not in the vocabulary") {
			copy(out, row(&c.Args[1], int(at.token), out))
		}
	}
}

// multiply returns the products of the matrix and each of x's vectors, one vector after another.
func multiply(c *kernel.Call, x []float32) []float32 {
	rows, columns := c.Int(3), c.Int(4)
	products, scratch := make([]float32, len(x)/columns*rows), make([]float32, columns)
	for r := range rows {
		weights := row(&c.Args[1], r, scratch)
		for sequence := range len(x) / columns {
			products[sequence*rows+r] = dot(weights, x[sequence*columns:])
		}
	}
	return products
}

func normalized(c *kernel.Call) []float32 {
	all, gain := slices.Clone(floats(c, 2)), floats(c, 5)
	for x := range slices.Chunk(all, len(gain)) {
		scale := float32(1 / math.Sqrt(float64(dot(x, x)/float32(len(x))+c.Float(6))))
		for i := range x {
			x[i] *= scale * gain[i]
		}
	}
	return all
}

func projectBody(c *kernel.Call) { copy(floats(c, 0), multiply(c, normalized(c))) }

func gateBody(c *kernel.Call) {
	out, products := floats(c, 0), multiply(c, normalized(c))
	for i := range out {
		out[i] = products[2*i] / (1 + float32(math.Exp(float64(-products[2*i])))) * products[2*i+1]
	}
}

func accumulateBody(c *kernel.Call) {
	out := floats(c, 0)
	for i, product := range multiply(c, floats(c, 2)) {
		out[i] += product
	}
}

func attendBody(c *kernel.Call) {
	heads, kvHeads, positions, width := c.Int(5), c.Int(6), c.Int(7), c.Args[3].Layout.Dim(-1)
	for sequence, at := range cursorsOf(c, 4) {
		now := int(at.position)
		head := func(i int) []float32 { return floats(c, 2)[(sequence*(heads+2*kvHeads)+i)*width:][:width] }
		rotation := floats(c, 3)[2*now*width:]
		for h := range heads {
			kv := h / (heads / kvHeads)
			keys := floats(c, 1)[(int(at.slot)*kvHeads+kv)*2*positions*width:]
			values := keys[positions*width:]
			copy(keys[now*width:], rotated(head(heads+kv), rotation))
			copy(values[now*width:], head(heads+kvHeads+kv))
			attend(floats(c, 0)[(sequence*heads+h)*width:][:width], rotated(head(h), rotation), keys[:(now+1)*width], values)
		}
	}
}

func rotated(head, rotation []float32) []float32 {
	n := len(head)
	return lo.Map(head, func(v float32, i int) float32 { return v*rotation[i] + head[(i+n/2)%n]*rotation[n+i] })
}

func attend(out, query, keys, values []float32) {
	width := len(query)
	scores := lo.Times(len(keys)/width, func(t int) float32 { return dot(query, keys[t*width:]) / float32(math.Sqrt(float64(width))) })
	peak, total := slices.Max(scores), float32(0)
	clear(out)
	for t, score := range scores {
		weight := float32(math.Exp(float64(score - peak)))
		total += weight
		for i := range out {
			out[i] += weight * values[t*width+i]
		}
	}
	for i := range out {
		out[i] /= total
	}
}

func chooseBody(c *kernel.Call) {
	vocabulary := c.Int(4)
	for sequence, at := range cursorsOf(c, 3) {
		_, best := lo.MaxIndex(floats(c, 2)[sequence*vocabulary:][:vocabulary])
		kernel.Tensor[int32](c, 0)[sequence], kernel.Tensor[int32](c, 1)[at.slot] = int32(best), int32(best)
	}
}
