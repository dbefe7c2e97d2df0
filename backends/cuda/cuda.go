// Package cuda is the backend for NVIDIA GPUs, over the driver API of CUDA 12.0
// and later. It is built with the cuda tag and cgo; otherwise its driver only
// says that it was not built.
//
// The driver library is opened at run time, so building needs no toolkit. NVRTC
// is needed only for kernels that are given as source alone.
package cuda

import (
	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform/driver"
)

// Name is the backend's name.
const Name = "cuda"

// Config holds the backend's settings. The zero Config is ready to use.
type Config struct {
	// LibraryPath lists folders to search first for NVIDIA's libraries. It
	// defaults to REPRISE_LIBRARY_PATH.
	LibraryPath []string
}

// New returns the driver. It opens no library until it is first used.
func New(cfg Config) driver.Driver {
	return newDriver(settings.Paths(settings.LibraryPath, cfg.LibraryPath))
}

// CompilePTX compiles C++ with NVRTC for a compute capability, such as 80, and
// needs no GPU. A kernel that lists the result in its code runs on machines that
// have the driver alone.
func CompilePTX(cfg Config, source []byte, capability int) ([]byte, error) {
	return compilePTX(settings.Paths(settings.LibraryPath, cfg.LibraryPath), source, capability)
}
