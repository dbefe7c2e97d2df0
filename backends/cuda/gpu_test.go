//go:build cuda && cgo

package cuda_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/cuda"
	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/conformance/conformancetest"
	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/internal/rig"
	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
)

func needGPU(t *testing.T) driver.Driver {
	t.Helper()
	d := cuda.New(cuda.Config{})
	if _, err := d.Devices(); err != nil {
		t.Skipf("this test needs an NVIDIA GPU: %v", err)
	}
	return d
}

func TestConformance(t *testing.T) {
	d := needGPU(t)
	conformancetest.Run(t, conformance.Config{Driver: func() driver.Driver { return d }})
}

const scaleSource = `extern "C" __global__ void scale(float* x, unsigned char a, long long b, float c, int n) {
  if (threadIdx.x < n) x[threadIdx.x] = x[threadIdx.x] * a + b + c;
}`

func scaleKernel(code ...kernel.Code) *kernel.Kernel {
	return &kernel.Kernel{Name: "scale", Code: code, Params: []kernel.Param{
		kernel.InOut("x", kernel.Float32), kernel.Scalar("a", kernel.Uint8), kernel.Scalar("b", kernel.Int64),
		kernel.Scalar("c", kernel.Float32), kernel.Scalar("n", kernel.Int32),
	}}
}

func source(text string) kernel.Code { return kernel.Code{Format: kernel.Source, Data: []byte(text)} }

func TestCodeFormats(t *testing.T) {
	r := rig.New(t, needGPU(t))
	cubin, err := r.Stream.Capabilities().Compiler.Compile([]byte(scaleSource))
	require.NoError(t, err)
	require.Equal(t, kernel.Cubin, cubin.Format)
	ptx, err := cuda.CompilePTX(cuda.Config{}, []byte(scaleSource), 75)
	require.NoError(t, err)
	cut := kernel.Code{Format: kernel.Cubin, Data: cubin.Data[:len(cubin.Data)/2]}

	for name, code := range map[string][]kernel.Code{
		"source":           {source(scaleSource)},
		"ptx":              {{Format: kernel.PTX, Data: ptx}},
		"cubin":            {cubin},
		"after a bad code": {{Format: kernel.CodeObject, Data: []byte("other vendor")}, cut, cubin},
	} {
		x := r.Vector(1, 2, 3)
		require.NoError(t, r.Do(func(s *platform.Scope) {
			s.Launch(scaleKernel(code...), platform.Cover(3), x, 200, -7, float32(0.5), 2)
		}), name)
		assert.Equal(t, []float32{193.5, 393.5, 3}, r.Read(x), name)
	}

	short, long, wide := scaleKernel(cubin), scaleKernel(cubin), scaleKernel(cubin)
	nonsense := kernel.Code{Format: kernel.PTX, Data: []byte(".version 8.0\nnonsense")}
	short.Params = short.Params[:3]
	long.Params = append(long.Params, kernel.Scalar("extra", kernel.Int32))
	wide.Params[4].DType = kernel.Int64
	for want, k := range map[string]*kernel.Kernel{
		`"nonsense" is undefined`:   scaleKernel(source("__global__ void f() { nonsense(); }")),
		"the code has 0":            scaleKernel(source("__global__ void scale() {}")),
		"cut short":                 scaleKernel(cut),
		"cuModuleLoadDataEx":        scaleKernel(nonsense),
		"3 parameters are declared": short,
		"the code has 5":            long,
		"has 4 in the code":         wide,
	} {
		assert.ErrorContains(t, r.Stream.Device().Load(k), want)
	}
	assert.NoError(t, r.Stream.Device().Health())
}

