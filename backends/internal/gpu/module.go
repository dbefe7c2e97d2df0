//go:build cgo && (cuda || rocm)

package gpu

/*
#include <stdlib.h>
#include "device.h"
*/
import "C"

import (
	"bytes"
	"debug/elf"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

type module struct {
	*device
	handle C.gpu_handle
	// The code is in C's memory, because HIP keeps a pointer to it until the module is unloaded.
	image *C.char
	code  kernel.Code

	mu        sync.Mutex        // held while a function's launch limits are set
	functions []driver.Function // those that have limits
}

func (d *device) Load(code kernel.Code) (driver.Module, error) {
	if bytes.HasPrefix(code.Data, []byte(elf.ELFMAG)) {
		if _, err := ReadObject(code.Data); err != nil {
			return nil, fmt.Errorf("%w: the %s is cut short or corrupt: %w", kernel.ErrInvalid, code.Format, err)
		}
	}
	if d.vendor.CheckCode != nil {
		if err := d.vendor.CheckCode(code); err != nil {
			return nil, err
		}
	}
	image := C.CString(string(code.Data)) // PTX must end in a zero
	var handle C.gpu_handle
	var log [4096]C.char
	status := C.gpu_module_load(d.c, image, &handle, &log[0], C.size_t(len(log)-1))
	if status.code != 0 {
		C.free(unsafe.Pointer(image))
		return nil, d.loadError(code, status, C.GoString(&log[0]))
	}
	kept := kernel.Code{Format: code.Format, Data: unsafe.Slice((*byte)(unsafe.Pointer(image)), len(code.Data))}
	return &module{device: d, handle: handle, image: image, code: kept}, nil
}

func (d *device) loadError(code kernel.Code, status C.gpu_status, log string) error {
	err := d.check(status)
	if d.vendor.ExplainLoad != nil {
		if cause := d.vendor.ExplainLoad(code, int(status.code), d.version); cause != "" {
			err = fmt.Errorf("%s: %w", cause, err)
		}
	}
	if detail := strings.TrimSpace(log); detail != "" {
		return fmt.Errorf("%w\n%s", err, detail)
	}
	return err
}

func (m *module) find(name string) (driver.Function, error) {
	var function C.gpu_handle
	err := m.check(C.gpu_module_function(m.c, m.handle, cString(name), &function))
	return driver.Function(function), err
}

func (m *module) Function(k *kernel.Kernel) (driver.Function, error) {
	if err := m.checkParamBytes(k); err != nil {
		return 0, err
	}
	entry, err := m.vendor.EntryPoint(m.code, k.Name)
	if err != nil {
		return 0, err
	}
	function, err := m.find(entry)
	if err != nil {
		return 0, fmt.Errorf("is %s in the code? %s: %w", k.Name, m.vendor.describeEntries(m.code), err)
	}
	if entry != k.Name {
		k = new(*k)
		k.Name = entry
	}
	if err := m.checkParams(function, k); err != nil {
		return 0, err
	}
	return function, m.setLaunchLimits(function, k)
}

func (m *module) Close() error {
	m.disposal.wait() // for the graphs that have its kernels
	for _, function := range m.functions {
		m.launchLimits.Delete(function) // its handle may be used again
	}
	defer C.free(unsafe.Pointer(m.image))
	return m.check(C.gpu_module_unload(m.c, m.handle))
}
