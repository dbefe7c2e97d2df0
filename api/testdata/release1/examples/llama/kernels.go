package main

import (
	_ "embed"
	"fmt"

	"github.com/reprise/reprise/platform/kernel"
)

//go:embed kernels.cu
var source []byte

const (
	f32 = kernel.Float32
	i32 = kernel.Int32
)

// These follow kernels.cu.
const (
	cursorFields  = 3
	blockRows     = 8
	maxThreads    = 512
	attendThreads = 256
	chooseThreads = 1024
)

// kernels are compiled for one model's type and shape.
type kernels struct {
	embed, project, gate, accumulate, attend, choose *kernel.Kernel
	// pack is how many weights one load brings.
	pack int
}

func newKernels(cfg *config, weights kernel.DType) kernels {
	k := kernels{pack: 16 / weights.Size()}
	for cfg.Width%k.pack != 0 || cfg.FFN%k.pack != 0 || cfg.Heads*cfg.HeadWidth%k.pack != 0 {
		k.pack /= 2
	}
	text := fmt.Appendf(nil, "#define WEIGHT_TYPE %d\n#define PACK %d\n#define HEAD %d\n#line 1\n%s", weights, k.pack, cfg.HeadWidth, source)
	define := func(name string, body func(*kernel.Call), params ...kernel.Param) *kernel.Kernel {
		code := kernel.Code{Format: kernel.Source, Data: text, File: "llama/kernels.cu", EarlyStart: true}
		return &kernel.Kernel{Name: "llama_" + name, Params: params, Code: []kernel.Code{code}, Body: body}
	}
	count := func(name string) kernel.Param { return kernel.Scalar(name, i32) }
	out, matrix, x, cursors := kernel.Out("out", f32), kernel.In("matrix", weights), kernel.In("x", f32), kernel.In("cursors", i32)
	normalized := []kernel.Param{out, matrix, x, count("rows"), count("columns"), kernel.In("gain", f32), kernel.Scalar("epsilon", f32)}

	k.embed = define("embed", embedBody, out, matrix, cursors, kernel.In("chosen", i32), count("vocabulary"), count("width"))
	k.embed.Asserts = true
	k.project = define("project", projectBody, normalized...)
	k.gate = define("gate", gateBody, normalized...)
	k.accumulate = define("accumulate", accumulateBody, kernel.InOut("out", f32), matrix, x, count("rows"), count("columns"))
	k.attend = define("attend", attendBody, out, kernel.InOut("cache", f32), kernel.In("qkv", f32), kernel.In("rotations", f32), cursors,
		count("heads"), count("kv_heads"), count("positions"))
	k.choose = define("choose", chooseBody, kernel.Out("tokens", i32), kernel.Out("chosen", i32), kernel.In("logits", f32), cursors, count("vocabulary"))
	return k
}

func grid(blocks, threads int) kernel.Grid {
	return kernel.Grid{Blocks: kernel.Dim3{X: blocks}, Threads: kernel.Dim3{X: threads}}
}

// matrixGrid gives each thread one load from each of its rows, where a block can be that large.
func (k kernels) matrixGrid(batch, rows, columns int) kernel.Grid {
	return grid(batch*((rows+blockRows-1)/blockRows), min((columns/k.pack+31)/32*32, maxThreads))
}
