package main

import (
	_ "embed"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/reprise/reprise/platform/kernel"
)

//go:embed kernels.cu
var source []byte

const (
	f32 = kernel.Float32
	i32 = kernel.Int32
)

var (
	weightParam = kernel.In("weight", kernel.AnyDType).AsView()
	cursorParam = kernel.In("cursor", i32)

	normalizeKernel = newKernel("llama_normalize", normalizeBody,
		kernel.Out("out", f32), weightParam, kernel.In("x", f32), kernel.Scalar("epsilon", f32))
	projectKernel = newKernel("llama_project", projectBody, kernel.Out("out", f32), weightParam, kernel.In("x", f32))
	rotateKernel  = newKernel("llama_rotate", rotateBody,
		kernel.InOut("q", f32), kernel.Out("keys", f32), kernel.Out("values", f32), kernel.In("k", f32), kernel.In("v", f32),
		kernel.In("frequencies", f32), cursorParam, kernel.Scalar("kv_heads", i32), kernel.Scalar("width", i32))
	attendKernel = newKernel("llama_attend", attendBody,
		kernel.Out("out", f32), kernel.InOut("scores", f32), kernel.In("q", f32), kernel.In("keys", f32), kernel.In("values", f32),
		cursorParam, kernel.Scalar("kv_heads", i32), kernel.Scalar("width", i32), kernel.Scalar("positions", i32))
	advanceKernel = newKernel("llama_advance", advanceBody,
		kernel.Out("next", i32), cursorParam, kernel.In("best", kernel.Int64), kernel.In("prompt", i32), kernel.Scalar("prompt_length", i32))
)

func newKernel(name string, body func(*kernel.Call), params ...kernel.Param) *kernel.Kernel {
	return &kernel.Kernel{Name: name, Params: params, Code: []kernel.Code{{Format: kernel.Source, Data: source}}, Body: body}
}

// blocks returns a grid of n blocks of the size that kernels.cu assumes.
func blocks(n int) kernel.Grid {
	return kernel.Grid{Blocks: kernel.Dim3{X: n}, Threads: kernel.Dim3{X: 128}}
}

func floats(c *kernel.Call, i int) []float32 { return kernel.Tensor[float32](c, i) }

func position(c *kernel.Call, i int) int { return int(kernel.Tensor[int32](c, i)[1]) }

func vector(data []float32) blas32.Vector { return blas32.Vector{N: len(data), Inc: 1, Data: data} }

func dot(a, b []float32) float32 { return blas32.Dot(vector(a), vector(b)) }

func normalizeBody(c *kernel.Call) {
	out, weight, x := floats(c, 0), &c.Args[1], floats(c, 2)
	scale := float32(1 / math.Sqrt(float64(dot(x, x)/float32(len(x))+c.Float(3))))
	for i := range out {
		out[i] = x[i] * scale * weight.Load(i)
	}
}

func projectBody(c *kernel.Call) {
	out, weight, x := floats(c, 0), &c.Args[1], floats(c, 2)
	row := make([]float32, len(x))
	for r := range out {
		if weight.Layout.DType() == f32 {
			row = floats(c, 1)[r*len(x):][:len(x)]
		} else {
			for i := range row {
				row[i] = weight.Load(r*len(x) + i)
			}
		}
		out[r] = dot(row, x)
	}
}

func rotateBody(c *kernel.Call) {
	k, frequencies, at, width := floats(c, 3), floats(c, 5), position(c, 6), c.Int(8)
	key := floats(c, 1)[at*len(k):][:len(k)]
	copy(key, k)
	copy(floats(c, 2)[at*len(k):], floats(c, 4))
	for i, frequency := range frequencies {
		sin, cos := math.Sincos(float64(float32(at) * frequency))
		for _, heads := range [][]float32{floats(c, 0), key} {
			for head := range slices.Chunk(heads, width) {
				a, b := float64(head[i]), float64(head[i+width/2])
				head[i], head[i+width/2] = float32(a*cos-b*sin), float32(b*cos+a*sin)
			}
		}
	}
}

func attendBody(c *kernel.Call) {
	keys, values, heads, kvHeads, width := floats(c, 3), floats(c, 4), c.Grid.Blocks.X, c.Int(6), c.Int(7)
	for head := range heads {
		out, q, scores := floats(c, 0)[head*width:][:width], floats(c, 2)[head*width:][:width], floats(c, 1)[:position(c, 5)+1]
		of := func(cache []float32, t int) []float32 { return cache[(t*kvHeads+head/(heads/kvHeads))*width:][:width] }
		for t := range scores {
			scores[t] = dot(q, of(keys, t)) / float32(math.Sqrt(float64(width)))
		}
		clear(out)
		peak, total := slices.Max(scores), float32(0)
		for t, score := range scores {
			share := float32(math.Exp(float64(score - peak)))
			total += share
			blas32.Axpy(share, vector(of(values, t)), vector(out))
		}
		blas32.Scal(1/total, vector(out))
	}
}

func advanceBody(c *kernel.Call) {
	next, at := kernel.Tensor[int32](c, 0), position(c, 1)+1
	next[0], next[1] = int32(kernel.Tensor[int64](c, 2)[0]), int32(at)
	if at < c.Int(4) {
		next[0] = kernel.Tensor[int32](c, 3)[at]
	}
}
