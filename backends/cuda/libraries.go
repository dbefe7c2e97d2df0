//go:build cuda && cgo

package cuda

import (
	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
)

func toolkitDirs() []string {
	var dirs []string
	for _, home := range []string{"$CUDA_HOME", "$CUDA_PATH", "/usr/local/cuda"} {
		dirs = append(dirs, home+"/lib64", home+"/extras/CUPTI/lib64")
	}
	return append(dirs, gpu.PackageDirs("nvidia/*/lib")...)
}

// driverDirs lists where WSL, containers and NixOS keep the libraries that come with the driver.
func driverDirs() []string {
	return []string{"/usr/lib/wsl/lib", "/usr/local/nvidia/lib64", "/run/opengl-driver/lib"}
}

// runtimeLibrary names each entry point with the suffix of the ABI that api.h
// declares: cuda.h renames many, and the plain name is then an older ABI.
func runtimeLibrary() gpu.Library {
	return gpu.Library{
		Name: "driver",
		// Never libcuda.so, which is the toolkit's stub more often than not.
		Files: []string{"libcuda.so.1"},
		Dirs:  driverDirs(),

		Unloadable: true,
		Symbols: map[string]string{
			"init":               "cuInit",
			"version":            "cuDriverGetVersion",
			"error_name":         "cuGetErrorName",
			"error_string":       "cuGetErrorString",
			"device_count":       "cuDeviceGetCount",
			"device_get":         "cuDeviceGet",
			"device_name":        "cuDeviceGetName",
			"device_uuid":        "cuDeviceGetUuid_v2",
			"device_pci":         "cuDeviceGetPCIBusId",
			"device_memory":      "cuDeviceTotalMem_v2",
			"device_attribute":   "cuDeviceGetAttribute",
			"context_retain":     "cuDevicePrimaryCtxRetain",
			"context_release":    "cuDevicePrimaryCtxRelease_v2",
			"context_get":        "cuCtxGetCurrent",
			"context_set":        "cuCtxSetCurrent",
			"context_state":      "cuDevicePrimaryCtxGetState",
			"memory_info":        "cuMemGetInfo_v2",
			"pointer_attributes": "cuPointerGetAttributes",
			"address_range":      "cuMemGetAddressRange_v2",
			"function_set":       "cuFuncSetAttribute",
			"alloc":              "cuMemAlloc_v2",
			"free":               "cuMemFree_v2",
			"host_alloc":         "cuMemHostAlloc",
			"host_free":          "cuMemFreeHost",
			"copy":               "cuMemcpyAsync",
			"fill":               "cuMemsetD8Async",
			"stream_create":      "cuStreamCreate",
			"stream_destroy":     "cuStreamDestroy_v2",
			"stream_wait":        "cuStreamWaitEvent",
			"event_create":       "cuEventCreate",
			"event_destroy":      "cuEventDestroy_v2",
			"event_record":       "cuEventRecord",
			"event_query":        "cuEventQuery",
			"module_load":        "cuModuleLoadDataEx",
			"module_unload":      "cuModuleUnload",
			"module_function":    "cuModuleGetFunction",
			"launch":             "cuLaunchKernel",
			"capture_begin":      "cuStreamBeginCapture_v2",
			"capture_end":        "cuStreamEndCapture",
			"capture_info":       "cuStreamGetCaptureInfo_v2",
			"capture_depend":     "cuStreamUpdateCaptureDependencies",
			"graph_destroy":      "cuGraphDestroy",
			"graph_instantiate":  "cuGraphInstantiateWithFlags",
			"exec_destroy":       "cuGraphExecDestroy",
			"exec_patch":         "cuGraphExecKernelNodeSetParams_v2",
			"exec_launch":        "cuGraphLaunch",
		},
		Optional: map[string]string{
			"module_symbol":      "cuModuleGetGlobal_v2",
			"function_occupancy": "cuOccupancyMaxActiveBlocksPerMultiprocessor",
			"event_elapsed":      "cuEventElapsedTime",
			"function_get":       "cuFuncGetAttribute",
			"graph_nodes":        "cuGraphGetNodes",
			"node_type":          "cuGraphNodeGetType",
			"launch_with":        "cuLaunchKernelEx",
			"function_param":     "cuFuncGetParamInfo", // from 12.4
		},
	}
}

