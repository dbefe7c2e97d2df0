//go:build !rocm || !cgo

package rocm

import (
	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
)

func newDriver([]string) driver.Driver { return gpu.Unbuilt{Backend: Name} }

func compile([]string, []byte, string) ([]byte, error) { return nil, gpu.Unbuilt{Backend: Name}.Err() }
