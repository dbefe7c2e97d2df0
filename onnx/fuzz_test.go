package onnx_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// requireKnownKind accepts no error, or one of a kind that a bad model can cause.
func requireKnownKind(t testing.TB, err error) {
	t.Helper()
	kinds := []error{nil, platform.ErrInvalid, platform.ErrUnsupported, platform.ErrOutOfMemory, platform.ErrAssertion}
	isKnown := slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
	require.True(t, isKnown, "an error of no known kind: %v", err)
}

func addModels(f *testing.F) {
	f.Helper()
	for _, file := range [][]byte{
		doubling, lookup, withFunctions, nestedIfs, shapeArithmetic, attention, normInParts, addingExternal("data", 4),
	} {
		f.Add(file)
	}
	for _, node := range explosions {
		f.Add(b.Model(b.Int64s("size", 3), node, aroundExplosion))
	}
}

func FuzzReadArray(f *testing.F) {
	dir := f.TempDir()
	path := filepath.Join(dir, "array.pb")
	for _, a := range []onnx.Array{vectorOf(1, 2), onnx.Scalar(int64(3)), onnx.NewArray([]uint8{}, 0, 2)} {
		require.NoError(f, onnx.WriteArray(path, a, "name"))
		f.Add(lo.Must(os.ReadFile(path)))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		a, name, err := onnx.ReadArray(writeFile(t, dir, "array.pb", file))
		requireKnownKind(t, err)
		if err != nil {
			return
		}
		require.Len(t, a.Float64s(), a.Layout().Len())
		require.NoError(t, onnx.WriteArray(path, a, name))
		again, _, err := onnx.ReadArray(path)
		require.NoError(t, err)
		require.Equal(t, a.Layout(), again.Layout())
	})
}

// FuzzLoad goes on to open and call whatever loads.
func FuzzLoad(f *testing.F) {
	addModels(f)
	for _, operator := range onnx.Operators() {
		for _, inputs := range []string{"x", "x w", "x w w", "x i"} {
			f.Add(b.Model(b.Input("x", b.F32, "1 2 2"), b.Floats("w", []float32{1, 2, 3, 4}, 2, 2, 1), b.Int64s("i", 1),
				b.Node(operator, inputs, "y"), outputY))
		}
	}
	dir := f.TempDir()
	writeFile(f, dir, "data", externalBytes)
	f.Fuzz(func(t *testing.T, file []byte) {
		model, err := onnx.Load(writeFile(t, dir, "model.onnx", file))
		requireKnownKind(t, err)
		if err != nil {
			return
		}
		r := rig.With(t, cpu.New(), platform.Config{MemoryLimit: 16 << 20, CacheDir: dir})
		session, err := model.Open(t.Context(), r.Stream.Device(), onnx.Config{})
		requireKnownKind(t, err)
		if err != nil {
			return
		}
		outputs, err := session.Run(t.Context(), r.Stream, zerosFor(model))
		requireKnownKind(t, err)
		require.NoError(t, outputs.Free())
		require.NoError(t, session.Close(context.Background()))
		require.Zero(t, r.Memory().InUse)
	})
}

// zerosFor returns inputs that suit the model, unless it wants large ones or rare types.
func zerosFor(model *onnx.Model) onnx.Inputs {
	inputs := onnx.Inputs{}
	for _, port := range model.Info().Inputs {
		length := 1
		var shape []int
		for _, dim := range port.Shape {
			shape = append(shape, lo.Ternary(dim.Length == onnx.Dynamic, 2, min(dim.Length, 4)))
			length *= lo.LastOrEmpty(shape)
		}
		switch port.DType {
		case platform.Int64:
			inputs[port.Name] = zeros[int64](length, shape)
		case platform.Bool:
			inputs[port.Name] = zeros[kernel.Bool8](length, shape)
		default:
			inputs[port.Name] = zeros[float32](length, shape)
		}
	}
	return inputs
}

func zeros[T kernel.Element](length int, shape []int) onnx.Array {
	if len(shape) == 0 {
		return onnx.Scalar(lo.Empty[T]())
	}
	return onnx.NewArray(make([]T, length), shape...)
}