// watcherLibrary leaves out a CUPTI that is too new for the driver.
func watcherLibrary(driverVersion int) gpu.Library {
	return gpu.Library{
		Name:  "CUPTI",
		Files: filesFor(driverVersion, "libcupti"),
		Dirs:  toolkitDirs(),
		Symbols: map[string]string{
			"cupti_subscribe":   "cuptiSubscribe",
			"cupti_unsubscribe": "cuptiUnsubscribe",
			"cupti_enable":      "cuptiEnableCallback",
			"cupti_error_name":  "cuptiGetResultString",
		},
		Optional: map[string]string{"cupti_version": "cuptiGetVersion"},
	}
}

// tracerLibrary is the profiler's own, which Nsight names when it starts a program.
func tracerLibrary() gpu.Library {
	return gpu.Library{
		Name:     "NVTX",
		Variable: "NVTX_INJECTION64_PATH",
		Symbols:  map[string]string{"nvtx_attach": "InitializeInjectionNvtx2"},
	}
}

// filesFor returns the files of a toolkit's library that work with the driver, the newest first.
func filesFor(driverVersion int, name string) []string {
	if driverVersion < 13000 {
		return []string{name + ".so.12"}
	}
	return []string{name + ".so.13", name + ".so.12"}
}

// compilerLibrary leaves out a compiler whose code the driver could not load.
func compilerLibrary(driverVersion int) gpu.Library {
	return gpu.Library{
		Name:       "NVRTC",
		Files:      filesFor(driverVersion, "libnvrtc"),
		Dirs:       toolkitDirs(),
		Companions: "libnvrtc-builtins.so.*",
		Symbols: map[string]string{
			"rtc_version":      "nvrtcVersion",
			"rtc_target_count": "nvrtcGetNumSupportedArchs",
			"rtc_targets":      "nvrtcGetSupportedArchs",
			"rtc_create":       "nvrtcCreateProgram",
			"rtc_destroy":      "nvrtcDestroyProgram",
			"rtc_compile":      "nvrtcCompileProgram",
			"rtc_log_size":     "nvrtcGetProgramLogSize",
			"rtc_log":          "nvrtcGetProgramLog",
			"rtc_binary_size":  "nvrtcGetCUBINSize",
			"rtc_binary":       "nvrtcGetCUBIN",
			"rtc_ptx_size":     "nvrtcGetPTXSize",
			"rtc_ptx":          "nvrtcGetPTX",
		},
		Optional: map[string]string{
			"rtc_add_name":     "nvrtcAddNameExpression",
			"rtc_lowered_name": "nvrtcGetLoweredName",
		},
		Dialect: dialect(),
	}
}

// blasLibrary leaves out a cuBLASLt that is too new for the driver.
func blasLibrary(driverVersion int) gpu.Library {
	return gpu.Library{
		Name:  "cuBLASLt",
		Files: filesFor(driverVersion, "libcublasLt"),
		Dirs:  toolkitDirs(),
		Symbols: map[string]string{
			"lt_create":             "cublasLtCreate",
			"lt_destroy":            "cublasLtDestroy",
			"lt_operation_create":   "cublasLtMatmulDescCreate",
			"lt_operation_set":      "cublasLtMatmulDescSetAttribute",
			"lt_operation_destroy":  "cublasLtMatmulDescDestroy",
			"lt_layout_create":      "cublasLtMatrixLayoutCreate",
			"lt_layout_destroy":     "cublasLtMatrixLayoutDestroy",
			"lt_preference_create":  "cublasLtMatmulPreferenceCreate",
			"lt_preference_set":     "cublasLtMatmulPreferenceSetAttribute",
			"lt_preference_destroy": "cublasLtMatmulPreferenceDestroy",
			"lt_choose":             "cublasLtMatmulAlgoGetHeuristic",
			"lt_multiply":           "cublasLtMatmul",
		},
		Optional: map[string]string{
			"lt_layout_set": "cublasLtMatrixLayoutSetAttribute", // only batches need it
			"lt_property":   "cublasLtGetProperty",
		},
		Codes: map[int]gpu.Code{
			1:  {Name: "CUBLAS_STATUS_NOT_INITIALIZED"},
			3:  {Name: "CUBLAS_STATUS_ALLOC_FAILED", Kind: driver.ErrOutOfMemory},
			7:  {Name: "CUBLAS_STATUS_INVALID_VALUE"},
			8:  {Name: "CUBLAS_STATUS_ARCH_MISMATCH", Kind: driver.ErrUnsupported},
			13: {Name: "CUBLAS_STATUS_EXECUTION_FAILED"},
			14: {Name: "CUBLAS_STATUS_INTERNAL_ERROR"},
			15: {Name: "CUBLAS_STATUS_NOT_SUPPORTED", Kind: driver.ErrUnsupported},
		},
	}
}
