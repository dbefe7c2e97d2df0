package cli_test

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/cli"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

type testReport struct {
	Backend                 string
	Passed, Failed, Refused int
	Cases                   []struct{ Name, Status, Reason string }
}

func parseTestReport(t *testing.T, stdout, stderr string) (report testReport) {
	require.NoError(t, json.Unmarshal([]byte(stdout), &report), stderr)
	return report
}

func TestONNXTestJudgesEachCase(t *testing.T) {
	nan := float32(math.NaN())
	infinity := float32(math.Inf(1))
	floats := identityModel(onnxFloat32, "n")
	halves := identityModel(onnxBFloat16, "n")
	half := func(value float32) onnx.Array { return onnx.NewArray([]kernel.BF16{kernel.ToBF16(value)}) }
	one := vector[float32](1)

	dir := t.TempDir()
	wants := map[string]string{}
	add := func(name, verdict string, model []byte, want onnx.Array, inputs ...onnx.Array) {
		writeCase(t, filepath.Join(dir, name), model, want, inputs...)
		wants[name] = verdict
	}
	add("bad-index", "fail .*assertion", gatherModel(), one, one, vector[int64](7))
	add("close", "pass", floats, vector[float32](1.0005), one)
	add("far", `fail test_data_set_0: first call: output "y": element 0 is 1,`, floats, vector[float32](1.002), one)
	add("good-index", "pass", gatherModel(), one, one, vector[int64](0))
	add("half-close", "pass", halves, half(1+0x1p-7), half(1))
	add("half-far", "fail", halves, half(1.1), half(1))
	add("infinity", "fail", floats, vector(infinity), one)
	add("large-integer", "fail", identityModel(onnxInt64, "n"), vector[int64](1<<60+1), vector[int64](1<<60))
	add("missing-input", "fail .*0 input files", floats, one)
	add("nan", "fail", floats, one, vector(nan))
	add("not-finite", "pass", floats, vector(nan, infinity), vector(nan, infinity))
	add("shape", `fail .*should be f32\[1 1\]`, floats, onnx.NewArray([]float32{1}, 1, 1), one)
	add("type", "fail .*should be i64", floats, vector[int64](1), one)
	add("unsupported", "refused .*Frobnicate", unsupportedModel(), one, one)
	add("without-data", "fail it has no test_data_set", floats, one, one)
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "without-data", "test_data_set_0")))

	for _, backend := range []string{"sim", "cpu"} {
		code, stdout, stderr := reprise(t, "onnx", "test", dir, "--backend", backend, "--json")
		assert.Equal(t, 1, code)
		assert.Contains(t, stderr, "[2/15] pass    close")
		report := parseTestReport(t, stdout, stderr)
		assert.Equal(t, backend, report.Backend)
		assert.Equal(t, []int{4, 10, 1}, []int{report.Passed, report.Failed, report.Refused})
		for _, c := range report.Cases {
			assert.Regexp(t, "(?s)^"+wants[c.Name], c.Status+" "+c.Reason, c.Name)
		}
	}

	code, stdout, stderr := reprise(t, "onnx", "test", dir, "--backend", "sim", "--run", "^far$", "--atol", "0.01")
	assert.Zero(t, code, stderr)
	assert.Regexp(t, `pass +far +largest error 0.002\n\nsim: 1 passed`, stdout)
}

func TestONNXTestFailsWhenNothingIsTested(t *testing.T) {
	dir := t.TempDir()
	code, _, stderr := reprise(t, "onnx", "test", dir)
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "has no cases")

	writeCase(t, dir, identityModel(onnxInt64, "n"), vector[int64](1), vector[int64](1))
	code, _, stderr = reprise(t, "onnx", "test", dir, "--run", "absent")
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "no case matches")
}

// A fakeGPU is the simulator under another name, so that commands treat it as a real GPU.
type fakeGPU struct{ driver.Driver }

func (fakeGPU) Name() string { return "fake" }

func TestONNXTestOutlivesALostDevice(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "b", "c"} {
		writeCase(t, filepath.Join(dir, name), gatherModel(), vector[float32](3), vector[float32](3), vector[int64](0))
	}
	// As with a real GPU, the loss lasts as long as the process.
	var lost atomic.Bool
	loseDevice := func(call string) error {
		if call == "Stream.Submit" {
			lost.Store(true)
		}
		if lost.Load() {
			return driver.ErrDeviceLost
		}
		return nil
	}
	var stdout, stderr bytes.Buffer
	code := cli.Main(t.Context(), cli.Config{
		Drivers: []driver.Driver{fakeGPU{sim.New(sim.Config{Inject: loseDevice})}},
		Args:    []string{"onnx", "test", dir, "--backend", "fake", "--json"},
		Stdout:  &stdout,
		Stderr:  &stderr,
	})
	assert.Equal(t, 1, code)
	report := parseTestReport(t, stdout.String(), stderr.String())
	assert.Contains(t, report.Cases[0].Reason, "lost")
	assert.Equal(t, 2, report.Passed, stdout.String())
}
