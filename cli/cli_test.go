package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/cli"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/platform/driver"
)

// The suite runs this binary again for the cases that kill a context, and so does onnx test once a GPU is lost.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "conformance" {
		os.Exit(cli.Main(context.Background(), cli.Config{}))
	}
	if len(os.Args) > 1 && os.Args[1] == "onnx" {
		healthy := fakeGPU{sim.New(sim.Config{})}
		os.Exit(cli.Main(context.Background(), cli.Config{Drivers: []driver.Driver{healthy}}))
	}
	os.Exit(m.Run())
}

func reprise(t *testing.T, args ...string) (code int, stdout, stderr string) {
	var out, errs bytes.Buffer
	code = cli.Main(t.Context(), cli.Config{Args: args, Stdout: &out, Stderr: &errs})
	return code, out.String(), errs.String()
}

func needNoGPU(t *testing.T) {
	t.Helper()
	t.Setenv("REPRISE_BACKEND", "")
	if choice, err := (backends.Config{}).Choose(); err == nil && choice.Driver.Name() != "cpu" {
		t.Skip("this test needs a machine with no GPU")
	}
}

func TestDemoUsesSimWhereThereIsNoGPU(t *testing.T) {
	needNoGPU(t)
	code, stdout, stderr := reprise(t, "demo")
	require.Zero(t, code, stderr)
	want := `(?s)backend +sim .*because .*GPU.*result +ok.*captures 1, hits 63.*` +
		`not measured.*download at \S+/demo.go:\d+`
	assert.Regexp(t, want, stdout)

	code, _, stderr = reprise(t, "demo", "--backend", "cuda")
	assert.Equal(t, 1, code)
	assert.Regexp(t, "cuda: (not-built|no-driver|no-device|stub-driver)", stderr)
}

func TestDemoOnCPUClaimsNoCapture(t *testing.T) {
	code, stdout, stderr := reprise(t, "demo", "--backend", " CPU")
	require.Zero(t, code, stderr)
	assert.Regexp(t, `(?s)captures 0, hits 0, eager calls 64.*nothing to catch`, stdout)
}

func TestDevices(t *testing.T) {
	needNoGPU(t)
	code, stdout, stderr := reprise(t, "devices", "--json")
	require.Zero(t, code, stderr)
	var report struct {
		Backends []struct {
			Name, State, Detail string
			Devices             []conformance.Device
		}
	}
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	require.Len(t, report.Backends, 4)
	for i, b := range report.Backends {
		assert.Equal(t, []string{"cuda", "rocm", "cpu", "sim"}[i], b.Name)
		assert.Len(t, b.Devices, max(i-1, 0))
		assert.True(t, b.Devices != nil && (b.State == "ready") == (i > 1) && (b.Detail == "") == (i > 1), "%+v", b)
	}

	code, stdout, _ = reprise(t, "devices", "--backend", "cuda")
	assert.Zero(t, code)
	assert.Regexp(t, `(?s)^cuda: [a-z-]+\n.*next step +\w`, stdout)
	assert.NotContains(t, stdout, "sim")
}

func TestWrongCallsExitWith2(t *testing.T) {
	for _, args := range [][]string{
		{"nonsense"}, {"demo", "extra"}, {"demo", "--nonsense"},
		{"demo", "--backend", "tpu"}, {"bench", "--backend", "tpu"}, {"devices", "--backend", "tpu"},
		{"conformance", "--backend", "tpu"}, {"conformance", "--run", "("},
		{"conformance", "--timeout", "0"}, {"conformance", "--device", "x"},
		{"conformance", "--require", ""},
		{"conformance", "--require", "blas,cudnn"}, {"conformance", "--list", "--require", "x"}, {"version", "extra"},
	} {
		code, stdout, stderr := reprise(t, args...)
		assert.Equal(t, 2, code, "%q", args)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, "--help")
	}
	for _, variable := range []string{"REPRISE_CAPTURE", "REPRISE_SYNC_CHECK"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "maybe")
			code, _, stderr := reprise(t, "demo", "--backend", "sim")
			assert.Equal(t, 2, code)
			assert.Contains(t, stderr, variable+` is "maybe"; it must be one of`)
		})
	}
}

