// Command tinymodel writes model.onnx and its input, x.pb, into a folder, for .ci/install-test.
// The model computes y = Relu(x·w + b), which is [9.25 2.5 0] for that input.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/onnx/internal/build"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: tinymodel FOLDER")
	}
	folder := os.Args[1]

	weights := []float32{
		1, 0, -1,
		2, 1, -1,
		0, 0.5, -1,
		1, -1, -1,
	}
	model := build.Model(
		build.Input("x", build.F32, "1 4"),
		build.Floats("w", weights, 4, 3),
		build.Floats("b", []float32{0.25, 3, 1}, 3),
		build.Node("MatMul", "x w", "product"),
		build.Node("Add", "product b", "sum"),
		build.Node("Relu", "sum", "y"),
		build.Output("y", build.F32, "1 3"),
	)
	err := os.WriteFile(filepath.Join(folder, "model.onnx"), model, 0o644)
	if err != nil {
		log.Fatal(err)
	}

	x := onnx.NewArray([]float32{1, 2, 3, 4}, 1, 4)
	err = onnx.WriteArray(filepath.Join(folder, "x.pb"), x, "x")
	if err != nil {
		log.Fatal(err)
	}
}
