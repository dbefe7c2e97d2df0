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

// Import checks every allocation that the range touches, since a library that maps memory may use several.
func (d *device) Import(addr driver.Addr, size int) error {
	end := addr + driver.Addr(size)
	for at := addr; at < end; {
		var found C.gpu_allocation
		err := d.check(C.gpu_find_allocation(d.c, C.gpu_addr(at), &found))
		switch {
		case errors.Is(err, driver.ErrDeviceLost):
			return err
		case err != nil || driver.Addr(found.end) <= at:
			return errors.Join(fmt.Errorf("%w: byte %d of it is not device memory", kernel.ErrInvalid, at-addr), err)
		case found.managed != 0: // any device can use it
		case found.memory_type == C.GPU_MEMORY_HOST:
			return fmt.Errorf("%w: it is pinned host memory, not device memory", kernel.ErrInvalid)
		case found.device >= 0 && int(found.device) != d.index:
			return fmt.Errorf("%w: it is on device %d", kernel.ErrInvalid, found.device)
		}
		at = driver.Addr(found.end)
	}
	return nil
}
