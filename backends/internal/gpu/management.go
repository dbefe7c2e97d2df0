//go:build cgo && (cuda || rocm)

package gpu

// #include "management.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/reprise/reprise/platform/driver"
)

// An nvml is NVIDIA's management library, initialised. It is never shut down, so that a later survey is quick.
type nvml struct{ *table }

// surveyManagement adds NVML to a survey, with the driver's version and each device's health. lib may be nil.
func (d *Driver) surveyManagement(lib *library, survey *driver.Survey) {
	var n nvml
	report := d.vendor.Management.survey(d.dirsBeside(lib), func(t *table) error {
		if err := t.checkSymbols(); err != nil {
			return err
		}
		n = nvml{t}
		code := C.gpu_nvml_start(&t.api)
		if code != 0 {
			return errors.New(n.explain(code))
		}
		return nil
	})
	survey.Libraries = append(survey.Libraries, report)
	if report.Path == "" {
		return
	}
	survey.KernelDriver = n.kernelDriver()
	if lib == nil {
		return
	}
	for index := range lib.opened {
		p, err := lib.describe(index)
		if err == nil { // Devices reports the failure
			survey.Health = append(survey.Health, n.health(index, p.info))
		}
	}
}

func (n nvml) explain(code C.int) string {
	return cmp.Or(n.codes[int(code)].Advice, fmt.Sprint("NVML's error ", code))
}

func (n nvml) version() string {
	var version C.gpu_nvml_text
	if C.gpu_nvml_own_version(&n.api, &version) != 0 {
		return ""
	}
	return C.GoString(&version.text[0])
}

func (n nvml) kernelDriver() string {
	var version C.gpu_nvml_text
	if C.gpu_nvml_kernel_version(&n.api, &version) != 0 {
		return ""
	}
	return C.GoString(&version.text[0])
}

// A managedDevice is the result of looking a device up in NVML. Where code is not 0, there is no handle.
type managedDevice struct {
	handle C.gpu_handle
	code   C.int
}

// find returns a CUDA device and the whole GPU that it is on, which differ for a MIG instance. It never goes by index:
// NVML ignores CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER.
func (n nvml) find(info driver.Info) (device, whole managedDevice) {
	device.code = C.gpu_nvml_find_uuid(&n.api, cString(info.UUID), &device.handle)
	if device.code != 0 {
		// CUDA gives a MIG instance's UUID as bare bytes, and NVML knows it under another prefix.
		uuid := "MIG-" + strings.TrimPrefix(info.UUID, "GPU-")
		device.code = C.gpu_nvml_find_uuid(&n.api, cString(uuid), &device.handle)
	}
	if device.code != 0 {
		// A search by UUID fails if any GPU of the machine is lost.
		whole.code = C.gpu_nvml_find_pci(&n.api, cString(info.PCI), &whole.handle)
		return device, whole
	}
	whole.code = C.gpu_nvml_find_parent(&n.api, device.handle, &whole.handle)
	if whole.code != 0 {
		return device, device
	}
	return device, whole
}

func (n nvml) health(index int, info driver.Info) driver.Health {
	device, whole := n.find(info)
	health := driver.Health{
		Device:    index,
		Partition: device.code == 0 && device != whole,
		Unread:    map[string]string{},
	}
	// read makes one query, and reports whether it was answered.
	read := func(name string, d managedDevice, query func(C.gpu_handle) C.int) bool {
		code := d.code
		if code == 0 {
			code = query(d.handle)
		}
		if code != 0 {
			health.Unread[name] = n.explain(code)
		}
		return code == 0
	}
	readErrors := func(name string, period C.int) *int {
		var count C.ulonglong
		query := func(h C.gpu_handle) C.int { return C.gpu_nvml_read_errors(&n.api, h, period, &count) }
		if !read(name, whole, query) {
			return nil
		}
		return new(int(count))
	}
	health.UncorrectedErrors = readErrors("uncorrected_ecc_errors", C.GPU_NVML_VOLATILE)
	health.LifetimeUncorrectedErrors = readErrors("lifetime_uncorrected_ecc_errors", C.GPU_NVML_AGGREGATE)

	var memory C.gpu_nvml_memory
	queryMemory := func(h C.gpu_handle) C.int { return C.gpu_nvml_read_memory(&n.api, h, &memory) }
	if read("free_bytes", device, queryMemory) {
		health.FreeMemory = new(int(memory.free))
	}

	var rows C.gpu_nvml_rows
	queryRows := func(h C.gpu_handle) C.int { return C.gpu_nvml_read_rows(&n.api, h, &rows) }
	if read("remapped_rows", whole, queryRows) {
		health.RemappedRows = &driver.RemappedRows{
			Correctable:   int(rows.correctable),
			Uncorrectable: int(rows.uncorrectable),
			Pending:       rows.pending != 0,
			Failed:        rows.failed != 0,
		}
	}

	var reasons C.ulonglong
	queryThrottling := func(h C.gpu_handle) C.int { return C.gpu_nvml_read_throttling(&n.api, h, &reasons) }
	if read("throttling", whole, queryThrottling) {
		health.Throttling = throttlingNames(uint64(reasons))
	}
	return health
}

var throttlingReasons = map[uint64]string{
	C.GPU_NVML_APPLICATION_CLOCKS: "application-clocks",
	C.GPU_NVML_POWER_CAP:          "power-cap",
	C.GPU_NVML_HARDWARE_SLOWDOWN:  "hardware-slowdown",
	C.GPU_NVML_SYNC_BOOST:         "sync-boost",
	C.GPU_NVML_SOFTWARE_THERMAL:   "software-thermal",
	C.GPU_NVML_HARDWARE_THERMAL:   "hardware-thermal",
	C.GPU_NVML_POWER_BRAKE:        "power-brake",
	C.GPU_NVML_DISPLAY_CLOCKS:     "display-clocks",
}

// throttlingNames names each reason but idleness. One that a later NVML has added is given as its bit.
func throttlingNames(reasons uint64) []string {
	names := []string{}
	for bit := uint64(1); bit != 0; bit <<= 1 {
		if reasons&bit != 0 && bit != C.GPU_NVML_IDLE {
			names = append(names, cmp.Or(throttlingReasons[bit], fmt.Sprintf("%#x", bit)))
		}
	}
	return names
}
