//go:build cgo && (cuda || rocm)

package gpu

// #include "trace.h"
import "C"

import (
	"errors"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
)

// A tracer is a profiler's library that takes ranges.
type tracer struct{ api *C.gpu_api }

// findTracer returns nil where there is no such library.
func (d *Driver) findTracer() (found driver.Tracer, _ driver.Library) {
	report := d.vendor.Tracer.survey(d.userDirs, func(t *table) error {
		if err := t.complete(); err != nil {
			return err
		}
		api := t.api // apart from the table's Go pointers, which cgo would check at each call
		if !C.gpu_trace_attach(&api) {
			return errors.New("it takes no ranges")
		}
		found = tracer{&api}
		return nil
	})
	return found, report
}

func (t tracer) Begin(name string) driver.Span {
	return driver.Span(C.gpu_trace_begin(t.api, (*C.char)(unsafe.Pointer(unsafe.StringData(name))), C.size_t(len(name))))
}

func (t tracer) End(span driver.Span) { C.gpu_trace_end(t.api, C.uint64_t(span)) }