func TestConformanceReports(t *testing.T) {
	junit := filepath.Join(t.TempDir(), "report.xml")
	code, stdout, stderr := reprise(t, "conformance", "--backend", "cpu",
		"--run", "outlive-replays|one-launch", "--json", "--junit", junit)
	require.Zero(t, code, stderr)
	assert.Contains(t, stderr, "pass  cpu:0  clone/outputs-outlive-replays")

	var report conformance.Report
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	assert.Equal(t, conformance.Tally{Passed: 1, Skipped: 1}, report.Tally)
	assert.Equal(t, "cpu-0", report.Devices[0].UUID)
	skipped := conformance.Result{
		Name: "clone/replay-is-one-launch", Status: "skip", Reason: "the backend disclaims graphs",
	}
	assert.Equal(t, skipped, report.Cases[1])

	var suites struct {
		Cases []struct {
			Name    string    `xml:"name,attr"`
			Skipped *struct{} `xml:"skipped"`
		} `xml:"testsuite>testcase"`
	}
	data, err := os.ReadFile(junit)
	require.NoError(t, err)
	require.NoError(t, xml.Unmarshal(data, &suites))
	require.Len(t, suites.Cases, 2)
	assert.True(t, suites.Cases[0].Skipped == nil && suites.Cases[1].Skipped != nil)
}

func TestConformanceFailsWhenNothingIsTested(t *testing.T) {
	needNoGPU(t)
	for want, args := range map[string][]string{
		"GPU":              {},
		"no case matches":  {"--backend", "sim", "--run", "nonsense"},
		"at least 3":       {"--backend", "sim", "--min-devices", "3"},
		"is no device 2":   {"--backend", "sim", "--device", "2"},
		`matches "absent"`: {"--backend", "cpu", "--run", "absent"},
	} {
		code, stdout, stderr := reprise(t, append([]string{"conformance", "--json"}, args...)...)
		assert.Equal(t, 1, code, want)
		assert.Contains(t, stderr, want)
		assert.Contains(t, stdout, `"failed": 1`)
		assert.Regexp(t, `(?s)"verdict": "fail".*"host": ".+"reprise_version": ".+"started": "2`, stdout)
	}
}

func TestLostDeviceIsFoundByThoseLeft(t *testing.T) {
	junit := filepath.Join(t.TempDir(), "report.xml")
	code, stdout, stderr := reprise(t, "conformance", "--backend", "sim", "--min-devices", "3",
		"--junit", junit, "--host", "node-7")
	assert.Equal(t, 1, code)
	data, err := os.ReadFile(junit)
	require.NoError(t, err)
	for _, output := range []string{stdout, stderr, string(data)} {
		assert.Regexp(t, "(?s)simulated GPU, sim-0.*simulated GPU, sim-1", output)
	}
	assert.Regexp(t, "host +node-7", stdout)
	assert.Contains(t, string(data), `hostname="node-7"`)
	assert.NotContains(t, string(data), `name="uuid"`, "the failure is not the first device's")
}

func TestConformanceNamesTheWrongFlag(t *testing.T) {
	for _, flag := range []string{"--timeout=0", "--soak=-1s", "--min-devices=-1", "--device=0,-1", "--host=a\nb"} {
		code, _, stderr := reprise(t, "conformance", "--backend", "sim", "--list", flag)
		name, _, _ := strings.Cut(flag, "=")
		assert.Equal(t, 2, code, flag)
		assert.Contains(t, stderr, "reprise: "+name+" ", flag)
	}
}

func TestVersion(t *testing.T) {
	code, stdout, stderr := reprise(t, "version", "--json")
	require.Zero(t, code, stderr)
	var report struct{ Version, Go string }
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	assert.NotEmpty(t, report.Version)
	assert.Equal(t, runtime.Version(), report.Go)

	_, stdout, _ = reprise(t, "version")
	assert.Contains(t, stdout, "reprise "+report.Version)
}
