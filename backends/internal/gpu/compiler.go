//go:build cgo && (cuda || rocm)

package gpu

/*
#include <stdlib.h>
#include "rtc.h"
*/
import "C"

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A Compiler is a vendor's run-time compiler. It needs no device.
type Compiler struct {
	*table
	version string
	// file is the library's own name. hipRTC's version has stayed the same across releases, but that has not.
	file string
	// Targets lists the architectures that it knows.
	Targets []string
}

// FindCompiler opens the library, looking in userDirs first. It passes over a copy whose targets fail any of the
// checks, since a newer compiler drops old GPUs.
func FindCompiler(l Library, userDirs []string, checks ...func(targets []string) error) (*Compiler, error) {
	c, tried := findCompiler(l, userDirs, checks...)
	err := tried.err()
	if unsuited, ok := errors.AsType[unsuitedError](err); ok {
		return nil, fmt.Errorf("%w (%w)", unsuited.error, err)
	}
	if err != nil {
		return nil, l.notFound(err)
	}
	return c, nil
}

// An unsuitedError says why a working compiler cannot compile for a given GPU.
type unsuitedError struct{ error }

func findCompiler(l Library, userDirs []string, checks ...func([]string) error) (c *Compiler, _ searchLog) {
	tried := l.find(userDirs, func(t *table) (err error) {
		c, err = describeCompiler(t)
		if err != nil {
			return err
		}
		for _, check := range checks {
			if err := check(c.Targets); err != nil {
				return unsuitedError{err}
			}
		}
		return nil
	})
	return c, tried
}

func describeCompiler(t *table) (*Compiler, error) {
	if err := t.checkSymbols(); err != nil {
		return nil, err
	}
	file, _ := filepath.EvalSymlinks(t.path)
	c := &Compiler{table: t, file: filepath.Base(file)}
	var info C.gpu_rtc_info
	if err := c.check(C.gpu_rtc_describe(&c.api, &info), ""); err != nil {
		return nil, err
	}
	c.version = fmt.Sprintf("%d.%d", info.major, info.minor)
	for i := range info.target_count {
		name := C.GoString(info.names[i])
		if name == "" { // NVRTC lists its targets by number
			name = fmt.Sprint("sm_", info.numbers[i])
		}
		c.Targets = append(c.Targets, name)
	}
	return c, nil
}

// compilerChecks returns what [FindCompiler] is to ask of a compiler for the architecture.
func (v *Vendor) compilerChecks(architecture string) []func(targets []string) error {
	if !v.CompilersCoexist {
		return nil
	}
	knows := func(targets []string) error {
		_, err := v.Target(architecture, targets)
		return err
	}
	return []func([]string) error{knows}
}

func (c *Compiler) check(status C.gpu_status, log string) error {
	if status.code == 0 {
		return nil
	}
	err := &driver.Error{Call: c.symbols[status.function], Code: int(status.code), Text: "failed"}
	log = strings.TrimSpace(log)
	if log != "" {
		return fmt.Errorf("%w\n%s", err, log)
	}
	return err
}

// Compile compiles source, which may include [kernel.Header].
func (c *Compiler) Compile(source []byte, target Target) (kernel.Code, error) {
	var ptx C.int
	if target.Format == kernel.PTX {
		ptx = 1
	}
	var result C.gpu_rtc_result
	options := cString(strings.Join(target.Options, "\x00"))
	headerName, header := cString(kernel.HeaderName), cString(kernel.Header())
	status := C.gpu_rtc_compile(&c.api, cString(string(source)), headerName, header,
		options, C.int(len(target.Options)), ptx, &result)
	defer C.free(unsafe.Pointer(result.code))
	defer C.free(unsafe.Pointer(result.log))
	if err := c.check(status, C.GoString(result.log)); err != nil {
		return kernel.Code{}, err
	}
	data := C.GoBytes(unsafe.Pointer(result.code), C.int(result.code_size))
	if ptx != 0 {
		data = bytes.TrimRight(data, "\x00")
	}
	return kernel.Code{Format: target.Format, Data: data}, nil
}

// A deviceCompiler compiles for one architecture, and looks for the library only
// when it is first asked to.
type deviceCompiler struct {
	driver       *Driver
	architecture string
}

func (d deviceCompiler) resolve() (*Compiler, Target, error) {
	c, err := d.driver.compiler(d.architecture)
	if err != nil {
		return nil, Target{}, err
	}
	target, err := d.driver.vendor.Target(d.architecture, c.Targets)
	return c, target, err
}

func (d deviceCompiler) Fingerprint() (string, error) {
	c, target, err := d.resolve()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s %s %s %q", c.file, c.version, target.Format, target.Options), nil
}

func (d deviceCompiler) Compile(source []byte) (kernel.Code, error) {
	c, target, err := d.resolve()
	if err != nil {
		return kernel.Code{}, err
	}
	return c.Compile(source, target)
}
