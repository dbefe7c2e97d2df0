//go:build cuda && cgo

package cuda

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/platform/driver"
)

func TestKernelDriverWithoutNVML(t *testing.T) {
	const proc = "proc/driver/nvidia/version"
	const compiler = "\nGCC version:  gcc version 12.2.0 (Debian)\n"
	for _, c := range []struct{ file, text, want string }{
		{"sys/module/nvidia/version", "580.178.04\n", "580.178.04"},
		{proc, "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.54.03  Tue Jun  6" + compiler, "535.54.03"},
		{proc, "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  550.78  Release" + compiler, "550.78"},
		{proc, "NVRM version: unknown" + compiler, ""},
		{"another", "1.0", ""},
	} {
		assert.Equal(t, c.want, kernelDriver(fstest.MapFS{c.file: {Data: []byte(c.text)}}), c.text)
	}
}

func TestVendorNVMLHeaders(t *testing.T) {
	for _, name := range []string{"nvml-12.9", "nvml-13.1"} {
		c := gputest.Check{
			Headers: []string{"nvml.h", "management.h"},
			Flags:   []string{"-I" + packageDir(t, name, "include"), "-DNVML_NO_UNVERSIONED_FUNC_DEFS"},
		}
		wrong := c
		library := *managementLibrary()
		c.Prototypes(library)
		for code, known := range library.Codes {
			c.That("%s == %d", known.Name, code)
		}
		c.Struct("gpu_nvml_memory", "nvmlMemory_t", map[string]string{"total": "total", "free": "free", "used": "used"})
		c.That("GPU_NVML_VERSION_SIZE >= NVML_SYSTEM_NVML_VERSION_BUFFER_SIZE")
		c.Equal(map[string]string{
			"GPU_NVML_VERSION_SIZE":       "NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE",
			"GPU_NVML_UNCORRECTED":        "NVML_MEMORY_ERROR_TYPE_UNCORRECTED",
			"GPU_NVML_VOLATILE":           "NVML_VOLATILE_ECC",
			"GPU_NVML_AGGREGATE":          "NVML_AGGREGATE_ECC",
			"GPU_NVML_FUNCTION_NOT_FOUND": "NVML_ERROR_FUNCTION_NOT_FOUND",
			"GPU_NVML_IDLE":               "nvmlClocksEventReasonGpuIdle",
			"GPU_NVML_APPLICATION_CLOCKS": "nvmlClocksEventReasonApplicationsClocksSetting",
			"GPU_NVML_POWER_CAP":          "nvmlClocksEventReasonSwPowerCap",
			"GPU_NVML_HARDWARE_SLOWDOWN":  "nvmlClocksThrottleReasonHwSlowdown",
			"GPU_NVML_SYNC_BOOST":         "nvmlClocksEventReasonSyncBoost",
			"GPU_NVML_SOFTWARE_THERMAL":   "nvmlClocksEventReasonSwThermalSlowdown",
			"GPU_NVML_HARDWARE_THERMAL":   "nvmlClocksThrottleReasonHwThermalSlowdown",
			"GPU_NVML_POWER_BRAKE":        "nvmlClocksThrottleReasonHwPowerBrakeSlowdown",
			"GPU_NVML_DISPLAY_CLOCKS":     "nvmlClocksEventReasonDisplayClockSetting",
		})
		assert.Empty(t, c.Compile(t), name)

		// The check has to notice a function that fills in a larger struct.
		wrong.Prototypes(gpu.Library{Symbols: map[string]string{"nvml_memory": "nvmlDeviceGetMemoryInfo_v2"}})
		assert.Contains(t, wrong.Compile(t), "static assertion failed", name)
	}
}

func TestSurveyOfARealGPU(t *testing.T) {
	d := New(Config{})
	infos, err := d.Devices()
	if err != nil {
		t.Skipf("this test needs an NVIDIA GPU: %v", err)
	}
	hadContext, err := d.HasContext(0)
	require.NoError(t, err)
	survey := d.(driver.Surveyor).Survey()
	hasContext, err := d.HasContext(0)
	require.NoError(t, err)
	assert.Equal(t, hadContext, hasContext, "a survey creates no context")

	nvml := survey.Libraries[len(survey.Libraries)-1]
	if nvml.Path == "" {
		t.Skipf("this test needs NVML: %v", nvml.Tried)
	}
	assert.Regexp(t, `^\d{3}\.\d+`, survey.KernelDriver)
	require.Len(t, survey.Health, len(infos))
	for i, health := range survey.Health {
		require.NotNil(t, health.FreeMemory, health.Unread)
		assert.LessOrEqual(t, *health.FreeMemory, infos[i].Memory+1<<30, "NVML may count what the driver reserves")
		for reading, reason := range health.Unread {
			assert.Contains(t, []string{"not supported", "no permission"}, reason, reading)
		}
	}
}
