//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// perThreadStream is the vendors' name for the calling thread's default stream. 1 names the legacy default stream.
const perThreadStream = 2

func (d *device) StreamHandle(s driver.Stream) uintptr { return uintptr(s.(*stream).handle) }

// usableStream returns the handle to give the vendor, unless the stream is being captured. An event that was recorded
// there would draw whichever stream waited for it into that capture.
func (d *device) usableStream(stream uintptr) (C.gpu_handle, error) {
	// The null stream is the legacy default stream in every release. It is ordered against every thread's default
	// stream, so it stands in for those too, and the calling thread does not matter. It cannot be captured.
	if stream <= perThreadStream {
		return 0, nil
	}
	var nodes *C.gpu_handle
	var count C.size_t
	status := C.gpu_capture_frontier(d.c, C.gpu_handle(stream), &nodes, &count)
	switch status.code {
	case C.GPU_ERROR_CAPTURE_INVALIDATED: // which is what it says of any stream that has no capture in progress
		return C.gpu_handle(stream), nil
	case 0:
		return 0, fmt.Errorf("%w: the stream %#x is being captured", kernel.ErrInvalid, stream)
	default:
		return 0, d.check(status)
	}
}

func (d *device) RecordEvent(stream uintptr) (uintptr, error) {
	handle, err := d.usableStream(stream)
	if err != nil {
		return 0, err
	}
	var event C.gpu_handle
	if err := d.check(C.gpu_event_create(d.c, &event, C.GPU_EVENT_NO_TIMING)); err != nil {
		return 0, err
	}
	if err := d.check(C.gpu_event_record(d.c, event, handle)); err != nil {
		return 0, errors.Join(err, d.DestroyEvent(uintptr(event)))
	}
	return uintptr(event), nil
}

func (d *device) WaitEvent(stream, event uintptr) error {
	handle, err := d.usableStream(stream)
	if err != nil {
		return err
	}
	return d.check(C.gpu_stream_wait(d.c, handle, C.gpu_handle(event)))
}

func (d *device) DestroyEvent(event uintptr) error {
	return d.check(C.gpu_event_destroy(d.c, C.gpu_handle(event)))
}
