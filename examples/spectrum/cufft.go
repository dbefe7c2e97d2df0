//go:build cgo && cuda

package main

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
	"sync"
	"unsafe"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// newTransform makes a cuFFT plan for that many rows.
func newTransform(device *platform.Device, rows int) (transform, error) {
	var plan C.int
	var workspace C.size_t
	err := device.Do(func() error {
		if err := loadCuFFT(); err != nil {
			return err
		}
		return cufftError(C.fft_plan(&plan, length, C.int(rows), &workspace))
	})
	if err != nil {
		return transform{}, err
	}

	var mu sync.Mutex // a plan holds one stream and one workspace at a time
	enqueue := func(n kernel.Native) error {
		mu.Lock()
		defer mu.Unlock()
		signals, spectra, scratch := C.uint64_t(n.Reads[0]), C.uint64_t(n.Writes[0]), C.uint64_t(n.Writes[1])
		return cufftError(C.fft_enqueue(plan, C.uintptr_t(n.Stream), signals, spectra, scratch))
	}
	destroy := func() error { return cufftError(C.fft_destroy(plan)) }
	return transform{workspace: max(int(workspace), 1), enqueue: enqueue, destroy: destroy}, nil
}

// loadCuFFT looks in the folders of REPRISE_LIBRARY_PATH, on the system's path, and in the toolkit.
func loadCuFFT() error {
	errs := []error{errors.New("cuFFT was not found")}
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

func cufftError(result C.int) error {
	if result == 0 {
		return nil
	}
	return fmt.Errorf("cuFFT returned %d", result)
}
