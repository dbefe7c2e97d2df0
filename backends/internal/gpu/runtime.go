//go:build cgo && (cuda || rocm)

package gpu

// #include "library.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
)

// A library is an initialised runtime.
type library struct {
	*table
	vendor  *Vendor
	version int
	opened  []atomic.Int32 // how many times each device is open
}

// A rejectionError says why a library that opened cannot be used.
type rejectionError struct {
	state  driver.State
	advice string
	error
}

func (r *rejectionError) Unwrap() error { return r.error }

func start(v *Vendor, t *table) (*library, error) {
	l := &library{table: t, vendor: v}
	var version, devices C.int
	// An old library lacks symbols too, but its version is the more useful thing to say.
	if l.has(C.GPU_version) {
		status := C.gpu_version(&l.api, &version)
		if status.code == 0 && version != 0 && int(version) < v.MinVersion {
			err := fmt.Errorf("it is version %s, and %s is needed", v.Version(int(version)), v.Version(v.MinVersion))
			return nil, &rejectionError{state: driver.DriverTooOld, error: err}
		}
	}
	if err := l.checkSymbols(); err != nil {
		const advice = "the library is damaged, or is not what its name says; reinstall it"
		return nil, &rejectionError{driver.Broken, advice, err}
	}
	status := C.gpu_start(&l.api, &devices)
	if status.code != 0 {
		code := v.Codes[int(status.code)]
		return nil, l.explainNoDevice(&rejectionError{cmp.Or(code.State, driver.Broken), code.Advice, l.check(status)})
	}
	if devices == 0 {
		rejection := &rejectionError{state: driver.NoDevice, error: errors.New("it reports no device")}
		return nil, l.explainNoDevice(rejection)
	}
	l.version = int(version)
	l.opened = make([]atomic.Int32, devices)
	return l, nil
}

// explainNoDevice corrects a report of no device, if the true cause is that the runtime's dependency is missing.
func (l *library) explainNoDevice(r *rejectionError) *rejectionError {
	if r.state != driver.NoDevice || l.vendor.Dependency == nil {
		return r
	}
	dependency := *l.vendor.Dependency
	// If the runtime links its dependency, the symbols can be found through the runtime itself.
	dependency.Files = append([]string{filepath.Base(l.path)}, dependency.Files...)
	dir := filepath.Dir(l.path)
	tried := dependency.find([]string{dir}, (*table).checkSymbols)
	if tried.err() == nil {
		return r
	}
	advice := fmt.Sprintf("the runtime cannot start without %s; install it in %s", dependency.Name, dir)
	return &rejectionError{driver.Broken, advice, r.error}
}

// check turns a status into an error.
func (l *library) check(status C.gpu_status) error {
	if status.code == 0 {
		return nil
	}
	known := l.vendor.Codes[int(status.code)]
	explanation := C.gpu_explain(&l.api, status.code)
	text := cmp.Or(C.GoString(explanation.name), known.Name, "failed")
	if meaning := C.GoString(explanation.meaning); meaning != "" && meaning != text {
		text += ", " + meaning
	}
	return &driver.Error{Call: l.symbols[status.function], Code: int(status.code), Text: text, Kind: known.Kind}
}

// A profile is all that is known of a device before it is opened.
type profile struct {
	Description
	info   driver.Info
	handle C.int
}

func (l *library) describe(index int) (p profile, err error) {
	var raw C.gpu_description
	if err := l.check(C.gpu_describe(&l.api, C.int(index), &raw)); err != nil {
		return p, err
	}
	p.handle = raw.handle
	p.info = driver.Info{
		Name:          C.GoString(&raw.name[0]),
		UUID:          l.vendor.UUID(*(*[16]byte)(unsafe.Pointer(&raw.uuid)), C.GoString(&raw.pci[0])),
		PCI:           C.GoString(&raw.pci[0]),
		Memory:        int(raw.memory),
		DriverVersion: l.vendor.Version(l.version),
	}
	keepFirstError := func(status C.gpu_status) {
		if err == nil {
			err = l.check(status)
		}
	}
	p.Description = l.vendor.Describe(Query{
		Attribute: func(id int) int {
			var value C.int
			keepFirstError(C.gpu_attribute(&l.api, raw.handle, C.int(id), &value))
			return int(value)
		},
		Properties: func() []byte {
			properties := make([]byte, 4096) // well over the struct's size
			keepFirstError(C.gpu_properties(&l.api, raw.handle, unsafe.Pointer(&properties[0])))
			return properties
		},
	})
	p.info.Architecture = p.Architecture
	p.info.WarpSize = p.WarpSize
	p.info.Multiprocessors = p.Multiprocessors
	return p, err
}

func (l *library) hasContext(index int) (bool, error) {
	if !l.has(C.GPU_context_state) {
		return l.opened[index].Load() > 0, nil
	}
	p, err := l.describe(index)
	if err != nil {
		return false, err
	}
	var active C.int
	err = l.check(C.gpu_context_active(&l.api, p.handle, &active))
	return active != 0, err
}
