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
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/samber/lo"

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

	dialect *Dialect
	// The vendor's headers are looked for, and summed, only when some source may need them.
	headerDirs func() HeaderDirs
	headerSum  func() string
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
		c, err = describeCompiler(t, l, userDirs)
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

func describeCompiler(t *table, l Library, userDirs []string) (*Compiler, error) {
	if err := t.checkSymbols(); err != nil {
		return nil, err
	}
	file, _ := filepath.EvalSymlinks(t.path)
	c := &Compiler{table: t, file: filepath.Base(file), dialect: l.Dialect}
	var info C.gpu_rtc_info
	if err := c.check(C.gpu_rtc_describe(&c.api, &info), ""); err != nil {
		return nil, err
	}
	c.version = fmt.Sprintf("%d.%d", info.major, info.minor)
	c.headerDirs = sync.OnceValue(func() HeaderDirs {
		dirs := slices.Concat([]string{filepath.Dir(file), filepath.Dir(t.path)}, userDirs, l.usualDirs())
		return c.dialect.FindHeaders(lo.Uniq(dirs), int(info.major), int(info.minor))
	})
	c.headerSum = sync.OnceValue(func() string { return sumFiles(c.headerDirs().Found) })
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

// run calls the compiler once. A failure comes with the log.
func (c *Compiler) run(p driver.Program, target Target) (_ Compiled, log string, _ error) {
	if len(p.Names) > 0 && (!c.has(C.GPU_rtc_add_name) || !c.has(C.GPU_rtc_lowered_name)) {
		return Compiled{}, "", fmt.Errorf("%w: %s cannot look templates up by name", driver.ErrUnsupported, c.file)
	}
	headerNames := slices.Sorted(maps.Keys(p.Headers))
	headers := lo.Map(headerNames, func(name string, _ int) string { return p.Headers[name] })
	list := slices.Concat([]string{string(p.Source)}, headerNames, headers, target.Options, p.Names)
	for i := range list {
		list[i], _, _ = strings.Cut(list[i], "\x00") // C would take the rest for the next string
	}
	request := C.gpu_rtc_request{
		header_count: C.int(len(headers)),
		option_count: C.int(len(target.Options)),
		name_count:   C.int(len(p.Names)),
	}
	if target.Format == kernel.PTX {
		request.ptx = 1
	}

	var result C.gpu_rtc_result
	status := C.gpu_rtc_compile(&c.api, request, cString(strings.Join(list, "\x00")), &result)
	defer C.free(unsafe.Pointer(result.code))
	defer C.free(unsafe.Pointer(result.log))
	defer C.free(unsafe.Pointer(result.entries))
	log = C.GoString(result.log)
	if err := c.check(status, log); err != nil {
		return Compiled{}, log, err
	}
	data := C.GoBytes(unsafe.Pointer(result.code), C.int(result.code_size))
	if target.Format == kernel.PTX {
		data = bytes.TrimRight(data, "\x00")
	}
	if len(data) == 0 {
		return Compiled{}, "", fmt.Errorf("%w: the options %q give no code that can be loaded without linking",
			driver.ErrUnsupported, p.Options)
	}
	code := kernel.Code{Format: target.Format, Data: data}
	return Compiled{code, strings.Fields(C.GoString(result.entries))}, "", nil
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
	code, _, err := d.CompileProgram(driver.Program{Source: source})
	return code, err
}

func (d deviceCompiler) ProgramFingerprint(p driver.Program) (string, error) {
	fingerprint, err := d.Fingerprint()
	if err != nil {
		return "", err
	}
	c, _, err := d.resolve()
	if err != nil {
		return "", err
	}
	return fingerprint + " " + c.HeaderFingerprint(p), nil
}

func (d deviceCompiler) CompileProgram(p driver.Program) (kernel.Code, []string, error) {
	c, target, err := d.resolve()
	if err != nil {
		return kernel.Code{}, nil, err
	}
	result, err := c.CompileProgram(p, target)
	return result.Code, result.Entries, err
}
