//go:build rocm && cgo

package rocm

import (
	"debug/elf"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/platform/driver"
)

func TestVendorRuntimeHasEverySymbol(t *testing.T) {
	dir := gputest.Dir(t, "hip/lib")
	d := New(Config{LibraryPath: []string{dir}})
	// A missing symbol would be reported instead of either state.
	if _, err := d.Devices(); err != nil {
		var why *driver.UnavailableError
		require.ErrorAs(t, err, &why)
		assert.Equal(t, driver.NoDevice, why.State, err)
		assert.ErrorContains(t, err, "hipErrorNoDevice")
	} else {
		_, err := os.Stat("/dev/kfd")
		assert.NoError(t, err, "HIP reports a device on a machine that has none")
	}
	assert.Equal(t, dir+"/libhiprtc.so.6", d.(driver.Surveyor).Survey().Libraries[1].Path)
}

func TestVendorCompilesEveryKernel(t *testing.T) {
	cfg := Config{LibraryPath: []string{gputest.Dir(t, "hip/lib")}}
	for path, source := range gputest.Sources(t) {
		// The kernels share work through block barriers alone, so the warp's size cannot matter.
		assert.NotRegexp(t, `warpSize|__shfl|__ballot|__syncwarp`, string(source), path)
		for _, architecture := range []string{"gfx90a", "gfx942", "gfx1100"} {
			code, err := CompileCodeObject(cfg, source, architecture)
			require.NoError(t, err, "%s for %s", path, architecture)
			file, err := gpu.ReadObject(code)
			require.NoError(t, err)
			assert.Equal(t, elf.EM_AMDGPU, file.Machine)
		}
	}

	_, err := CompileCodeObject(cfg, []byte("__global__ void f() { nonsense(); }"), "gfx942")
	require.ErrorContains(t, err, "undeclared identifier 'nonsense'")
	_, err = CompileCodeObject(cfg, []byte("__global__ void f() {}"), "gfx9999")
	assert.ErrorIs(t, err, driver.ErrUnsupported)
}

func TestVendorCompilesHIPsUsualHeaders(t *testing.T) {
	compiler, err := gpu.FindCompiler(compilerLibrary(0), []string{gputest.Dir(t, "hip/lib")})
	require.NoError(t, err)
	gfx942, err := target("gfx942", compiler.Targets)
	require.NoError(t, err)
	source, err := os.ReadFile("testdata/halves.cu")
	require.NoError(t, err)
	program := driver.Program{Source: source, Names: []string{"widen<__half>"}, LineInfo: true}

	program.Options = []string{"--offload-arch=gfx1100"}
	result, err := compiler.CompileProgram(program, gfx942)
	require.NoError(t, err)
	assert.Equal(t, result.Entries, entries(result.Code))
	assert.Contains(t, string(result.Code.Data), "gfx1100")
	assert.Contains(t, string(result.Code.Data), ".debug_line")

	program.Options = []string{"--offload-arch=gfx9999"}
	_, err = compiler.CompileProgram(program, gfx942)
	assert.ErrorIs(t, err, driver.ErrUnsupported)
}
