// Command triton runs a kernel that Triton compiled, eagerly and then from a graph.
//
//	python3 compile.py compiled
//	go run -tags cuda . compiled
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/triton"
)

const n = 128 // as in compile.py

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: triton FOLDER")
	}
	square := must(triton.Load(os.DirFS(os.Args[1]), "square", kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32)))
	step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		out := s.Empty(platform.Float32, n, n)
		square.Launch(s, kernel.Dim3{X: 1}, out, in[0])
		return []*platform.Tensor{out}, s.Err()
	}

	ctx, p := context.Background(), must(backends.Open())
	defer func() { _ = p.Close(ctx) }() // which frees the tensors too
	stream, run := must(must(p.Device(0)).NewStream()), must(runner.New(p, runner.Config{}))
	for _, v := range []float32{1, 2} {
		x := must(platform.FromSlice(ctx, stream, lo.Times(n*n, func(int) float32 { return v }), n, n))
		out := must(run.Run(ctx, stream, runner.Call{Op: "square", Inputs: []*platform.Tensor{x}, Func: step}))
		corner := must(out[0].View(platform.Index(0, n-1), platform.Index(0, n-1)))
		fmt.Printf("a matrix of %vs, squared, is of %vs\n", v, must(platform.Item[float32](ctx, stream, corner)))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
