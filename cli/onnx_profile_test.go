package cli_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/cli"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform/driver"
)

func fusedModel(t *testing.T) string {
	return writeTemp(t, "m.onnx", model(input("x", onnxFloat32, "8"),
		node("Tanh", "a", "x"), node("Exp", "y", "a"), output("y", onnxFloat32, "8")))
}

// benchWithAClock runs onnx bench on a simulator that does not say that it is one.
func benchWithAClock(t *testing.T, args ...string) (code int, stdout, stderr string) {
	timed := intercept.Wrap(fakeGPU{sim.New(sim.Config{})}, func(c *intercept.Call, do func() error) error {
		err := do()
		c.Capabilities.Simulated = false
		return err
	})
	var out, errs bytes.Buffer
	args = append([]string{"onnx", "bench", "--backend", timed.Name()}, args...)
	code = cli.Main(t.Context(), cli.Config{Args: args, Drivers: []driver.Driver{timed}, Stdout: &out, Stderr: &errs})
	return code, out.String(), errs.String()
}

func TestONNXProfileNamesTheModelsNodes(t *testing.T) {
	code, stdout, stderr := reprise(t, "onnx", "bench", fusedModel(t), "--backend", "sim", "--profile")
	require.Zero(t, code, stderr)
	assert.Contains(t, stdout, "no times")
	assert.Regexp(t, `\n0 +64 .*Tanh.*Exp`, stdout)
	assert.NotContains(t, stdout, "µs")
}

func TestONNXProfileAsJSONAndAsATrace(t *testing.T) {
	trace := filepath.Join(t.TempDir(), "trace.json")
	code, stdout, stderr := benchWithAClock(t, fusedModel(t), "--profile", "--json", "--trace", trace)
	require.Zero(t, code, stderr)
	var report struct {
		Kernels int
		Profile struct {
			Replay float64 `json:"replay_us"`
			Nodes  []struct {
				Time    *float64 `json:"time_us"`
				Origins []string
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	assert.Equal(t, 1, report.Kernels)
	assert.Positive(t, report.Profile.Replay)
	require.Len(t, report.Profile.Nodes, 1)
	assert.NotNil(t, report.Profile.Nodes[0].Time)
	assert.Len(t, report.Profile.Nodes[0].Origins, 2)
	assert.Regexp(t, `"traceEvents".*Tanh`, string(lo.Must(os.ReadFile(trace))))
}

func TestONNXProfileNeedsGraphsAndATraceNeedsTimes(t *testing.T) {
	code, _, stderr := reprise(t, "onnx", "bench", fusedModel(t), "--backend", "cpu", "--profile")
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "cpu has no graphs")

	trace := filepath.Join(t.TempDir(), "trace.json")
	code, _, stderr = reprise(t, "onnx", "bench", fusedModel(t), "--backend", "sim", "--trace", trace)
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "sim has no times")
	assert.NoFileExists(t, trace)
}

func TestAFailedAssertionNamesTheModelsNode(t *testing.T) {
	path := writeTemp(t, "m.onnx", gatherModel())
	code, _, stderr := benchWithAClock(t, path, "--dim", "rows=1", "--dim", "ids:0=1", "--input", "ids=5")
	assert.Equal(t, 1, code)
	assert.Regexp(t, `\n  origin    .*Gather`, stderr)
}
