//go:build cgo && (cuda || rocm)

package gpu

// #include "comm.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/reprise/reprise/backends/internal/gpu/rendezvous"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// collectives implements [driver.Collectives]. It loads the library whenever it is asked for an id or a communicator.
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
		callLock: make(chan struct{}, 1), closed: make(chan error, 1),
	}, nil
}

func bytesOf(id *C.gpu_comm_id) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(id)), C.sizeof_gpu_comm_id)
}

func (cs collectives) NewID() ([]byte, error) { return cs.newID("") }

// newID makes the id of a new group. address is where its ranks meet, or empty if the application passes the id on.
func (cs collectives) newID(address string) ([]byte, error) {
	c, err := cs.open()
	if err != nil {
		return nil, err
	}
	id := new(C.gpu_comm_id)
	err = cs.device.Do(func() error {
		return withAddress(address, func() error { return c.lib.failure(C.gpu_comm_new_id(c.native, id)) })
	})
	if err != nil {
		return nil, err
	}
	return bytesOf(id), nil
}

// idOf returns the id that all the group's ranks have.
func (cs collectives) idOf(ctx context.Context, g driver.Group) (*C.gpu_comm_id, error) {
	var err error
	switch {
	case len(g.ID) > 0:
	case g.Address == addressFromEnv():
		g.ID, err = cs.newID(g.Address) // the library makes the same id on every rank
	default:
		g.ID, err = rendezvous.Meet(ctx, g, func() ([]byte, error) { return cs.newID(g.Address) })
	}
	if err != nil {
		return nil, err
	}
	if len(g.ID) != C.sizeof_gpu_comm_id {
		return nil, fmt.Errorf("%w: an id has %d bytes, not %d", kernel.ErrInvalid, C.sizeof_gpu_comm_id, len(g.ID))
	}
	id := new(C.gpu_comm_id)
	copy(bytesOf(id), g.ID)
	return id, nil
}

func (cs collectives) Join(ctx context.Context, g driver.Group) (driver.Communicator, error) {
	c, err := cs.open()
	if err != nil {
		return nil, err
	}
	c.timeout = g.Timeout
	id, err := cs.idOf(ctx, g)
	if err != nil {
		return nil, err
	}

	err = cs.device.Do(func() error {
		var status C.gpu_status
		err := withAddress(g.Address, func() error {
			status = C.gpu_comm_init(c.native, id, C.int(g.Rank), C.int(g.Size))
			return nil
		})
		if err != nil {
			return err
		}
		return c.await(ctx, status)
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

// addressVariable has the library itself listen at an address. It then takes only an interface on that address's
// subnet, so it is never set here.
const addressVariable = "NCCL_COMM_ID"

// environment guards addressVariable. It is global because the environment belongs to the process.
var environment sync.Mutex

// addressFromEnv returns the address that the user has set in the library's variable, or "".
func addressFromEnv() string {
	environment.Lock()
	defer environment.Unlock()
	return strings.TrimSpace(os.Getenv(addressVariable))
}

// withAddress calls f. If an address is given and addressVariable holds a different one, it unsets the variable
// for the duration of the call.
func withAddress(address string, f func() error) error {
	environment.Lock()
	defer environment.Unlock()
	was, set := os.LookupEnv(addressVariable)
	if !set || address == "" || address == strings.TrimSpace(was) {
		return f()
	}
	if err := os.Unsetenv(addressVariable); err != nil {
		return err
	}
	err := f()
	return errors.Join(err, os.Setenv(addressVariable, was))
}
