//go:build cuda && cgo

package cuda_test

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

//go:embed testdata/compile testdata/pair.cu
var compileFiles embed.FS

func sourceFile(name string, options ...string) kernel.Code {
	file := "testdata/compile/" + name
	return kernel.Code{Format: kernel.Source, Data: lo.Must(compileFiles.ReadFile(file)), File: file, Options: options}
}

func unary(name string, code ...kernel.Code) *kernel.Kernel {
	params := []kernel.Param{kernel.Out("out", kernel.Float32), kernel.In("x", kernel.Float32)}
	return &kernel.Kernel{Name: name, Params: params, Code: code}
}

// runOnRamp launches one block on the numbers from 1 to its size, and returns the one result.
func runOnRamp(t *testing.T, r *rig.Rig, k *kernel.Kernel, threads int) float32 {
	t.Helper()
	out, x := r.Vector(0), r.Vector(lo.RangeFrom[float32](1, threads)...)
	grid := kernel.Grid{Blocks: kernel.Dim3{X: 1}, Threads: kernel.Dim3{X: threads}}
	require.NoError(t, r.Do(func(s *platform.Scope) { s.Launch(k, grid, out, x) }))
	return r.Read(out)[0]
}

// needTool returns a program of the toolkit's.
func needTool(t *testing.T, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/local/cuda/bin/" + name} {
		path, err := exec.LookPath(candidate)
		if err == nil {
			return path
		}
	}
	t.Skipf("this test needs %s", name)
	return ""
}

func TestCompileOrdinaryFiles(t *testing.T) {
	for _, c := range []struct {
		file, name string
		threads    int
		want       float32
	}{
		{"cub.cu", "reduce<float, 256>", 256, 256 * 257 / 2},
		{"groups.cu", "sum", 32, 32 * 33 / 2},
		{"halves.cu", "halves", 32, 257 + 256},
		{"mma.cu", "product", 32, 16 * 2 * 2},
		{"lenient.cu", "lenient", 32, 6},
	} {
		t.Run(c.file, func(t *testing.T) {
			r := rig.New(t, needGPU(t))
			assert.Equal(t, c.want, runOnRamp(t, r, unary(c.name, sourceFile(c.file)), c.threads))
		})
	}
}

func TestCompileForSM90a(t *testing.T) {
	r := rig.New(t, needGPU(t))
	device := r.Stream.Device()
	if device.Info().Architecture != "sm_90" {
		t.Skip("this test needs an sm_90 GPU")
	}
	assert.ErrorContains(t, device.Load(unary("hopper", sourceFile("hopper.cu"))), "wgmma")
	for _, option := range []string{"-arch=sm_90a", "--gpu-architecture=compute_90a"} {
		assert.Equal(t, float32(2), runOnRamp(t, r, unary("hopper", sourceFile("hopper.cu", option)), 128), option)
	}
}

func TestCompileFallsBackFromAnotherArchitecture(t *testing.T) {
	r := rig.New(t, needGPU(t))
	other := lo.Ternary(r.Stream.Device().Info().Architecture == "sm_75", "-arch=sm_80", "-arch=sm_75")
	require.Error(t, r.Stream.Device().Load(unary("halves", sourceFile("halves.cu", other))))
	k := unary("halves", sourceFile("halves.cu", other), sourceFile("halves.cu"))
	assert.Equal(t, float32(513), runOnRamp(t, r, k, 1))
}

func TestCompiledFatbins(t *testing.T) {
	d, nvcc := needGPU(t), needTool(t, "nvcc")
	own := strings.TrimPrefix(lo.Must(d.Devices())[0].Architecture, "sm_")
	cubins := fmt.Sprintf("-gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_%s,code=sm_%[1]s", own)
	const ptx = "-gencode=arch=compute_75,code=compute_75"
	for name, flags := range map[string]string{
		"cubins":            cubins + " --no-compress",
		"compressed cubins": cubins + " -Xfatbin=-compress-all",
		"PTX":               ptx + " --no-compress",
		"compressed PTX":    ptx + " -Xfatbin=-compress-all",
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			text := lo.Must(compileFiles.ReadFile("testdata/pair.cu"))
			require.NoError(t, os.WriteFile(filepath.Join(dir, "pair.cu"), text, 0o600))
			command := exec.CommandContext(t.Context(), nvcc, strings.Fields(flags+" --fatbin pair.cu")...)
			command.Dir = dir
			output, err := command.CombinedOutput()
			require.NoError(t, err, "%s", output)
			code := kernel.Code{Format: kernel.Fatbin, Data: lo.Must(os.ReadFile(filepath.Join(dir, "pair.fatbin")))}

			r := rig.New(t, d)
			assert.Equal(t, float32(2), runOnRamp(t, r, unary("pair", code), 1))
			short := unary("pair", code)
			short.Params = short.Params[:1]
			assert.ErrorContains(t, r.Stream.Device().Load(short), "the code has 2")
			code.Data = code.Data[:len(code.Data)/2]
			assert.ErrorContains(t, r.Stream.Device().Load(unary("pair", code)), "cut short")
		})
	}
}

func TestCompiledLineIsNamedByTheSanitizer(t *testing.T) {
	const childVariable = "REPRISE_TEST_OVERRUN"
	d := needGPU(t)
	if os.Getenv(childVariable) != "" {
		runOnRamp(t, rig.New(t, d), unary("overrun", sourceFile("overrun.cu")), 1)
		return
	}
	if strings.Contains(strings.Join(os.Environ(), " "), "NV_SANITIZER_") {
		t.Skip("this test starts compute-sanitizer itself")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, needTool(t, "compute-sanitizer"), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"=1")
	child.WaitDelay = time.Second
	output, _ := child.CombinedOutput() // the child loses its device, and so fails
	assert.Contains(t, string(output), "overrun.cu:3")
}
