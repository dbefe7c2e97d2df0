//go:build cgo && (cuda || rocm)

package gpu

// #include "comm.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// collectives looks for the library whenever it is asked for an id or a communicator.
type collectives struct {
	device *device
	dirs   []string
}

func (cs collectives) open() (*communicator, error) {
	lib, err := cs.device.vendor.Collectives.load(cs.dirs)
	if err != nil {
		return nil, err
	}
	return &communicator{
		device: cs.device, lib: lib, native: &C.gpu_comm{api: lib.api},
		turn: make(chan struct{}, 1), ended: make(chan error, 1),
	}, nil
}

func bytesOf(id *C.gpu_comm_id) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(id)), C.sizeof_gpu_comm_id)
}

func (cs collectives) NewID() ([]byte, error) {
	c, err := cs.open()
	if err != nil {
		return nil, err
	}
	id := new(C.gpu_comm_id)
	err = cs.device.Do(func() error {
		return meetingAt("", func() error { return c.lib.failure(C.gpu_comm_new_id(c.native, id)) })
	})
	if err != nil {
		return nil, err
	}
	return bytesOf(id), nil
}

func (cs collectives) Join(ctx context.Context, g driver.Group) (driver.Communicator, error) {
	c, err := cs.open()
	if err != nil {
		return nil, err
	}
	c.timeout = g.Timeout
	id := new(C.gpu_comm_id)
	if copy(bytesOf(id), g.ID); len(g.ID) != 0 && len(g.ID) != C.sizeof_gpu_comm_id {
		return nil, fmt.Errorf("%w: an id has %d bytes, not %d", kernel.ErrInvalid, C.sizeof_gpu_comm_id, len(g.ID))
	}

	err = cs.device.Do(func() error {
		var status C.gpu_status
		err := meetingAt(g.Address, func() error {
			if len(g.ID) == 0 {
				status = C.gpu_comm_new_id(c.native, id)
			}
			if status.code == 0 {
				status = C.gpu_comm_init(c.native, id, C.int(g.Rank), C.int(g.Size))
			}
			return nil
		})
		if err != nil {
			return err
		}
		return c.finish(ctx, status)
	})
	if err == nil {
		return c, nil
	}
	if c.native.handle != 0 {
		c.Abort()
		err = errors.Join(err, c.Close())
	}
	return nil, err
}

// addressVariable is the library's only way to be told where rank 0 listens. The environment
// belongs to the process, and so does the lock.
const addressVariable = "NCCL_COMM_ID"

var environment sync.Mutex

// meetingAt calls f with the library's variable set to address, unless that is empty.
func meetingAt(address string, f func() error) (err error) {
	environment.Lock()
	defer environment.Unlock()
	was, set := os.LookupEnv(addressVariable)
	if address == "" || address == was {
		return f()
	}
	if err := os.Setenv(addressVariable, address); err != nil {
		return err
	}
	if err = f(); set {
		return errors.Join(err, os.Setenv(addressVariable, was))
	}
	return errors.Join(err, os.Unsetenv(addressVariable))
}
