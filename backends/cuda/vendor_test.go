//go:build cuda && cgo

package cuda

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

func eachToolkit(t *testing.T, test func(t *testing.T, dir string)) {
	for _, version := range []string{"12.9", "13.0"} {
		t.Run(version, func(t *testing.T) { test(t, gputest.Dir(t, "cuda-"+version+"/targets/x86_64-linux")) })
	}
}

func TestVendorHeaders(t *testing.T) {
	eachToolkit(t, func(t *testing.T, dir string) {
		// The macro has cuda.h declare every ABI under its real name, and rename none.
		c := gputest.Check{
			Headers: []string{"cuda.h", "nvrtc.h", "driver_types.h"},
			Flags:   []string{"-I" + dir + "/include", "-D__CUDA_API_VERSION_INTERNAL"},
		}
		c.Prototypes(runtimeLibrary())
		c.Prototypes(compilerLibrary(0))
		for code, known := range codes() {
			c.That("%s == %d", known.Name, code)
		}
		c.That("CU_DEVICE_ATTRIBUTE_WARP_SIZE == %d", attributeWarpSize)
		c.That("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR == %d", attributeMajor)
		c.That("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR == %d", attributeMinor)
		c.That("CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN == %d", attributeMaxShared)
		c.That("CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT == %d", attributeMultiprocessors)
		c.That("CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH == %d", attributeCooperative)
		c.That("CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH == %d", attributeClusters)
		c.That("sizeof(CUuuid) == 16 && CU_LAUNCH_PARAM_END_AS_INT == 0")
		c.Equal(map[string]string{
			"GPU_STREAM_NON_BLOCKING": "CU_STREAM_NON_BLOCKING", "GPU_EVENT_NO_TIMING": "CU_EVENT_DISABLE_TIMING",
			"GPU_EVENT_TIMING":  "CU_EVENT_DEFAULT",
			"GPU_HOST_PORTABLE": "CU_MEMHOSTALLOC_PORTABLE", "GPU_HOST_MAPPED": "CU_MEMHOSTALLOC_DEVICEMAP",
			"GPU_CAPTURE_THREAD_LOCAL":     "CU_STREAM_CAPTURE_MODE_THREAD_LOCAL",
			"GPU_CAPTURE_ACTIVE":           "CU_STREAM_CAPTURE_STATUS_ACTIVE",
			"GPU_CAPTURE_SET_DEPENDENCIES": "CU_STREAM_SET_CAPTURE_DEPENDENCIES",
			"GPU_JIT_ERROR_LOG":            "CU_JIT_ERROR_LOG_BUFFER",
			"GPU_JIT_ERROR_LOG_SIZE":       "CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES",
			"GPU_ERROR_INVALID_VALUE":      "CUDA_ERROR_INVALID_VALUE", "GPU_ERROR_NOT_READY": "CUDA_ERROR_NOT_READY",
			"GPU_ERROR_CAPTURE_INVALIDATED": "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED",
		})
		c.Pointers(map[string]string{
			"GPU_PARAM_BUFFER": "CU_LAUNCH_PARAM_BUFFER_POINTER",
			"GPU_PARAM_SIZE":   "CU_LAUNCH_PARAM_BUFFER_SIZE",
		})
		c.Struct("gpu_node_params", "CUDA_KERNEL_NODE_PARAMS_v2", map[string]string{
			"function": "func", "grid": "gridDimX", "block": "blockDimX", "shared": "sharedMemBytes",
			"params": "kernelParams", "extra": "extra", "kernel": "kern", "context": "ctx",
		})
		c.Equal(map[string]string{
			"GPU_CUDA_EARLY_START":       "CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION",
			"GPU_CUDA_COOPERATIVE":       "CU_LAUNCH_ATTRIBUTE_COOPERATIVE",
			"GPU_CUDA_CLUSTER":           "CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION",
			"GPU_CUDA_LARGE_CLUSTERS":    "CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED",
			"GPU_CUDA_SHARED_LIMIT":      "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
			"GPU_POINTER_MANAGED":        "CU_POINTER_ATTRIBUTE_IS_MANAGED",
			"GPU_POINTER_DEVICE":         "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL",
			"GPU_ERROR_OUT_OF_MEMORY":    "CUDA_ERROR_OUT_OF_MEMORY",
			"GPU_FUNCTION_MAX_THREADS":   "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
			"GPU_FUNCTION_STATIC_SHARED": "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES",
			"GPU_NODE_ALLOC":             "CU_GRAPH_NODE_TYPE_MEM_ALLOC",
			"GPU_NODE_FREE":              "CU_GRAPH_NODE_TYPE_MEM_FREE",
		})
		c.Struct("gpu_launch_attribute", "CUlaunchAttribute", map[string]string{
			"id": "id", "value.extent": "value.clusterDim",
			"value.flag": "value.programmaticStreamSerializationAllowed",
		})
		c.Struct("gpu_launch_config", "CUlaunchConfig", map[string]string{
			"grid": "gridDimX", "block": "blockDimX", "shared": "sharedMemBytes", "stream": "hStream",
			"attributes": "attrs", "attribute_count": "numAttrs",
		})
		require.Empty(t, c.Compile(t))

		// The check has to notice an older ABI of the same name, and a wrong constant.
		stale := gputest.Check{Headers: c.Headers, Flags: c.Flags}
		wrong := stale
		stale.Prototypes(gpu.Library{Symbols: map[string]string{"alloc": "cuMemAlloc"}})
		assert.Contains(t, stale.Compile(t), "static assertion failed")
		wrong.Pointers(map[string]string{"GPU_PARAM_SIZE": "CU_LAUNCH_PARAM_END"})
		assert.Contains(t, wrong.Compile(t), "constant differs")
	})
}

