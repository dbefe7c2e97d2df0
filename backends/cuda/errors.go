//go:build cuda && cgo

package cuda

import "github.com/reprise/reprise/platform/driver"

// classify gives the kind of a CUresult.
func classify(code int) error {
	switch code {
	case 2:
		return driver.ErrOutOfMemory
	case 209, 222, 801: // no binary for this GPU; PTX too new; not supported
		return driver.ErrUnsupported
	case 214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911:
		return driver.ErrDeviceLost
	default:
		return nil
	}
}

// diagnose explains a CUresult from cuInit.
func diagnose(code int) (driver.State, string) {
	switch code {
	case 34:
		return driver.StubDriver, ""
	case 35, 36:
		return driver.DriverTooOld, ""
	case 100:
		return driver.NoDevice, ""
	case 803:
		return driver.Broken, "the driver's library and its kernel module are different versions; reboot after an upgrade, " +
			"and in a container use the host's libcuda"
	case 804:
		return driver.Broken, "a forward-compatibility libcuda is loaded, which this GPU does not support; " +
			"take the compat folder off the library path"
	default:
		return driver.Broken, ""
	}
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
		return "check CUDA_VISIBLE_DEVICES, and that nvidia-smi lists a GPU"
	default:
		return "check nvidia-smi and the kernel's log"
	}
}
