//go:build cuda && cgo

package cuda

import (
	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
)

// codes holds values of CUresult.
func codes() map[int]gpu.Code {
	all := map[int]gpu.Code{
		2: {
			Name: "CUDA_ERROR_OUT_OF_MEMORY",
			Kind: driver.ErrOutOfMemory,
			Advice: "the driver could not reserve its address space; " +
				"under AddressSanitizer set ASAN_OPTIONS=protect_shadow_gap=0, and otherwise check ulimit -v",
		},
		3: {
			Name: "CUDA_ERROR_NOT_INITIALIZED",
			Advice: "the driver failed to initialise; " +
				"check that nvidia-smi works, and that this process was not forked from one that had used CUDA",
		},
		34:  {Name: "CUDA_ERROR_STUB_LIBRARY", State: driver.StubDriver},
		35:  {Name: "cudaErrorInsufficientDriver", State: driver.DriverTooOld},
		36:  {Name: "cudaErrorCallRequiresNewerDriver", State: driver.DriverTooOld},
		100: {Name: "CUDA_ERROR_NO_DEVICE", State: driver.NoDevice},
		101: {
			Name:   "CUDA_ERROR_INVALID_DEVICE",
			Advice: "CUDA_VISIBLE_DEVICES names a GPU twice, or a GPU has dropped off the bus; check it and nvidia-smi",
		},
		209: {Name: "CUDA_ERROR_NO_BINARY_FOR_GPU", Kind: driver.ErrUnsupported},
		304: {
			Name:   "CUDA_ERROR_OPERATING_SYSTEM",
			Advice: "the system refused the driver a call; check access to /dev/nvidia* and any sandbox's rules",
		},
		801: {Name: "CUDA_ERROR_NOT_SUPPORTED", Kind: driver.ErrUnsupported},
		802: {
			Name:   "CUDA_ERROR_SYSTEM_NOT_READY",
			Advice: "on a machine with NVSwitch, start nvidia-fabricmanager at the driver's version",
		},
		803: {
			Name: "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
			Advice: "the driver's library and its kernel module are different versions; " +
				"reboot after an upgrade, and in a container use the host's libcuda",
		},
		804: {
			Name: "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE",
			Advice: "a forward-compatibility libcuda is loaded, which this GPU does not support; " +
				"take the compat folder off the library path",
		},
		901: {Name: "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", Kind: driver.ErrCaptureInvalidated},
		999: {
			Name: "CUDA_ERROR_UNKNOWN",
			Advice: "the nvidia_uvm module is often missing or stuck, as after a suspend; " +
				"reload it or reboot, and set CUDA_VISIBLE_DEVICES before the process starts",
		},
	}
	all[codeUnsupportedPTX] = gpu.Code{Name: "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", Kind: driver.ErrUnsupported}
	for code, name := range map[int]string{
		214: "ECC_UNCORRECTABLE", 226: "CONTAINED", 700: "ILLEGAL_ADDRESS", 702: "LAUNCH_TIMEOUT", 710: "ASSERT",
		714: "HARDWARE_STACK_ERROR", 715: "ILLEGAL_INSTRUCTION", 716: "MISALIGNED_ADDRESS",
		717: "INVALID_ADDRESS_SPACE",
		718: "INVALID_PC", 719: "LAUNCH_FAILED", 721: "TENSOR_MEMORY_LEAK",
		810: "MPS_CLIENT_TERMINATED", 911: "EXTERNAL_DEVICE",
	} {
		all[code] = gpu.Code{Name: "CUDA_ERROR_" + name, Kind: driver.ErrDeviceLost}
	}
	return all
}

func advice(state driver.State) string {
	switch state {
	case driver.NoDriver:
		return "install the NVIDIA driver or, in a container, pass the GPU through"
	case driver.StubDriver:
		return "libcuda.so.1 is the toolkit's link-time stub; take its folder off the library path"
	case driver.DriverTooOld:
		return "upgrade the NVIDIA driver to 525 (CUDA 12.0) or later"
	case driver.NoDevice:
		return "check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES, if set, names one of them"
	default:
		return "check nvidia-smi and the kernel's log"
	}
}
