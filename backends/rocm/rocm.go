// Package rocm is the backend for AMD GPUs. It is not built in any configuration,
// and its driver says so.
package rocm

import (
	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
)

// Name is the backend's name.
const Name = "rocm"

// Config holds the backend's settings. The zero Config is ready to use.
type Config struct {
	// LibraryPath lists folders to search first for AMD's libraries. It defaults
	// to REPRISE_LIBRARY_PATH.
	LibraryPath []string
}

// New returns the driver.
func New(Config) driver.Driver { return unbuilt{gpu.Unbuilt{Backend: Name}} }

type unbuilt struct{ gpu.Unbuilt }

func (unbuilt) Devices() ([]driver.Info, error) {
	return nil, &driver.UnavailableError{Backend: Name, State: driver.NotBuilt, Advice: "this version has no ROCm backend"}
}
