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

func TestVendorHeaders(t *testing.T) {
	c := gputest.Check{
		Headers: []string{"hip/hip_runtime_api.h", "hip/hiprtc.h", "amd_comgr/amd_comgr.h"},
		Flags:   []string{"-D__HIP_PLATFORM_AMD__", "-D__HIP_DISABLE_CPP_FUNCTIONS__", "-I" + gputest.Dir(t, "hip-headers/usr/include"), "-idirafter", gputest.Dir(t, "hip/include")},
	}
	// The headers are 5.2.3's. These three came later, and follow AMD's current header.
	c.Prototypes(runtimeLibrary(), "hipDrvGetErrorName", "hipDrvGetErrorString", "hipGetDevicePropertiesR0600")
	c.Prototypes(compilerLibrary(0))
	for code, known := range codes() {
		c.That("%s == %d", known.Name, code)
	}
	c.That("sizeof(hipUUID) == 16")
	c.Equal(map[string]string{
		"GPU_STREAM_NON_BLOCKING": "hipStreamNonBlocking", "GPU_EVENT_NO_TIMING": "hipEventDisableTiming",
		"GPU_HOST_PORTABLE": "hipHostMallocPortable", "GPU_HOST_MAPPED": "hipHostMallocMapped", "GPU_HIP_HOST_COHERENT": "hipHostMallocCoherent",
		"GPU_CAPTURE_THREAD_LOCAL": "hipStreamCaptureModeThreadLocal", "GPU_CAPTURE_ACTIVE": "hipStreamCaptureStatusActive",
		"GPU_CAPTURE_SET_DEPENDENCIES": "hipStreamSetCaptureDependencies", "GPU_HIP_COPY_INFERRED": "hipMemcpyDefault",
		"GPU_JIT_ERROR_LOG": "hipJitOptionErrorLogBuffer", "GPU_JIT_ERROR_LOG_SIZE": "hipJitOptionErrorLogBufferSizeBytes",
		"GPU_ERROR_NOT_READY": "hipErrorNotReady", "GPU_ERROR_CAPTURE_INVALIDATED": "hipErrorStreamCaptureInvalidated",
	})
	c.Pointers(map[string]string{
		"GPU_PARAM_BUFFER": "HIP_LAUNCH_PARAM_BUFFER_POINTER", "GPU_PARAM_SIZE": "HIP_LAUNCH_PARAM_BUFFER_SIZE", "GPU_HIP_PARAM_END": "HIP_LAUNCH_PARAM_END",
	})
	c.Struct("gpu_hip_node_params", "hipKernelNodeParams", map[string]string{
		"function": "func", "grid": "gridDim", "block": "blockDim", "shared": "sharedMemBytes", "params": "kernelParams", "extra": "extra",
	})
	require.Empty(t, c.Compile(t))
}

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
