//go:build rocm && cgo

package rocm

import (
	"os"
	"slices"

	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
)

// codes holds values of hipError_t.
func codes() map[int]gpu.Code {
	return map[int]gpu.Code{
		2: {Name: "hipErrorOutOfMemory", Kind: driver.ErrOutOfMemory, Advice: "the runtime could not reserve memory; " +
			"under AddressSanitizer use ROCm's ASAN libraries with HSA_XNACK=1, and otherwise check ulimit -v and -l"},
		3: {Name: "hipErrorNotInitialized", Advice: "the runtime failed to initialise; " +
			"check that rocminfo works, and that this process was not forked from one that had used HIP"},
		35: {
			Name:   "hipErrorInsufficientDriver",
			State:  driver.DriverTooOld,
			Advice: "upgrade the amdgpu kernel driver to suit this ROCm",
		},
		100: {Name: "hipErrorNoDevice", State: driver.NoDevice},
		101: {Name: "hipErrorInvalidDevice", State: driver.NoDevice},
		209: {Name: "hipErrorNoBinaryForGpu", Kind: driver.ErrUnsupported},
		214: {Name: "hipErrorECCNotCorrectable", Kind: driver.ErrDeviceLost},
		700: {Name: "hipErrorIllegalAddress", Kind: driver.ErrDeviceLost},
		702: {Name: "hipErrorLaunchTimeOut", Kind: driver.ErrDeviceLost},
		710: {Name: "hipErrorAssert", Kind: driver.ErrDeviceLost},
		719: {Name: "hipErrorLaunchFailure", Kind: driver.ErrDeviceLost},
		801: {Name: "hipErrorNotSupported", Kind: driver.ErrUnsupported},
		901: {Name: "hipErrorStreamCaptureInvalidated", Kind: driver.ErrCaptureInvalidated},
		999: {
			Name:   "hipErrorUnknown",
			Advice: "run again with AMD_LOG_LEVEL=3, and look for amdgpu in the kernel's log",
		},
	}
}

func variables() []string {
	return []string{"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}
}

func isSet(variable string) bool {
	_, set := os.LookupEnv(variable)
	return set
}

func advice(state driver.State) string {
	hipFilter := os.Getenv("HIP_VISIBLE_DEVICES") + os.Getenv("CUDA_VISIBLE_DEVICES")
	switch {
	case state == driver.NoDriver:
		return "install ROCm 6 or 7, or name its lib folder in REPRISE_LIBRARY_PATH"
	case state == driver.DriverTooOld:
		return "upgrade to ROCm 6 or 7"
	case state != driver.NoDevice:
		return "check rocminfo and the kernel's log"
	case os.Getenv("ROCR_VISIBLE_DEVICES") != "" && hipFilter != "":
		return "ROCR_VISIBLE_DEVICES filters the GPUs and renumbers them from 0, and then HIP_VISIBLE_DEVICES or " +
			"CUDA_VISIBLE_DEVICES indexes what is left, so setting both can leave none; unset one"
	case slices.ContainsFunc(variables(), isSet):
		return "a visibility variable is set, and hides every GPU if it is empty or names none; " +
			"unset it, and check that rocminfo lists a GPU"
	default:
		return "check that rocminfo lists a GPU, " +
			"and that this user can open /dev/kfd and /dev/dri (the render and video groups)"
	}
}
