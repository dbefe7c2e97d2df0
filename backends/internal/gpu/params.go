//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"fmt"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// checkParamBytes refuses a kernel that needs a newer runtime.
func (m *module) checkParamBytes(k *kernel.Kernel) error {
	switch v, size := m.vendor, k.ParamBytes(); {
	case size <= kernel.PortableParamBytes:
	case v.LargeParamsVersion == 0:
		return fmt.Errorf("%w: %d bytes of parameters; %s takes %d",
			driver.ErrUnsupported, size, v.Name, kernel.PortableParamBytes)
	case m.version < v.LargeParamsVersion:
		return fmt.Errorf("%w: more than %d bytes of parameters need driver version %s, and this is %s",
			driver.ErrUnsupported, kernel.PortableParamBytes, v.Version(v.LargeParamsVersion), v.Version(m.version))
	}
	return nil
}

// checkParams compares the declared parameters with the code's. A runtime would launch with too few, and fill the
// rest with garbage.
func (m *module) checkParams(function driver.Function, k *kernel.Kernel) error {
	declared := k.Signature()
	sizes, known := m.vendor.ParamSizes(m.code, k.Name)
	if known && len(sizes) != len(declared) {
		return miscounted(k, len(sizes))
	}
	for i, size := range sizes {
		if size != 0 && size != declared[i] {
			return missized(i, declared[i], size)
		}
	}
	if !m.has(C.GPU_function_param) {
		return nil
	}

	// The runtime is not asked whether the code has more, since debugging tools report that query as an error.
	for i := range declared {
		var size C.size_t
		status := C.gpu_param_size(m.c, C.gpu_handle(function), C.size_t(i), &size)
		switch err := m.check(status); {
		case status.code == C.GPU_ERROR_INVALID_VALUE:
			return miscounted(k, i)
		case err != nil:
			return err
		case int(size) != declared[i]:
			return missized(i, declared[i], int(size))
		}
	}
	return nil
}

func miscounted(k *kernel.Kernel, count int) error {
	return fmt.Errorf("%w: %d parameters are declared, but the code has %d; a reprise::Asserts is declared by Kernel.Asserts",
		kernel.ErrInvalid, len(k.Signature()), count)
}

func missized(index, declared, size int) error {
	return fmt.Errorf("%w: parameter %d is declared with %d bytes, but has %d in the code",
		kernel.ErrInvalid, index, declared, size)
}
