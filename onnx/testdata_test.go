package onnx_test

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	b "github.com/reprise/reprise/onnx/internal/build"
)

var rewriteExample = flag.Bool("rewrite-example", false, "write the examples' model again")

// The examples read a file, as a user's code would. This is its source.
func TestExampleModel(t *testing.T) {
	want := b.Model(b.Input("x", b.F32, "batch 2"), b.Output("y", b.F32, "batch 2"),
		b.Floats("w", []float32{1, 2, 3, 4}, 2, 2), b.Node("MatMul", "x w", "y"))
	if *rewriteExample {
		writeFile(t, "testdata", "linear.onnx", want)
	}
	got, err := os.ReadFile("testdata/linear.onnx")
	require.NoError(t, err)
	require.Equal(t, want, got)
}
