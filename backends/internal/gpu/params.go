//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// checkParamBytes refuses a kernel that needs a newer runtime.
func (m *module) checkParamBytes(k *kernel.Kernel) error {
	v := m.vendor
	size := k.ParamBytes()
	switch {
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
	sizes, known := m.vendor.ParamSizes(m.code, k.Name)
	if known {
		if err := compareParams(k, sizes); err != nil {
			return err
		}
	}
	if known && m.vendor.ParamOffsets != nil {
		return compareOffsets(k, m.vendor.ParamOffsets(m.code, k.Name))
	}
	if !m.has(C.GPU_function_param) {
		return nil
	}

	// The runtime tells the count only by failing a query past the end, which debugging tools report as an error.
	// So that query is made only for code that could not be read.
	limit := lo.Ternary(known, len(sizes), kernel.MaxParamBytes)
	sizes, offsets, err := m.queryParams(function, limit)
	if err != nil {
		return err
	}
	if err := compareParams(k, sizes); err != nil {
		return err
	}
	return compareOffsets(k, offsets)
}

// queryParams asks the runtime for the sizes and offsets of at most limit parameters.
func (m *module) queryParams(function driver.Function, limit int) (sizes, offsets []int, _ error) {
	for i := range limit {
		var offset, size C.size_t
		status := C.gpu_param_place(m.c, C.gpu_handle(function), C.size_t(i), &offset, &size)
		if status.code == C.GPU_ERROR_INVALID_VALUE {
			break
		}
		if err := m.check(status); err != nil {
			return nil, nil, err
		}
		sizes = append(sizes, int(size))
		offsets = append(offsets, int(offset))
	}
	return sizes, offsets, nil
}

// compareOffsets finds a parameter that has the right size, but another alignment than in the code.
func compareOffsets(k *kernel.Kernel, offsets []int) error {
	for i, declared := range k.SignatureOffsets() {
		if declared != offsets[i] {
			return fmt.Errorf("%w: parameter %d is declared to begin at byte %d, but begins at %d in the code; "+
				"declare a vector with kernel.Vector, and give a struct the Align of its alignas",
				kernel.ErrInvalid, i, declared, offsets[i])
		}
	}
	return nil
}

// compareParams takes the sizes in the code, of which any that is unknown is 0.
func compareParams(k *kernel.Kernel, sizes []int) error {
	declared := k.Signature()
	if len(sizes) != len(declared) {
		return fmt.Errorf("%w: %d parameters are declared, but the code has %d%s",
			kernel.ErrInvalid, len(declared), len(sizes), assertsHint(k, len(sizes)))
	}
	for i, size := range sizes {
		if size != 0 && size != declared[i] {
			return paramSizeError(i, declared[i], size)
		}
	}
	return nil
}

// assertsHint returns advice if Kernel.Asserts may be why the code has that many parameters, and otherwise "".
func assertsHint(k *kernel.Kernel, count int) string {
	namesAsserts := func(code kernel.Code) bool { return bytes.Contains(code.Data, []byte("Asserts")) }
	switch {
	case k.Asserts && count == len(k.Signature())-1:
		return "; Kernel.Asserts declares one of them, a reprise::Asserts"
	case !k.Asserts && count == len(k.Signature())+1 && slices.ContainsFunc(k.Code, namesAsserts):
		return "; if the last is a reprise::Asserts, set Kernel.Asserts"
	default:
		return ""
	}
}

func paramSizeError(index, declared, size int) error {
	return fmt.Errorf("%w: parameter %d is declared with %d bytes, but has %d in the code",
		kernel.ErrInvalid, index, declared, size)
}
