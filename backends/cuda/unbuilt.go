//go:build !cuda || !cgo

package cuda

import (
	"github.com/reprise/reprise/backends/internal/gpu"
	"github.com/reprise/reprise/platform/driver"
)

func newDriver([]string) driver.Driver { return gpu.Unbuilt{Backend: Name} }

func compilePTX([]string, []byte, int) ([]byte, error) { return nil, gpu.Unbuilt{Backend: Name}.Err() }
