//go:build cuda && cgo

package cuda

import (
	"io/fs"
	"regexp"
	"strings"

	"github.com/reprise/reprise/backends/internal/gpu"
)

// managementLibrary is NVML, which comes with the driver.
func managementLibrary() *gpu.Library {
	return &gpu.Library{
		Name:  "NVML",
		Files: []string{"libnvidia-ml.so.1"},
		Dirs:  driverDirs(),
		Symbols: map[string]string{
			"nvml_init":           "nvmlInit_v2",
			"nvml_driver_version": "nvmlSystemGetDriverVersion",
			"nvml_by_uuid":        "nvmlDeviceGetHandleByUUID",
			"nvml_by_pci":         "nvmlDeviceGetHandleByPciBusId_v2",
		},
		Optional: map[string]string{
			"nvml_version":       "nvmlSystemGetNVMLVersion",
			"nvml_parent":        "nvmlDeviceGetDeviceHandleFromMigDeviceHandle",
			"nvml_memory":        "nvmlDeviceGetMemoryInfo",
			"nvml_ecc_errors":    "nvmlDeviceGetTotalEccErrors",
			"nvml_remapped_rows": "nvmlDeviceGetRemappedRows",
			"nvml_clock_events":  "nvmlDeviceGetCurrentClocksEventReasons",
			"nvml_throttling":    "nvmlDeviceGetCurrentClocksThrottleReasons",
		},
		Codes: map[int]gpu.Code{
			3:  {Name: "NVML_ERROR_NOT_SUPPORTED", Advice: "not supported"},
			4:  {Name: "NVML_ERROR_NO_PERMISSION", Advice: "no permission"},
			6:  {Name: "NVML_ERROR_NOT_FOUND", Advice: "NVML does not list this GPU"},
			8:  {Name: "NVML_ERROR_INSUFFICIENT_POWER", Advice: "a GPU's power cables are not attached"},
			9:  {Name: "NVML_ERROR_DRIVER_NOT_LOADED", Advice: "the kernel's driver is not loaded"},
			13: {Name: "NVML_ERROR_FUNCTION_NOT_FOUND", Advice: "this NVML is too old"},
			14: {Name: "NVML_ERROR_CORRUPTED_INFOROM", Advice: "the GPU's infoROM is corrupted"},
			15: {Name: "NVML_ERROR_GPU_IS_LOST", Advice: "a GPU has fallen off the bus"},
			16: {Name: "NVML_ERROR_RESET_REQUIRED", Advice: "the GPU needs a reset"},
			17: {Name: "NVML_ERROR_OPERATING_SYSTEM", Advice: "the system blocks access to the GPU"},
			18: {Name: "NVML_ERROR_LIB_RM_VERSION_MISMATCH", Advice: "it does not match the kernel's driver"},
		},
	}
}

// moduleVersion finds the version in the first line of /proc/driver/nvidia/version, whose other words vary.
var moduleVersion = regexp.MustCompile(`^NVRM version:.*?\s(\d+(?:\.\d+)+)\s`)

// kernelDriver tries two files, since a container may be given only one.
func kernelDriver(root fs.FS) string {
	version, err := fs.ReadFile(root, "sys/module/nvidia/version")
	if err == nil {
		return strings.TrimSpace(string(version))
	}
	description, _ := fs.ReadFile(root, "proc/driver/nvidia/version") // a missing file matches nothing
	match := moduleVersion.FindSubmatch(description)
	if match == nil {
		return ""
	}
	return string(match[1])
}
