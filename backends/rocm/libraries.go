//go:build rocm && cgo

package rocm

import (
	"slices"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
)

// dirs has two kinds of wheel: AMD puts HIP in the first, and hipBLAS and RCCL in one for each family of GPUs.
func dirs() []string {
	return slices.Concat(
		[]string{"$ROCM_PATH/lib", "$HIP_PATH/lib", "/opt/rocm/lib", "/opt/rocm-*/lib"},
		gpu.PackageDirs("_rocm_sdk_core/lib"),
		gpu.PackageDirs("_rocm_sdk_libraries*/lib"),
	)
}

// runtimeLibrary uses none of HIP's context calls, which are deprecated.
func runtimeLibrary() gpu.Library {
	return gpu.Library{
		Name: "HIP",
		// The last is opened only to say that it is too old.
		Files: []string{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"},
		Dirs:  dirs(),
		Symbols: map[string]string{
			"init":              "hipInit",
			"version":           "hipRuntimeGetVersion",
			"error_name":        "hipDrvGetErrorName",
			"error_string":      "hipDrvGetErrorString",
			"device_count":      "hipGetDeviceCount",
			"device_get":        "hipDeviceGet",
			"device_name":       "hipDeviceGetName",
			"device_uuid":       "hipDeviceGetUuid",
			"device_pci":        "hipDeviceGetPCIBusId",
			"device_memory":     "hipDeviceTotalMem",
			"device_properties": "hipGetDevicePropertiesR0600",
			"device_current":    "hipGetDevice",
			"device_select":     "hipSetDevice",
			"memory_info":       "hipMemGetInfo",
			"address_range":     "hipMemGetAddressRange",
			"alloc":             "hipMalloc",
			"free":              "hipFree",
			"host_alloc":        "hipHostMalloc",
			"host_free":         "hipHostFree",
			"copy_of_kind":      "hipMemcpyAsync",
			"fill":              "hipMemsetD8Async",
			"stream_create":     "hipStreamCreateWithFlags",
			"stream_destroy":    "hipStreamDestroy",
			"stream_wait":       "hipStreamWaitEvent",
			"event_create":      "hipEventCreateWithFlags",
			"event_destroy":     "hipEventDestroy",
			"event_record":      "hipEventRecord",
			"event_query":       "hipEventQuery",
			"module_load":       "hipModuleLoadDataEx",
			"module_unload":     "hipModuleUnload",
			"module_function":   "hipModuleGetFunction",
			"launch":            "hipModuleLaunchKernel",
			"capture_begin":     "hipStreamBeginCapture",
			"capture_end":       "hipStreamEndCapture",
			"capture_info":      "hipStreamGetCaptureInfo_v2",
			"capture_depend":    "hipStreamUpdateCaptureDependencies",
			"graph_destroy":     "hipGraphDestroy",
			"graph_instantiate": "hipGraphInstantiateWithFlags",
			"exec_destroy":      "hipGraphExecDestroy",
			"exec_patch_hip":    "hipGraphExecKernelNodeSetParams",
			"exec_launch":       "hipGraphLaunch",
		},
		Optional: map[string]string{
			"module_symbol":      "hipModuleGetGlobal",
			"function_occupancy": "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor",
			"launch_cooperative": "hipModuleLaunchCooperativeKernel",
			"pointer_attributes": "hipDrvPointerGetAttributes",
			"function_get":       "hipFuncGetAttribute",
			"event_elapsed":      "hipEventElapsedTime",
			"stream_sync":        "hipStreamSynchronize",
			"graph_nodes":        "hipGraphGetNodes",
			"node_type":          "hipGraphNodeGetType",
			"graph_edges":        "hipGraphGetEdges",
			"graph_add_edges":    "hipGraphAddDependencies",
			"graph_remove_edges": "hipGraphRemoveDependencies",
		},
	}
}

// codeObjectManager is the library with which HIP reads and builds code.
func codeObjectManager() *gpu.Library {
	return &gpu.Library{
		Name:    "the code object manager (comgr)",
		Files:   []string{"libamd_comgr.so.3", "libamd_comgr.so.2"},
		Symbols: map[string]string{"rtc_isa_count": "amd_comgr_get_isa_count"},
	}
}

// tracerLibrary prefers the ROCTx that rocprofv3 reads to that of the profilers before it.
func tracerLibrary() gpu.Library {
	return gpu.Library{
		Name:    "ROCTx",
		Files:   []string{"librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk-roctx.so.0", "libroctx64.so.4"},
		Dirs:    dirs(),
		Symbols: map[string]string{"range_start": "roctxRangeStartA", "range_end": "roctxRangeStop"},
	}
}

// compilerLibrary is hipRTC, which from 7.0 is no longer in the runtime library. The
// architectures that it knows come from the code object manager beside it.
func compilerLibrary(version int) gpu.Library {
	files := []string{"libhiprtc.so.7", "libhiprtc.so.6"}
	if version < 7*major {
		files = files[1:]
	}
	return gpu.Library{
		Name:       "hipRTC",
		Files:      files,
		Dirs:       dirs(),
		Companions: "libamd_comgr.so.?",
		Symbols: map[string]string{
			"rtc_version":     "hiprtcVersion",
			"rtc_isa_count":   "amd_comgr_get_isa_count",
			"rtc_isa_name":    "amd_comgr_get_isa_name",
			"rtc_create":      "hiprtcCreateProgram",
			"rtc_destroy":     "hiprtcDestroyProgram",
			"rtc_compile":     "hiprtcCompileProgram",
			"rtc_log_size":    "hiprtcGetProgramLogSize",
			"rtc_log":         "hiprtcGetProgramLog",
			"rtc_binary_size": "hiprtcGetCodeSize",
			"rtc_binary":      "hiprtcGetCode",
		},
		Optional: map[string]string{
			"rtc_add_name":     "hiprtcAddNameExpression",
			"rtc_lowered_name": "hiprtcGetLoweredName",
		},
		Dialect: dialect(),
	}
}

// blasLibrary is the hipBLAS that was built for the runtime. Its handle is one of rocBLAS, which
// it loads, and which takes a workspace in every version.
func blasLibrary(version int) gpu.Library {
	l := gpu.Library{
		Name:  "hipBLAS",
		Files: []string{"libhipblas.so.3"},
		Dirs:  dirs(),
		Symbols: map[string]string{
			"blas_create":    "hipblasCreate",
			"blas_destroy":   "hipblasDestroy",
			"blas_atomics":   "hipblasSetAtomicsMode",
			"blas_stream":    "hipblasSetStream",
			"blas_workspace": "rocblas_set_workspace",
			"blas_multiply":  "hipblasGemmEx",
		},
		Optional: map[string]string{"blas_multiply_batches": "hipblasGemmStridedBatchedEx"}, // only batches need it
		Codes: map[int]gpu.Code{
			1: {Name: "HIPBLAS_STATUS_NOT_INITIALIZED"},
			2: {Name: "HIPBLAS_STATUS_ALLOC_FAILED", Kind: driver.ErrOutOfMemory},
			3: {Name: "HIPBLAS_STATUS_INVALID_VALUE"},
			5: {Name: "HIPBLAS_STATUS_EXECUTION_FAILED"},
			6: {Name: "HIPBLAS_STATUS_INTERNAL_ERROR"},
			7: {Name: "HIPBLAS_STATUS_NOT_SUPPORTED", Kind: driver.ErrUnsupported},
			8: {Name: "HIPBLAS_STATUS_ARCH_MISMATCH", Kind: driver.ErrUnsupported},
		},
	}
	if version < 7*major {
		l.Files = []string{"libhipblas.so.2"}
		// Before 7.0, the functions with the plain names number the types differently.
		l.Symbols["blas_multiply"] = "hipblasGemmEx_v2"
		l.Optional["blas_multiply_batches"] = "hipblasGemmStridedBatchedEx_v2"
	}
	return l
}
