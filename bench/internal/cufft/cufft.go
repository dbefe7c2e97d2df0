//go:build cgo && cuda

package cufft

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "fft.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"unsafe"

	"github.com/reprise/reprise/platform/kernel"
)

// Load finds cuFFT in the folders of REPRISE_LIBRARY_PATH, on the system's path, or in the toolkit. All else here needs
// that done, and the device's context current.
func Load() error {
	runtime.LockOSThread() // the loader's message belongs to the thread
	defer runtime.UnlockOSThread()
	var errs []error
	for _, dir := range append(filepath.SplitList(os.Getenv("REPRISE_LIBRARY_PATH")), "", "/usr/local/cuda/lib64") {
		for _, name := range []string{"libcufft.so.12", "libcufft.so.11"} {
			file := C.CString(filepath.Join(dir, name))
			message := C.fft_load(file)
			C.free(unsafe.Pointer(file))
			if message == nil {
				return nil
			}
			errs = append(errs, errors.New(C.GoString(message)))
		}
	}
	return errors.Join(errs...)
}

func check(status C.fft_status) error {
	if status.call == nil {
		return nil
	}
	return fmt.Errorf("%s returned %d", C.GoString(status.call), status.code)
}

// A Plan transforms a batch of rows of complex float32 values. It has one caller at a time.
type Plan struct {
	handle C.int
	// Workspace is the bytes that a transform needs, and is not 0.
	Workspace int
}

// NewPlan returns the plan for batch rows of that length.
func NewPlan(length, batch int) (*Plan, error) {
	var handle C.int
	var workspace C.size_t
	if err := check(C.fft_plan(&handle, C.int(length), C.int(batch), &workspace)); err != nil {
		return nil, err
	}
	return &Plan{handle: handle, Workspace: max(int(workspace), 1)}, nil
}

// Forward is a foreign function that reads the input, and writes the output and the workspace.
func (p *Plan) Forward(n kernel.Native) error {
	in, out, workspace := C.uint64_t(n.Reads[0]), C.uint64_t(n.Writes[0]), C.uint64_t(n.Writes[1])
	return check(C.fft_forward(p.handle, C.uintptr_t(n.Stream), in, out, workspace))
}

// Close destroys the plan.
func (p *Plan) Close() error { return check(C.fft_destroy(p.handle)) }

// A Peer is a stream, and a hand-written graph for each of up to 16 inputs.
type Peer struct{ c C.fft_peer }

// Add captures the transform for one more input.
func (p *Peer) Add(plan *Plan, in, out, workspace uint64) error {
	return check(C.fft_peer_add(&p.c, plan.handle, C.uint64_t(in), C.uint64_t(out), C.uint64_t(workspace)))
}

// Run makes that many launches, which rotate among the first inputs, and waits for them.
func (p *Peer) Run(inputs, launches int) error {
	return check(C.fft_peer_run(&p.c, C.int(inputs), C.int(launches)))
}

// Close destroys the graphs and the stream.
func (p *Peer) Close() error { return check(C.fft_peer_destroy(&p.c)) }
