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
	opened  []atomic.Int32 // by device
}

// A rejectionError is why a library that opened is of no use.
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
	if l.has(C.GPU_version) && C.gpu_version(&l.api, &version).code == 0 && version != 0 && int(version) < v.MinVersion {
		return nil, &rejectionError{state: driver.DriverTooOld,
			error: fmt.Errorf("it is version %s, and %s is needed", v.Version(int(version)), v.Version(v.MinVersion))}
	}
	if err := l.complete(); err != nil {
		return nil, &rejectionError{driver.Broken, "the library is damaged, or is not what its name says; reinstall it", err}
	}
	if status := C.gpu_start(&l.api, &devices); status.code != 0 {
		code := v.Codes[int(status.code)]
		return nil, l.blameDependency(&rejectionError{cmp.Or(code.State, driver.Broken), code.Advice, l.check(status)})
	}
	if devices == 0 {
		return nil, l.blameDependency(&rejectionError{state: driver.NoDevice, error: errors.New("it reports no device")})
	}
	l.version, l.opened = int(version), make([]atomic.Int32, devices)
	return l, nil
}

// blameDependency corrects a report of no device, if the true cause is that the runtime's dependency is missing.
func (l *library) blameDependency(r *rejectionError) *rejectionError {
	if r.state != driver.NoDevice || l.vendor.Dependency == nil {
		return r
	}
	dependency := *l.vendor.Dependency
	// A runtime that links its dependency answers for its symbols.
	dependency.Files = append([]string{filepath.Base(l.path)}, dependency.Files...)
	tried := dependency.find([]string{filepath.Dir(l.path)}, (*table).complete)
	if tried.err() == nil {
		return r
	}
	advice := fmt.Sprintf("the runtime cannot start without %s; install it in %s", dependency.Name, filepath.Dir(l.path))
	return &rejectionError{driver.Broken, advice, r.error}
}

// check turns a status into an error.
func (l *library) check(status C.gpu_status) error {
	if status.code == 0 {
		return nil
	}
	known, said := l.vendor.Codes[int(status.code)], C.gpu_explain(&l.api, status.code)
	text := cmp.Or(C.GoString(said.name), known.Name, "failed")
	if meaning := C.GoString(said.meaning); meaning != "" && meaning != text {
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
	p.Description = l.vendor.Describe(Query{
		Attribute: func(id int) int {
			var value C.int
			err = cmp.Or(err, l.check(C.gpu_attribute(&l.api, raw.handle, C.int(id), &value)))
			return int(value)
		},
		Properties: func() []byte {
			properties := make([]byte, 4096) // well over the struct's size
			err = cmp.Or(err, l.check(C.gpu_properties(&l.api, raw.handle, unsafe.Pointer(&properties[0]))))
			return properties
		},
	})
	p.info.Architecture = p.Architecture
	p.info.WarpSize = p.WarpSize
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