func TestSharedMemoryBeyondThePortableLimit(t *testing.T) {
	const bytes = 64 << 10
	r := rig.New(t, needGPU(t))
	code := source(`
		extern __shared__ volatile float shared[];
		extern "C" __global__ void far(float* x) { shared[16383] = *x + 1; *x = shared[16383]; }`)
	k := &kernel.Kernel{
		Name: "far", MaxSharedBytes: bytes,
		Params: []kernel.Param{kernel.InOut("x", kernel.Float32)}, Code: []kernel.Code{code},
	}
	x := r.Vector(1)
	one := kernel.Dim3{X: 1}
	grid := kernel.Grid{Blocks: one, Threads: one, SharedBytes: bytes}
	require.NoError(t, r.Do(func(s *platform.Scope) { s.Launch(k, grid, x) }))
	assert.Equal(t, []float32{2}, r.Read(x))
	greedy := *k
	greedy.MaxSharedBytes = 1 << 30
	assert.ErrorIs(t, r.Stream.Device().Load(&greedy), platform.ErrUnsupported)
}

func TestWrapsTheDriversOwnAllocation(t *testing.T) {
	const libcuda = gputest.Library("libcuda.so.1")
	r := rig.New(t, needGPU(t))
	freed := errors.New("it was not released")
	theirs, addr := gputest.Pageable[uint64](t)
	require.NoError(t, r.Stream.Device().Do(func() error { return libcuda.Call("cuMemAlloc_v2", addr, 8) }))
	x := lo.Must(r.Stream.Wrap(t.Context(), platform.Borrowed{
		Addr: *theirs, DType: platform.Float32, Shape: []int{2},
		Release: func() { freed = libcuda.Call("cuMemFree_v2", *theirs) },
	}))
	require.NoError(t, r.Do(func(s *platform.Scope) { ops.Fill(s, x, 3) }))
	assert.Equal(t, []float32{3, 3}, r.Read(x))
	require.NoError(t, errors.Join(platform.Free(x), r.Stream.Device().Sync(t.Context())))
	require.NoError(t, freed)

	_, err := r.Stream.Wrap(t.Context(), platform.Borrowed{Addr: addr, DType: platform.Float32})
	assert.ErrorContains(t, err, "not device memory")
}

func TestKernelsStartEarlyFromSM90(t *testing.T) {
	early := 0
	r := rig.New(t, intercept.Wrap(needGPU(t), func(c *intercept.Call, do func() error) error {
		if launch, ok := c.Command.(*driver.Launch); ok && launch.Early {
			early++
		}
		return do()
	}))
	architecture := r.Stream.Device().Info().Architecture
	if len(architecture) == len("sm_90") && architecture < "sm_90" {
		t.Skip("the GPU is", architecture)
	}
	x := []*platform.Tensor{r.Vector(1)}
	g := lo.Must(r.Capture(t.Context(), r.Stream, platform.CaptureConfig{
		Inputs: x, Pipeline: lo.Must(pass.NewManager(pass.Config{Disable: []string{pass.Fusion}})),
		Step: func(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
			for range 10 {
				in[0] = ops.Add(s, in[0], in[0])
			}
			return in, nil
		},
	}))
	assert.Equal(t, 9, early)
	assert.Equal(t, []float32{1024}, r.Read(lo.Must(g.Replay(t.Context(), r.Stream, x, nil))[0]))
}

func TestListingCreatesNoContext(t *testing.T) {
	d := needGPU(t)
	// The vendor's libraries that other tests load keep the context for the rest of the process.
	if os.Getenv("FRESH_PROCESS") == "" {
		t.Setenv("FRESH_PROCESS", "1")
		output, err := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$").CombinedOutput()
		require.NoError(t, err, string(output))
		return
	}
	assert.False(t, lo.Must(d.HasContext(0)))
	r := rig.New(t, d)
	assert.True(t, lo.Must(d.HasContext(0)))
	require.NoError(t, r.Close(t.Context()))
	assert.False(t, lo.Must(d.HasContext(0)))
}

func TestCompiledCodeIsCachedOnDisk(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	var entries [2]os.FileInfo
	for i := range entries {
		r := rig.With(t, needGPU(t), platform.Config{CacheDir: dir})
		require.NoError(t, r.Stream.Device().Load(scaleKernel(source(scaleSource))))
		names, err := filepath.Glob(filepath.Join(dir, "*"))
		require.NoError(t, err)
		require.Len(t, names, 1)
		entries[i], err = os.Stat(names[0])
		require.NoError(t, err)
	}
	assert.True(t, os.SameFile(entries[0], entries[1]), "the second platform compiled again")
}
