package onnx_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform"
)

func simRig(t testing.TB) *rig.Rig { return rig.New(t, sim.New(sim.Config{})) }

func onSimAndCPU(t *testing.T, test func(*testing.T, *rig.Rig)) {
	t.Run("sim", func(t *testing.T) { test(t, simRig(t)) })
	t.Run("cpu", func(t *testing.T) { test(t, rig.New(t, cpu.New())) })
}

func writeFile(t testing.TB, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, data, 0o644))
	return path
}

func loadBytes(t testing.TB, file []byte) (*onnx.Model, error) {
	return onnx.Load(writeFile(t, t.TempDir(), "model.onnx", file))
}

func mustLoad(t testing.TB, file []byte) *onnx.Model {
	t.Helper()
	model, err := loadBytes(t, file)
	require.NoError(t, err)
	return model
}

// A fixture is a session on a rig, closed with the test.
type fixture struct {
	*onnx.Session
	t   testing.TB
	rig *rig.Rig
}

func openModel(t testing.TB, r *rig.Rig, model *onnx.Model, cfg onnx.Config) fixture {
	t.Helper()
	cfg.Runner.Logger = r.Log.Logger()
	session, err := model.Open(t.Context(), r.Stream.Device(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, session.Close(context.Background())) })
	return fixture{session, t, r}
}

func openBytes(t testing.TB, r *rig.Rig, file []byte) fixture {
	t.Helper()
	return openModel(t, r, mustLoad(t, file), onnx.Config{})
}

func (f fixture) infer(inputs onnx.Inputs) map[string]onnx.Array {
	f.t.Helper()
	outputs, err := f.Infer(f.t.Context(), f.rig.Stream, inputs)
	require.NoError(f.t, err)
	return outputs
}

// y returns the elements of the output of that name.
func (f fixture) y(inputs onnx.Inputs) []float64 {
	f.t.Helper()
	return f.infer(inputs)["y"].Float64s()
}

func (f fixture) failure(inputs onnx.Inputs) error {
	_, err := f.Infer(f.t.Context(), f.rig.Stream, inputs)
	return err
}

func vectorOf(values ...float32) onnx.Array { return onnx.NewArray(values) }

func withX(values ...float32) onnx.Inputs { return onnx.Inputs{"x": vectorOf(values...)} }

func repeated(value float32, count int) []float32 { return slices.Repeat([]float32{value}, count) }

func requireInvalid(t testing.TB, err error, words ...string) {
	t.Helper()
	require.ErrorIs(t, err, platform.ErrInvalid)
	for _, word := range words {
		assert.ErrorContains(t, err, word)
	}
}

// liveHeap returns the bytes that a collection leaves.
func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// times joins what part gives for each number below n.
func times(n int, part func(i int) b.Fields) b.Fields { return slices.Concat(lo.Times(n, part)...) }

func numbered(prefix string, i int) string { return fmt.Sprint(prefix, i) }

// nameList returns a list as in "v0 v1 v2".
func nameList(prefix string, n int) string {
	return strings.Join(lo.Times(n, func(i int) string { return numbered(prefix, i) }), " ")
}

var (
	inputX  = b.Input("x", b.F32, "n")
	inputC  = b.Input("c", b.Bool, "")
	outputY = b.Outputs("y")

	// doubling is y = 2x.
	doubling = b.Model(inputX, b.Output("y", b.F32, "n"), b.Floats("w", []float32{2}), b.Node("Mul", "x w", "y"))

	// lookup is y = table[ids].
	lookup = b.Model(b.Input("ids", b.I64, "n"), outputY, b.Floats("table", []float32{10, 20, 30}, 3),
		b.Node("Gather", "table ids", "y", b.Name("embed")))
)

// chainOf negates x that many times.
func chainOf(nodes int) []byte {
	links := times(nodes-1, func(i int) b.Fields { return b.Node("Neg", numbered("v", i), numbered("v", i+1)) })
	last := b.Node("Identity", numbered("v", nodes-1), "y")
	return b.Model(inputX, outputY, b.Node("Neg", "x", "v0"), links, last)
}
