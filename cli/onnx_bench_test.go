package cli_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestONNXBenchCountsAndGivesNoTimesOnSim(t *testing.T) {
	path := writeTemp(t, "m.onnx", model(input("x", onnxFloat32, "n"),
		node("Tanh", "a", "x"), node("Exp", "y", "a"), output("y", onnxFloat32, "n")))
	code, stdout, stderr := reprise(t, "onnx", "bench", path, "--backend", "sim", "--dim", "n=8", "--json")
	require.Zero(t, code, stderr)
	assert.Regexp(t, `"backend": "sim",\s+"device": ".+",\s+"kernels": 1,`, stdout, "the two operators are fused")
	assert.Regexp(t, `"first_call_ms": null,\s+"steady_us": null`, stdout)
	assert.NotContains(t, stdout, "profile")
}

func TestONNXBenchTimesAModelWithAHostValue(t *testing.T) {
	code, stdout, stderr := reprise(t, "onnx", "bench", writeTemp(t, "m.onnx", reshapeModel()),
		"--backend", "cpu", "--dim", "batch=3", "--input", "shape=6", "--precision", "bf16", "--json")
	require.Zero(t, code, stderr)
	var report struct {
		FirstCall float64 `json:"first_call_ms"`
		Steady    float64 `json:"steady_us"`
	}
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	assert.Positive(t, report.FirstCall)
	assert.Positive(t, report.Steady)
}

func TestONNXBenchMakesValidIndicesAndReportsBadOnes(t *testing.T) {
	path := writeTemp(t, "m.onnx", gatherModel())
	args := []string{"onnx", "bench", path, "--backend", "cpu", "--dim", "rows=1", "--dim", "ids:0=16"}
	code, stdout, stderr := reprise(t, args...)
	require.Zero(t, code, stderr)
	assert.Contains(t, stdout, "µs a call")

	code, stdout, stderr = reprise(t, append(args, "--input", "ids=5")...)
	assert.Equal(t, 1, code)
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "assertion")
}
