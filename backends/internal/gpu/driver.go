//go:build cgo && (cuda || rocm)

package gpu

// #include "library.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
)

// A Driver is a vendor's backend. Its libraries are opened at first use.
type Driver struct {
	vendor   *Vendor
	userDirs []string
	runtime  func() (*library, error)
	compiler func() (*Compiler, error)
}

// A library is an initialised runtime.
type library struct {
	*table
	vendor  *Vendor
	version int
	devices int
}

// New returns a driver that looks for its libraries in userDirs first.
func New(vendor *Vendor, userDirs []string) *Driver {
	d := &Driver{vendor: vendor, userDirs: userDirs}
	d.runtime = sync.OnceValues(d.load)
	d.compiler = sync.OnceValues(func() (*Compiler, error) {
		lib, err := d.runtime()
		if err != nil {
			return nil, err
		}
		return FindCompiler(vendor.Compiler(lib.version), userDirs)
	})
	return d
}

// Name returns the vendor's name.
func (d *Driver) Name() string { return d.vendor.Name }

// A verdict is why a library that opened is of no use.
type verdict struct {
	state  driver.State
	advice string
	error
}

func (v *verdict) Unwrap() error { return v.error }

func (d *Driver) load() (*library, error) {
	var lib *library
	_, tried := d.vendor.Runtime.find(d.userDirs, func(t *table) error {
		lib = &library{table: t, vendor: d.vendor}
		return lib.start()
	})
	if tried == nil {
		return lib, nil
	}
	// The first library that opened is the one that the machine meant us to use.
	v, ok := errors.AsType[*verdict](tried)
	if !ok {
		v = &verdict{state: driver.NoDriver}
	}
	return nil, &driver.UnavailableError{Backend: d.Name(), State: v.state, Advice: cmp.Or(v.advice, d.vendor.Advice(v.state)), Err: tried}
}

func (l *library) start() error {
	var version, devices C.int
	if l.has(C.GPU_version) && C.gpu_version(&l.api, &version).code == 0 && version != 0 && int(version) < l.vendor.MinVersion {
		return &verdict{state: driver.DriverTooOld, error: fmt.Errorf("it is version %s, and %s is needed",
			l.vendor.Version(int(version)), l.vendor.Version(l.vendor.MinVersion))}
	}
	if err := l.complete(); err != nil {
		return &verdict{state: driver.Broken, error: err}
	}
	if status := C.gpu_start(&l.api, &devices); status.code != 0 {
		state, advice := l.vendor.Diagnose(int(status.code))
		return &verdict{state, advice, l.check(status)}
	}
	if devices == 0 {
		return &verdict{state: driver.NoDevice, error: errors.New("it reports no device")}
	}
	l.version, l.devices = int(version), int(devices)
	return nil
}

// check turns a status into an error.
func (l *library) check(status C.gpu_status) error {
	if status.code == 0 {
		return nil
	}
	text := C.gpu_explain(&l.api, status.code)
	return &driver.Error{
		Call: l.symbols[status.function],
		Code: int(status.code),
		Text: strings.TrimSuffix(cmp.Or(C.GoString(text.name), "failed")+", "+C.GoString(text.meaning), ", "),
		Kind: l.vendor.Classify(int(status.code)),
	}
}

// Devices lists the visible devices.
func (d *Driver) Devices() ([]driver.Info, error) {
	lib, err := d.runtime()
	if err != nil {
		return nil, err
	}
	infos := make([]driver.Info, lib.devices)
	for i := range infos {
		if infos[i], _, err = lib.describe(i); err != nil {
			return nil, &driver.UnavailableError{Backend: d.Name(), State: driver.Broken, Advice: d.vendor.Advice(driver.Broken), Err: err}
		}
	}
	return infos, nil
}

func (l *library) describe(index int) (info driver.Info, handle C.int, err error) {
	var raw C.gpu_description
	if err := l.check(C.gpu_describe(&l.api, C.int(index), &raw)); err != nil {
		return info, 0, err
	}
	info = driver.Info{
		Name:          C.GoString(&raw.name[0]),
		UUID:          l.vendor.UUID(*(*[16]byte)(unsafe.Pointer(&raw.uuid))),
		PCI:           C.GoString(&raw.pci[0]),
		Memory:        int(raw.memory),
		DriverVersion: l.vendor.Version(l.version),
	}
	info.Architecture, info.WarpSize = l.vendor.Describe(func(id int) int {
		var value C.int
		err = cmp.Or(err, l.check(C.gpu_attribute(&l.api, raw.handle, C.int(id), &value)))
		return int(value)
	})
	return info, raw.handle, err
}
