package onnx_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/onnx"
	b "github.com/reprise/reprise/onnx/internal/build"
	"github.com/reprise/reprise/platform/kernel"
)

var externalBytes = kernel.Bytes([]float32{1, 2, 3})

// addingExternal adds two external elements to x.
func addingExternal(location string, offset int) []byte {
	return b.Model(inputX, outputY, b.External("w", location, offset, 2), b.Node("Add", "x w", "y"))
}

func sparseFile(t testing.TB, dir, name string, size int) {
	t.Helper()
	require.NoError(t, os.Truncate(writeFile(t, dir, name, nil), int64(size)))
}

func TestExternalDataThatIsRefused(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "model")
	outside := writeFile(t, root, "outside", externalBytes)
	writeFile(t, dir, "data", externalBytes)
	writeFile(t, dir, "pointer", []byte(lfsPointer))
	require.NoError(t, os.Symlink(outside, filepath.Join(dir, "link")))
	require.NoError(t, os.Symlink(root, filepath.Join(dir, "up")))

	for _, c := range []struct {
		location string
		offset   int
		want     string
	}{
		{"../outside", 0, "outside the model's folder"},
		{outside, 0, "outside the model's folder"},
		{"link", 0, "outside the model's folder"},
		{"up/outside", 0, "outside the model's folder"},
		{"", 0, "outside the model's folder"},
		{".", 0, "not a regular file"},
		{"missing", 0, "no such file"},
		{"pointer", 0, "git lfs pull"},
		{"data", 8, "the tensor ends at 16"},
		{"data", -4, "the offset"},
		{"data", 1<<63 - 1, "the offset"},
	} {
		_, err := onnx.Load(writeFile(t, dir, "model.onnx", addingExternal(c.location, c.offset)))
		requireInvalid(t, err, c.want)
	}
}

func TestHuggingFaceCache(t *testing.T) {
	root := t.TempDir()
	writeFile(t, root, "blobs/aaa", addingExternal("model.data", 4))
	writeFile(t, root, "blobs/bbb", externalBytes)
	snapshot := filepath.Join(root, "snapshots", "main")
	require.NoError(t, os.MkdirAll(snapshot, 0o755))
	require.NoError(t, os.Symlink("../../blobs/aaa", filepath.Join(snapshot, "model.onnx")))
	require.NoError(t, os.Symlink("../../blobs/bbb", filepath.Join(snapshot, "model.data")))

	model, err := onnx.Load(filepath.Join(snapshot, "model.onnx"))
	require.NoError(t, err)
	assert.Equal(t, []float64{12, 23}, openModel(t, simRig(t), model, onnx.Config{}).y(withX(10, 20)))
}

func TestExternalDataThatChangesBeforeOpen(t *testing.T) {
	outside := writeFile(t, t.TempDir(), "outside", externalBytes)
	for name, replace := range map[string]func(path string) error{
		"gone":     func(string) error { return nil },
		"cut":      func(path string) error { return os.WriteFile(path, externalBytes[:5], 0o644) },
		"a link":   func(path string) error { return os.Symlink(outside, path) },
		"a folder": func(path string) error { return os.Mkdir(path, 0o755) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			data := writeFile(t, dir, "data", externalBytes)
			model, err := onnx.Load(writeFile(t, dir, "model.onnx", addingExternal("data", 0)))
			require.NoError(t, err)
			require.NoError(t, os.Remove(data))
			require.NoError(t, replace(data))

			r := simRig(t)
			_, err = model.Open(t.Context(), r.Stream.Device(), onnx.Config{})
			requireInvalid(t, err, `tensor "w" from "data"`)
			assert.Zero(t, r.Memory().InUse)
		})
	}
}

func TestWeightsThatOutgrowTheirFiles(t *testing.T) {
	dir := t.TempDir()
	sparseFile(t, dir, "data", 4<<20)
	sameBytes := times(1000, func(i int) b.Fields { return b.External(numbered("w", i), "data", 0, 1<<20) })
	_, err := onnx.Load(writeFile(t, dir, "model.onnx", b.Model(sameBytes, b.Outputs(nameList("w", 1000)))))
	requireInvalid(t, err, "the limit for files of its size")

	_, err = loadBytes(t, b.Model(b.External("y", "data", 0, 1<<38), outputY))
	requireInvalid(t, err, "which is the limit")
}
