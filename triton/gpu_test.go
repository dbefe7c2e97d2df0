//go:build cuda && cgo

package triton_test

import (
	_ "embed"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cuda"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/triton"
)

//go:embed testdata/compile.py
var compileScript []byte

// compileKernels returns the folder that the script has filled.
func compileKernels(t *testing.T) fs.FS {
	if _, err := cuda.New(cuda.Config{}).Devices(); err != nil {
		t.Skipf("this test needs an NVIDIA GPU: %v", err)
	}
	if err := exec.Command("python3", "-c", "import triton").Run(); err != nil {
		t.Skipf("this test needs python3 with Triton: %v", err)
	}
	folder := t.TempDir()
	script := filepath.Join(folder, "compile.py")
	require.NoError(t, os.WriteFile(script, compileScript, 0o600))
	output, err := exec.Command("python3", script, folder).CombinedOutput()
	assert.NoError(t, err, "%s", output) // the kernels before the failure can still be tried
	return os.DirFS(folder)
}

// A gpuTest is one kernel's test, on a platform of its own.
type gpuTest struct {
	*testing.T
	*rig.Rig
	files fs.FS
}

func TestOnTheGPU(t *testing.T) {
	files := compileKernels(t)
	run := func(name string, test func(gpuTest)) {
		t.Run(name, func(t *testing.T) { test(gpuTest{t, rig.New(t, cuda.New(cuda.Config{})), files}) })
	}
	run("softmax", testSoftmax)
	run("scratch", testScratch)
	run("clusters", testClusters)
	run("cooperative", testCooperative)
}

var (
	outParam = kernel.Out("out", kernel.Float32)
	xParam   = kernel.In("x", kernel.Float32)
)

func (g gpuTest) load(name string, params ...kernel.Param) *triton.Kernel {
	k, err := triton.Load(g.files, name, params...)
	require.NoError(g, err)
	return k
}

func (g gpuTest) needHopper() {
	architecture := g.Stream.Device().Info().Architecture
	if len(architecture) <= len("sm_90") && architecture < "sm_90" {
		g.Skipf("this test needs sm_90 or later, not %s", architecture)
	}
}

// check launches on new inputs of n elements: once eagerly, and then from a graph.
func (g gpuTest) check(n int, launch func(s *platform.Scope, out, x *platform.Tensor), want func([]float32) []float32) {
	const calls = 4
	step := func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
		out := s.Zeros(platform.Float32, n)
		launch(s, out, in[0])
		return []*platform.Tensor{out}, s.Err()
	}
	steps := lo.Must(runner.New(g.Platform, runner.Config{Capture: platform.On}))
	for call := range calls {
		values := lo.Times(n, func(i int) float32 { return float32((i*7+call)%101) / 16 })
		request := runner.Call{Op: "triton", Inputs: []*platform.Tensor{g.Vector(values...)}, Func: step}
		out, err := steps.Run(g.Context(), g.Stream, request)
		require.NoError(g, err, "call %d", call)
		require.InDeltaSlice(g, want(values), g.Read(out[0]), 1e-6, "call %d", call)
	}
	assert.Equal(g, calls-1, steps.Stats().Hits)
}

func testSoftmax(g gpuTest) {
	const rows, columns = 5, 1008
	k := g.load("softmax", outParam, xParam, kernel.Scalar("columns", kernel.Int32))
	launch := func(s *platform.Scope, out, x *platform.Tensor) { k.Launch(s, kernel.Dim3{X: rows}, out, x, columns) }
	g.check(rows*columns, launch, func(x []float32) (want []float32) {
		exp := func(v float32) float64 { return math.Exp(float64(v)) }
		for row := range slices.Chunk(x, columns) {
			total := lo.SumBy(row, exp)
			for _, v := range row {
				want = append(want, float32(exp(v)/total))
			}
		}
		return want
	})

	err := g.Do(func(s *platform.Scope) {
		x := s.Zeros(platform.Float32, rows, 1001)
		k.Launch(s, kernel.Dim3{X: rows}, s.Empty(platform.Float32, rows, 1001), x, 1001)
	})
	assert.ErrorContains(g, err, "it is 1001, but Triton compiled the kernel for multiples of 16")
	err = g.Do(func(s *platform.Scope) {
		misaligned := s.View(s.Zeros(platform.Float32, 17), platform.Slice(0, 1, 17))
		k.Launch(s, kernel.Dim3{X: 1}, s.Empty(platform.Float32, 16), misaligned, 16)
	})
	assert.ErrorContains(g, err, "aligned to 4 bytes, but Triton compiled the kernel for 16")
}

func testScratch(g gpuTest) {
	g.needHopper()
	const rows, columns, tile = 96, 160, 32
	k := g.load("tiles", outParam, xParam, kernel.Scalar("rows", kernel.Int32), kernel.Scalar("columns", kernel.Int32))
	twice := func(s *platform.Scope, out, x *platform.Tensor) {
		programs := kernel.Dim3{X: rows / tile, Y: columns / tile}
		between := s.Empty(platform.Float32, rows, columns)
		k.Launch(s, programs, between, x, rows, columns)
		k.Launch(s, programs, out, between, rows, columns)
	}
	g.check(rows*columns, twice, func(x []float32) []float32 {
		return lo.Map(x, func(v float32, _ int) float32 { return 4*v + 3 })
	})
}

func testClusters(g gpuTest) {
	g.needHopper()
	const programs, block = 7, 1024
	k := g.load("clustered", outParam, xParam)
	launch := func(s *platform.Scope, out, x *platform.Tensor) { k.Launch(s, kernel.Dim3{X: programs}, out, x) }
	g.check(programs*block, launch, func(x []float32) []float32 {
		return lo.Map(x, func(v float32, i int) float32 { return v + float32(i/block) })
	})
}

func testCooperative(g gpuTest) {
	const programs = 64
	k := g.load("cooperative",
		outParam, kernel.InOut("doubled", kernel.Float32), kernel.InOut("arrived", kernel.Int32), xParam)
	launch := func(s *platform.Scope, out, x *platform.Tensor) {
		k.Launch(s, kernel.Dim3{X: programs}, out, s.Empty(platform.Float32, programs), s.Zeros(platform.Int32, 1), x)
	}
	g.check(programs, launch, func(x []float32) []float32 {
		return lo.Times(programs, func(i int) float32 { return 2 * x[programs-1-i] })
	})

	// Only a cooperative launch refuses more blocks than fit at once. The count starts high, so no block would wait.
	const tooMany = 1 << 16
	arrived := lo.Must(platform.FromSlice(g.Context(), g.Stream, []int32{tooMany}))
	err := g.Do(func(s *platform.Scope) {
		large := func() *platform.Tensor { return s.Zeros(platform.Float32, tooMany) }
		k.Launch(s, kernel.Dim3{X: tooMany}, large(), large(), arrived, large())
	})
	assert.Error(g, err)
	assert.NoError(g, g.Stream.Sync(g.Context()))
}
