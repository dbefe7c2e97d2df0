package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func onnxDataDir(t *testing.T) string {
	dir := os.Getenv("REPRISE_TEST_ONNX")
	if dir == "" {
		t.Skip("REPRISE_TEST_ONNX names no folder with node-1.22.0.tar.xz and models/")
	}
	return dir
}

func TestONNXOperatorCases(t *testing.T) {
	archive := filepath.Join(onnxDataDir(t), "node-1.22.0.tar.xz")
	dir := t.TempDir()
	messages, err := exec.CommandContext(t.Context(), "tar", "-xJf", archive, "-C", dir).CombinedOutput()
	require.NoError(t, err, "%s", messages)

	for _, backend := range []string{"sim", "cpu"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			_, stdout, stderr := reprise(t, "onnx", "test", filepath.Join(dir, "node"), "--backend", backend, "--json")
			report := parseTestReport(t, stdout, stderr)
			assert.GreaterOrEqual(t, report.Passed, 1150)
			for _, c := range report.Cases {
				assert.NotEqual(t, "fail", c.Status, "%s: %s", c.Name, c.Reason)
			}
		})
	}
}

func TestONNXModels(t *testing.T) {
	dir := filepath.Join(onnxDataDir(t), "models")
	backends := []string{"sim", "cpu"}
	named := os.Getenv("REPRISE_BACKEND")
	if named != "" {
		backends = []string{named}
	}
	for _, backend := range backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			code, stdout, stderr := reprise(t, "onnx", "test", dir, "--backend", backend, "--atol", "1e-4")
			t.Log("\n" + stdout)
			assert.Zero(t, code, stderr)
		})
	}
}