func TestVendorStub(t *testing.T) {
	eachToolkit(t, func(t *testing.T, dir string) {
		path := t.TempDir()
		require.NoError(t, os.Symlink(dir+"/lib/stubs/libcuda.so", filepath.Join(path, "libcuda.so.1")))
		// A missing symbol would be reported instead.
		survey := New(Config{LibraryPath: []string{path}}).(driver.Surveyor).Survey()
		assert.Contains(t, survey.Libraries[0].Tried[0].Outcome, "CUDA_ERROR_STUB_LIBRARY")
		if survey.Libraries[0].Path == "" {
			_, err := New(Config{LibraryPath: []string{path}}).Devices()
			assert.ErrorContains(t, err, "cuda: stub-driver")
		}
	})
}

func TestVendorCompilesEveryKernel(t *testing.T) {
	eachToolkit(t, func(t *testing.T, dir string) {
		compiler, err := gpu.FindCompiler(compilerLibrary(13000), []string{dir + "/lib"})
		require.NoError(t, err)
		for path, source := range gputest.Sources(t) {
			for _, architecture := range []string{"sm_80", "sm_90"} {
				target, err := target(architecture, compiler.Targets)
				require.NoError(t, err)
				code, err := compiler.Compile(source, target)
				require.NoError(t, err, "%s for %s", path, architecture)
				_, err = gpu.ReadObject(code.Data)
				require.NoError(t, err)
				_, err = gpu.ReadObject(code.Data[:len(code.Data)/2])
				require.Error(t, err)
			}
		}
	})
}

// The three architectures have no tensor cores that the kernels use, those, and early start too.
func TestVendorCompilesGeneratedKernels(t *testing.T) {
	gputest.Dir(t, ".")
	source := gputest.Generated(t)
	for version, architecture := range map[string]string{"12.0": "sm_80", "12.9": "sm_60", "13.0": "sm_90"} {
		compiler, err := gpu.FindCompiler(compilerLibrary(13000), []string{gputest.Dir(t, "cuda-"+version+"/lib")})
		require.NoError(t, err)
		code, err := compiler.Compile(source, targetFor(kernel.Cubin, capability(architecture)))
		require.NoError(t, err, "NVRTC %s for %s", version, architecture)
		_, err = gpu.ReadObject(code.Data)
		require.NoError(t, err)
	}
}

func TestVendorCodeHasItsParametersCounted(t *testing.T) {
	source := `#include "reprise.h"
		extern "C" __global__ void three(char, reprise::View, float*) {}
		extern "C" __global__ void three_more(int) {}
		struct Large { char bytes[5000]; };
		extern "C" __global__ void large(Large, int) {}`
	eachToolkit(t, func(t *testing.T, dir string) {
		compiler, err := gpu.FindCompiler(compilerLibrary(13000), []string{dir + "/lib"})
		require.NoError(t, err)
		ptx := lo.Must(compiler.Compile([]byte(source), targetFor(kernel.PTX, 90))).Data
		cubin := lo.Must(compiler.Compile([]byte(source), targetFor(kernel.Cubin, 90))).Data
		fatbin := slices.Concat([]byte("\x50\xed\x55\xba"), make([]byte, 76), cubin)

		// The driver goes by the bytes, whatever their label.
		for kind, data := range map[string][]byte{"PTX": ptx, "a cubin": cubin, "a fatbin": fatbin} {
			for _, label := range []kernel.Format{kernel.PTX, kernel.Cubin} {
				for name, want := range map[string]int{"three": 3, "three_more": 1, "large": 2, "absent": 0} {
					count, known := countParams(kernel.Code{Format: label, Data: data}, name)
					assert.Equal(t, want, count, "%s in %s labelled %s", name, kind, label)
					assert.Equal(t, want > 0, known, "%s in %s labelled %s", name, kind, label)
				}
			}
		}
	})
}

func TestVendorPTXIsMadeByAnNVRTCThatKnowsTheGPU(t *testing.T) {
	cfg := Config{LibraryPath: []string{gputest.Dir(t, "cuda-13.0/lib"), gputest.Dir(t, "cuda-12.9/lib")}}
	for capability, driverVersion := range map[int]int{70: 12090, 90: 13000} {
		ptx, err := CompilePTX(cfg, []byte("__global__ void f() {}"), capability)
		require.NoError(t, err)
		assert.Equal(t, newestPTX[driverVersion], ptxVersion(ptx))
	}
}

func TestTargetForANewerGPU(t *testing.T) {
	chosen, err := target("sm_130", []string{"sm_75", "sm_121", "sm_90"})
	require.NoError(t, err)
	assert.Equal(t, targetFor(kernel.PTX, 121), chosen)
	_, err = target("sm_70", []string{"sm_75"})
	assert.ErrorIs(t, err, driver.ErrUnsupported)
}
