// Package rocm is the backend for AMD GPUs, over HIP 6 and 7 and hipRTC. It is built with
// the rocm tag and cgo; otherwise its driver only says that it was not built.
//
// The libraries are opened at run time, so building needs no part of ROCm. This backend has run on HIP's real
// runtime over a stand-in for the device, and never on an AMD GPU: "reprise conformance" would qualify it on one.
package rocm

import (
	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform/driver"
)

// Name is the backend's name.
const Name = "rocm"

// Config holds the backend's settings. The zero Config is ready to use.
type Config struct {
	// LibraryPath lists folders to search first for AMD's libraries. It defaults to
	// REPRISE_LIBRARY_PATH.
	LibraryPath []string
}

// New returns the driver. It opens no library until it is first used.
func New(cfg Config) driver.Driver {
	return newDriver(settings.Paths(settings.LibraryPath, cfg.LibraryPath))
}

// CompileCodeObject compiles C++ with hipRTC to a code object for an architecture, such as
// "gfx942". It needs no GPU.
func CompileCodeObject(cfg Config, source []byte, architecture string) ([]byte, error) {
	return compile(settings.Paths(settings.LibraryPath, cfg.LibraryPath), source, architecture)
}
