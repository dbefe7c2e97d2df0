//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"bytes"
	"cmp"
	"debug/elf"
	"fmt"
	"strings"
	"sync"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

type module struct {
	*device
	handle C.gpu_handle
	code   kernel.Code

	mu     sync.Mutex
	shared map[driver.Function]int // the limits that have been raised
}

func (d *device) Load(code kernel.Code) (driver.Module, error) {
	if bytes.HasPrefix(code.Data, []byte(elf.ELFMAG)) {
		if _, err := ReadObject(code.Data); err != nil {
			return nil, fmt.Errorf("%w: the %s is cut short or corrupt: %w", kernel.ErrInvalid, code.Format, err)
		}
	}
	var handle C.gpu_handle
	var log [4096]C.char
	if err := d.check(C.gpu_module_load(d.c, cString(string(code.Data)), &handle, &log[0], C.size_t(len(log)-1))); err != nil {
		if detail := strings.TrimSpace(C.GoString(&log[0])); detail != "" {
			return nil, fmt.Errorf("%w\n%s", err, detail)
		}
		return nil, err
	}
	return &module{
		device: d, handle: handle, code: kernel.Code{Format: code.Format, Data: bytes.Clone(code.Data)}, shared: map[driver.Function]int{},
	}, nil
}

func (m *module) find(name string) (driver.Function, error) {
	var function C.gpu_handle
	err := m.check(C.gpu_module_function(m.c, m.handle, cString(name), &function))
	return driver.Function(function), err
}

func (m *module) Function(k *kernel.Kernel) (driver.Function, error) {
	if err := m.admit(k); err != nil {
		return 0, err
	}
	function, err := m.find(k.Name)
	if err != nil {
		return 0, fmt.Errorf(`is %s in the code, and extern "C"? %w`, k.Name, err)
	}
	// The runtime would launch with too few parameters, and fill the rest with garbage.
	if m.vendor.CountParams != nil {
		if count, known := m.vendor.CountParams(m.code, k.Name); known && count != len(k.Signature()) {
			return 0, miscounted(k, count)
		}
	}
	if m.has(C.GPU_function_param) {
		err = m.checkParams(function, k)
	}
	return function, cmp.Or(err, m.allowShared(function, k.MaxSharedBytes))
}

// allowShared only ever raises a function's limit, since several kernels may describe it.
func (m *module) allowShared(function driver.Function, bytes int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if bytes <= max(m.shared[function], kernel.PortableSharedBytes) {
		return nil
	}
	if err := m.check(C.gpu_allow_shared(m.c, C.gpu_handle(function), C.int(bytes))); err != nil {
		return fmt.Errorf("%w: the device does not give a block %d bytes of shared memory: %w", driver.ErrUnsupported, bytes, err)
	}
	m.shared[function] = bytes
	return nil
}

// admit refuses a kernel that needs a newer runtime.
func (m *module) admit(k *kernel.Kernel) error {
	switch v, size := m.vendor, k.ParamBytes(); {
	case size <= kernel.PortableParamBytes:
	case v.LargeParamsVersion == 0:
		return fmt.Errorf("%w: %d bytes of parameters; %s takes %d", driver.ErrUnsupported, size, v.Name, kernel.PortableParamBytes)
	case m.version < v.LargeParamsVersion:
		return fmt.Errorf("%w: more than %d bytes of parameters need driver version %s, and this is %s",
			driver.ErrUnsupported, kernel.PortableParamBytes, v.Version(v.LargeParamsVersion), v.Version(m.version))
	}
	return nil
}

func miscounted(k *kernel.Kernel, count int) error {
	return fmt.Errorf("%w: %d parameters are declared, but the code has %d; a reprise::Asserts is declared by Kernel.Asserts",
		kernel.ErrInvalid, len(k.Signature()), count)
}

// checkParams compares each declared parameter with the code's. It does not ask
// whether the code has more, since debugging tools report that query as an error.
func (m *module) checkParams(function driver.Function, k *kernel.Kernel) error {
	for i, declared := range k.Signature() {
		var size C.size_t
		status := C.gpu_param_size(m.c, C.gpu_handle(function), C.size_t(i), &size)
		switch err := m.check(status); {
		case status.code == C.GPU_ERROR_INVALID_VALUE:
			return miscounted(k, i)
		case err != nil:
			return err
		case int(size) != declared:
			return fmt.Errorf("%w: parameter %d is declared with %d bytes, but has %d in the code", kernel.ErrInvalid, i, declared, size)
		}
	}
	return nil
}

func (m *module) Close() error { return m.check(C.gpu_module_unload(m.c, m.handle)) }
