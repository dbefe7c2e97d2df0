//go:build cuda && cgo

package cuda

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/platform/driver"
)

func packageDir(t *testing.T, name, dir string) string {
	return gputest.Dir(t, name+"/targets/x86_64-linux/"+dir)
}

func TestVendorCallbackIDs(t *testing.T) {
	c := gputest.Check{
		Headers: []string{"cupti_driver_cbid.h", "cupti_abi.h"},
		Flags:   []string{"-I" + packageDir(t, "cupti-13.1", "include")},
	}
	wrong := c
	c.Each("GPU_WAITING_CALLS", "name, id, rule", "CUPTI_DRIVER_TRACE_CBID_##name == id")
	assert.Empty(t, c.Compile(t))
	wrong.Each("GPU_WAITING_CALLS", "name, id, rule", "CUPTI_DRIVER_TRACE_CBID_##name != 800")
	assert.Contains(t, wrong.Compile(t), "static assertion failed")
}

func TestVendorCUPTIHeaders(t *testing.T) {
	c := gputest.Check{
		Headers: []string{"cupti.h", "cupti_abi.h"},
		Flags:   []string{"-I" + packageDir(t, "cupti-12.9", "include"), "-I" + packageDir(t, "cuda-12.9", "include")},
	}
	c.Prototypes(watcherLibrary(0))
	c.That("same_abi(gpu_cupti_callback{}, CUpti_CallbackFunc{})")
	c.Equal(map[string]string{
		"GPU_CUPTI_DRIVER_DOMAIN": "CUPTI_CB_DOMAIN_DRIVER_API", "GPU_CUPTI_ENTER": "CUPTI_API_ENTER",
		"GPU_CUPTI_INVALID_PARAMETER": "CUPTI_ERROR_INVALID_PARAMETER",
		"GPU_CUPTI_TAKEN":             "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED",
		"GPU_CUPTI_FIRST_NEW_ID":      "CUPTI_DRIVER_TRACE_CBID_SIZE",
		"GPU_POINTER_MEMORY_TYPE":     "CU_POINTER_ATTRIBUTE_MEMORY_TYPE",
		"GPU_MEMORY_HOST":             "CU_MEMORYTYPE_HOST", "GPU_MEMORY_DEVICE": "CU_MEMORYTYPE_DEVICE",
		"GPU_MEMORY_ARRAY": "CU_MEMORYTYPE_ARRAY", "GPU_MEMORY_UNIFIED": "CU_MEMORYTYPE_UNIFIED",
	})
	c.Prefix("gpu_callback_data", "CUpti_CallbackData", map[string]string{
		"site": "callbackSite", "params": "functionParams",
	})
	for _, call := range []string{"cuMemcpy", "cuMemcpy_ptds", "cuMemcpyAsync", "cuMemcpyAsync_ptsz"} {
		c.Prefix("gpu_copy_1d", call+"_params", map[string]string{"dst": "dst", "src": "src", "size": "ByteCount"})
	}
	for _, call := range []string{"cuMemcpyDtoHAsync_v2", "cuMemcpyDtoHAsync_v2_ptsz"} {
		c.Prefix("gpu_copy_1d", call+"_params", map[string]string{"dst": "dstHost", "size": "ByteCount"})
	}
	ends := map[string]string{
		"src.end.type": "srcMemoryType", "src.end.host": "srcHost", "src.end.device": "srcDevice",
		"dst.end.type": "dstMemoryType", "dst.end.host": "dstHost", "dst.end.device": "dstDevice",
	}
	c.Struct("gpu_copy_2d", "CUDA_MEMCPY2D", ends)
	c.Struct("gpu_copy_3d", "CUDA_MEMCPY3D", ends)
	assert.Empty(t, c.Compile(t))
}

func TestVendorNVTXHeaders(t *testing.T) {
	c := gputest.Check{
		Headers: []string{"nvtx3/nvToolsExt.h", "nvtx_abi.h"},
		Flags:   []string{"-I" + packageDir(t, "nvtx", "include")},
	}
	c.That("same_abi(gpu_nvtx_attach_fn{}, NvtxInitializeInjectionNvtxFunc_t{})")
	c.That("same_abi(gpu_range_start_fn{}, nvtxRangeStartA) && same_abi(gpu_range_end_fn{}, nvtxRangeEnd)")
	c.Equal(map[string]string{
		"GPU_NVTX_VERSION": "NVTX_VERSION", "GPU_NVTX_CALLBACKS": "NVTX_ETID_CALLBACKS",
		"GPU_NVTX_VERSION_INFO": "NVTX_ETID_VERSIONINFO",
		"GPU_NVTX_CORE":         "NVTX_CB_MODULE_CORE", "GPU_NVTX_MODULES": "NVTX_CB_MODULE_SIZE",
		"GPU_NVTX_RANGE_START": "NVTX_CBID_CORE_RangeStartA", "GPU_NVTX_RANGE_END": "NVTX_CBID_CORE_RangeEnd",
	})
	for _, module := range []string{"CORE", "CUDA", "OPENCL", "CUDART", "CORE2", "SYNC"} {
		c.That("(int)NVTX_CBID_%s_SIZE <= GPU_NVTX_SLOTS", module)
	}
	c.Struct("gpu_nvtx_callbacks", "NvtxExportTableCallbacks", map[string]string{
		"module_table": "GetModuleFunctionTable",
	})
	c.Struct("gpu_nvtx_version_info", "NvtxExportTableVersionInfo", map[string]string{
		"version": "version", "set_tool_version": "SetInjectionNvtxVersion",
	})
	assert.Empty(t, c.Compile(t))
}

func surveyed(dir, name string) driver.Library {
	survey := New(Config{LibraryPath: []string{dir}}).(driver.Surveyor).Survey()
	return lo.KeyBy(survey.Libraries, func(l driver.Library) string { return l.Name })[name]
}

func TestVendorCUPTIHasEverySymbol(t *testing.T) {
	for name, file := range map[string]string{"cupti-12.9": "/libcupti.so.12", "cupti-13.1": "/libcupti.so.13"} {
		dir := packageDir(t, name, "lib")
		found := surveyed(dir, "CUPTI")
		assert.Equal(t, dir+file, found.Path, found.Tried)
		assert.Regexp(t, lo.Ternary(name == "cupti-12.9", `^API 2[78]$`, `^13\.1\.\d+$`), found.Version)
	}
}

// CUPTI is an NVTX tool too, and before version 13 it attaches without a driver.
func TestVendorCUPTITakesRanges(t *testing.T) {
	dir := packageDir(t, "cupti-12.9", "lib")
	t.Setenv("NVTX_INJECTION64_PATH", dir+"/libcupti.so.12")
	found := surveyed(dir, "NVTX")
	assert.Equal(t, dir+"/libcupti.so.12", found.Path, found.Tried)
}
