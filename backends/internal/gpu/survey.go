//go:build cgo && (cuda || rocm)

package gpu

// #include "library.h"
import "C"

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/reprise/reprise/platform/driver"
)

// Survey looks for every library, and opens those that it finds. It reports those that the first device would use.
func (d *Driver) Survey() driver.Survey {
	lib, _ := d.runtime() // a failure shows in d.tried
	d.mu.Lock()
	runtime := d.tried.report(d.vendor.Runtime)
	d.mu.Unlock()
	version, blasVersion := math.MaxInt, math.MaxInt // without a runtime, look for the newest libraries
	var checks []func([]string) error
	if lib != nil {
		lib.identify(&runtime, d.vendor.Version(lib.version))
		version, blasVersion = lib.version, lib.version
		if first, err := lib.describe(0); err == nil {
			checks = d.vendor.compilerChecks(first.Architecture)
			blasVersion = lib.blasVersion(first.Architecture)
		}
	}

	wanted := d.vendor.Compiler(version)
	c, tried := findCompiler(wanted, d.dirsBeside(lib), checks...)
	compiler := tried.report(wanted)
	if tried.err() == nil {
		c.identify(&compiler, c.version)
	}

	survey := driver.Survey{Variables: d.variables(), Libraries: []driver.Library{runtime, compiler}}
	for _, extra := range []Library{d.vendor.BLAS(blasVersion), d.vendor.Collectives} {
		survey.Libraries = append(survey.Libraries, extra.survey(d.dirsBeside(lib), (*table).checkSymbols))
	}
	if d.vendor.Watcher != nil {
		survey.Libraries = append(survey.Libraries, d.vendor.Watcher(version).survey(d.userDirs, (*table).checkSymbols))
	}
	_, tracer := d.tracer()
	survey.Libraries = append(survey.Libraries, tracer)
	if d.vendor.Management != nil {
		d.surveyManagement(lib, &survey)
	}
	if survey.KernelDriver == "" {
		survey.KernelDriver = d.vendor.KernelDriver(os.DirFS("/"))
	}
	return survey
}

// identify fills in a report of the open library. If version is empty, the one in the file's name is used.
func (t *table) identify(report *driver.Library, version string) {
	report.Path = t.path
	file, err := filepath.EvalSymlinks(t.path)
	if err != nil {
		file = t.path
	}
	report.File = filepath.Base(file)
	_, versionInName, _ := strings.Cut(report.File, ".so.")
	report.Version = cmp.Or(version, versionInName)
}

// ownVersion asks an optional library for its version. It returns "" if the library cannot say, as hipBLAS cannot.
func (t *table) ownVersion() string {
	switch {
	case t.has(C.GPU_lt_property):
		var parts [3]C.int
		if C.gpu_blas_version(&t.api, &parts[0]).code == 0 {
			return fmt.Sprintf("%d.%d.%d", parts[0], parts[1], parts[2])
		}
	case t.has(C.GPU_comm_version):
		var version C.int
		if C.gpu_comm_version(&t.api, &version).code == 0 {
			return dottedVersion(int(version))
		}
	case t.has(C.GPU_cupti_version):
		var version C.uint32_t
		if C.gpu_cupti_version(&t.api, &version).code == 0 {
			return cuptiVersion(int(version))
		}
	case t.has(C.GPU_nvml_version):
		return nvml{t}.version()
	}
	return ""
}

// dottedVersion formats major × 10,000 + minor × 100 + patch.
func dottedVersion(v int) string { return fmt.Sprintf("%d.%d.%d", v/10000, v/100%100, v%100) }

// cuptiVersion allows for CUPTI's two numberings: before CUDA 13 it counted the revisions of its API.
func cuptiVersion(v int) string {
	if v < 130000 {
		return fmt.Sprint("API ", v)
	}
	return dottedVersion(v)
}
