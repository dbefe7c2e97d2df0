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
		if err := t.checkSymbols(); err != nil {
			return err
		}
		api := t.api // a copy, so that cgo need not check the table's Go pointers at each call
		attached := C.gpu_trace_attach(&api)
		if !attached {
			return errors.New("it takes no ranges")
		}
		found = tracer{&api}
		return nil
	})
	return found, report
}

func (t tracer) Begin(name string) driver.Span {
	text := (*C.char)(unsafe.Pointer(unsafe.StringData(name)))
	return driver.Span(C.gpu_trace_begin(t.api, text, C.size_t(len(name))))
}

func (t tracer) End(span driver.Span) { C.gpu_trace_end(t.api, C.uint64_t(span)) }
