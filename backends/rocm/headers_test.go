//go:build rocm && cgo

package rocm

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gputest"
)

func checkOf(include string, headers ...string) *gputest.Check {
	flags := []string{"-D__HIP_PLATFORM_AMD__", "-D__HIP_DISABLE_CPP_FUNCTIONS__", "-I" + include}
	return &gputest.Check{Headers: headers, Flags: flags}
}

// checkRuntime covers what HIP 5.2 and 7 agree on, bar the functions that are too new for the headers.
func checkRuntime(include string, tooNew ...string) *gputest.Check {
	c := checkOf(include, "hip/hip_runtime_api.h", "hip/hiprtc.h", "amd_comgr/amd_comgr.h")
	c.Prototypes(runtimeLibrary(), tooNew...)
	c.Prototypes(compilerLibrary(0))
	for code, known := range codes() {
		c.That("%s == %d", known.Name, code)
	}
	c.That("sizeof(hipUUID) == 16")
	c.Equal(map[string]string{
		"GPU_STREAM_NON_BLOCKING":       "hipStreamNonBlocking",
		"GPU_EVENT_TIMING":              "hipEventDefault",
		"GPU_EVENT_NO_TIMING":           "hipEventDisableTiming",
		"GPU_HOST_PORTABLE":             "hipHostMallocPortable",
		"GPU_HOST_MAPPED":               "hipHostMallocMapped",
		"GPU_HIP_HOST_COHERENT":         "hipHostMallocCoherent",
		"GPU_CAPTURE_THREAD_LOCAL":      "hipStreamCaptureModeThreadLocal",
		"GPU_CAPTURE_ACTIVE":            "hipStreamCaptureStatusActive",
		"GPU_CAPTURE_SET_DEPENDENCIES":  "hipStreamSetCaptureDependencies",
		"GPU_HIP_COPY_INFERRED":         "hipMemcpyDefault",
		"GPU_FUNCTION_MAX_THREADS":      "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
		"GPU_FUNCTION_STATIC_SHARED":    "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES",
		"GPU_POINTER_MEMORY_TYPE":       "HIP_POINTER_ATTRIBUTE_MEMORY_TYPE",
		"GPU_POINTER_MANAGED":           "HIP_POINTER_ATTRIBUTE_IS_MANAGED",
		"GPU_POINTER_DEVICE":            "HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL",
		"GPU_JIT_ERROR_LOG":             "hipJitOptionErrorLogBuffer",
		"GPU_JIT_ERROR_LOG_SIZE":        "hipJitOptionErrorLogBufferSizeBytes",
		"GPU_ERROR_OUT_OF_MEMORY":       "hipErrorOutOfMemory",
		"GPU_ERROR_NOT_READY":           "hipErrorNotReady",
		"GPU_ERROR_CAPTURE_INVALIDATED": "hipErrorStreamCaptureInvalidated",
	})
	c.Pointers(map[string]string{
		"GPU_PARAM_BUFFER":  "HIP_LAUNCH_PARAM_BUFFER_POINTER",
		"GPU_PARAM_SIZE":    "HIP_LAUNCH_PARAM_BUFFER_SIZE",
		"GPU_HIP_PARAM_END": "HIP_LAUNCH_PARAM_END",
	})
	c.Struct("gpu_hip_node_params", "hipKernelNodeParams", map[string]string{
		"function": "func", "grid": "gridDim", "block": "blockDim", "shared": "sharedMemBytes",
		"params": "kernelParams", "extra": "extra",
	})
	return c
}

// These headers are 5.2.3's.
func TestVendorHeaders(t *testing.T) {
	c := checkRuntime(gputest.Dir(t, "hip-headers/usr/include"),
		"hipDrvGetErrorName", "hipDrvGetErrorString", "hipGetDevicePropertiesR0600", "hipModuleLaunchCooperativeKernel")
	c.Flags = append(c.Flags, "-idirafter", gputest.Dir(t, "hip/include"))
	require.Empty(t, c.Compile(t))
}

func rocm7Headers(t *testing.T) string {
	t.Helper()
	include := os.Getenv("REPRISE_TEST_ROCM_HEADERS")
	if include == "" {
		t.Skip("this test needs ROCm 7's headers; run make test-rocm HIP=7")
	}
	return include
}

func TestHeadersOfHIP7(t *testing.T) {
	c := checkRuntime(rocm7Headers(t))
	c.That("HIP_VERSION / %d == 7", major)
	c.Equal(map[string]string{"GPU_MEMORY_HOST": "hipMemoryTypeHost", "GPU_MEMORY_DEVICE": "hipMemoryTypeDevice"})
	c.Equal(map[string]string{"GPU_NODE_ALLOC": "hipGraphNodeTypeMemAlloc", "GPU_NODE_FREE": "hipGraphNodeTypeMemFree"})
	for field, offset := range map[string]int{
		"sharedMemPerBlock": sharedBytesOffset, "warpSize": warpSizeOffset,
		"hostNativeAtomicSupported": hostAtomicsOffset, "gcnArchName": archNameOffset,
		"multiProcessorCount": multiprocessorsOffset, "cooperativeLaunch": cooperativeOffset,
	} {
		c.That("offsetof(hipDeviceProp_tR0600, %s) == %d", field, offset)
	}
	require.Empty(t, c.Compile(t))
}

func TestHeadersOfHipBLAS(t *testing.T) {
	c := checkOf(rocm7Headers(t), "hipblas/hipblas.h", "rocblas/rocblas.h")
	library := blasLibrary(7 * major)
	c.Prototypes(library)
	for code, known := range library.Codes {
		c.That("%s == %d", known.Name, code)
	}
	c.Equal(map[string]string{
		"GPU_BLAS_F32":         "HIP_R_32F",
		"GPU_BLAS_F16":         "HIP_R_16F",
		"GPU_BLAS_BF16":        "HIP_R_16BF",
		"GPU_HIP_AS_IS":        "HIPBLAS_OP_N",
		"(GPU_HIP_AS_IS + 1)":  "HIPBLAS_OP_T",
		"GPU_HIP_COMPUTE_F32":  "HIPBLAS_COMPUTE_32F",
		"GPU_HIP_DEFAULT_GEMM": "HIPBLAS_GEMM_DEFAULT",
		"GPU_HIP_NO_ATOMICS":   "HIPBLAS_ATOMICS_NOT_ALLOWED",
	})
	require.Empty(t, c.Compile(t))
}

func TestHeadersOfRCCL(t *testing.T) {
	c := checkOf(rocm7Headers(t), "rccl/rccl.h")
	c.Collectives(vendor().Collectives)
	require.Empty(t, c.Compile(t))
}

func TestHeadersOfROCTx(t *testing.T) {
	c := checkOf(rocm7Headers(t), "roctracer/roctx.h")
	c.Prototypes(tracerLibrary())
	require.Empty(t, c.Compile(t))
}
