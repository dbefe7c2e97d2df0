// Package sim is a strict simulated GPU, for tests.
//
// It runs kernels' Go bodies, but as a GPU would: work sits in queues, and runs
// only while the host waits or polls, in an order that a seed chooses. Fresh and
// freed memory is poisoned. It has events and native graphs, and a device is lost,
// with an error that names the Go lines, when
//
//   - a kernel's body panics, or changes a tensor that it declared read-only;
//   - work uses freed memory, or memory is freed while work may still use it;
//   - two unordered pieces of work touch the same bytes, and one of them writes;
//   - a kernel starts early behind anything but one kernel, or its code never awaits its inputs;
//   - the host reads or writes pinned memory without waiting for the work on it;
//   - the ranks of a group make different collectives;
//   - the driver contract is broken, as by using a closed stream.
//
// The ranks of a group are devices of one [Driver], each with a goroutine of its own.
//
// A time measured on sim says nothing about a GPU.
package sim

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Name is the backend's name.
const Name = "sim"

// Config describes the simulated machine. The zero Config is ready to use.
type Config struct {
	// Devices defaults to 2.
	Devices int
	// Memory is each device's, in bytes. It defaults to 1.5 GiB.
	Memory int
	// Seed chooses how the work of different streams interleaves.
	Seed uint64
	// Inject, if set, is called before each driver call, with the name of its
	// interface and method in package driver, as in "Stream.Submit". An error fails
	// the call; one that wraps [driver.ErrDeviceLost] is fatal. A call that releases
	// something still does.
	Inject func(call string) error
}

// A Driver is a simulated machine.
type Driver struct {
	cfg     Config
	live    atomic.Int64
	handles atomic.Uintptr
	foreign sync.Map // from a native stream to its *foreignCall
	events  sync.Map // from a native event to its *event
	watches sync.Map // from a thread to the *[]string of its innermost Watch

	mu     sync.Mutex
	opened map[int]int       // by device
	groups map[string]*group // those that are still forming, by id or address
}

// New returns a machine.
func New(cfg Config) *Driver {
	cfg.Devices = cmp.Or(cfg.Devices, 2)
	cfg.Memory = cmp.Or(cfg.Memory, 3<<29)
	d := &Driver{cfg: cfg, opened: map[int]int{}, groups: map[string]*group{}}
	d.handles.Store(lastDefaultStream)
	return d
}

// Name returns [Name].
func (*Driver) Name() string { return Name }

// Devices lists the simulated devices.
func (d *Driver) Devices() ([]driver.Info, error) {
	if d.cfg.Devices < 0 || d.cfg.Memory < 0 {
		return nil, fmt.Errorf("%w: sim cannot have %d devices of %d bytes",
			kernel.ErrInvalid, d.cfg.Devices, d.cfg.Memory)
	}
	if err := d.inject("Driver.Devices"); err != nil {
		return nil, err
	}
	infos := make([]driver.Info, d.cfg.Devices)
	for i := range infos {
		infos[i] = driver.Info{
			Name: "simulated GPU", UUID: fmt.Sprintf("sim-%d", i), Architecture: Name, WarpSize: 32,
			Memory: d.cfg.Memory, DriverVersion: Name, Multiprocessors: 4,
		}
	}
	return infos, nil
}

// HasContext reports whether the device is open.
func (d *Driver) HasContext(index int) (bool, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.opened[index] > 0, nil
}

func (d *Driver) count(index, opens int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.opened[index] += opens
}

// Open opens a device.
func (d *Driver) Open(index int) (driver.Device, error) {
	if err := d.inject("Driver.Open"); err != nil {
		return nil, err
	}
	d.count(index, 1)
	return newDevice(d, index), nil
}

// Live returns how many devices, allocations, streams, events, captures, graphs and
// communicators have not been released. It is 0 once a platform has been closed.
func (d *Driver) Live() int { return int(d.live.Load()) }

func (d *Driver) inject(call string) error {
	if d.cfg.Inject == nil {
		return nil
	}
	return d.cfg.Inject(call)
}
