package main

import (
	"fmt"
	"sync"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

const (
	deviceCount = 2
	capacity    = 3 << 29
	// An address is an allocation's number, and then this many bits of offset.
	offsetBits = 32
)

type abacus struct{}

func (abacus) Name() string { return "abacus" }

func (abacus) Devices() ([]driver.Info, error) {
	infos := make([]driver.Info, deviceCount)
	for i := range infos {
		infos[i] = driver.Info{
			Name: "Abacus", UUID: fmt.Sprint("abacus-", i), Architecture: "rpn", WarpSize: 1, Memory: capacity, DriverVersion: "1",
		}
	}
	return infos, nil
}

// HasContext may say no: the platform knows which devices it has opened itself.
func (abacus) HasContext(int) (bool, error) { return false, nil }

func (abacus) Open(int) (driver.Device, error) { return &device{memory: map[driver.Addr][]byte{}}, nil }

// collected is for objects that hold nothing but Go memory.
type collected struct{}

func (collected) Close() error { return nil }

type device struct {
	collected

	mu       sync.Mutex
	memory   map[driver.Addr][]byte
	last     driver.Addr
	used     int
	programs []program // by driver.Function
	fault    error
}

func (d *device) Capabilities() driver.Capabilities {
	return driver.Capabilities{Async: true, MappedMemory: true, Formats: []kernel.Format{format}, Graphs: d}
}

func (d *device) Alloc(space driver.Space, size int) (driver.Memory, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if size > capacity-d.used {
		return driver.Memory{}, driver.ErrOutOfMemory
	}
	d.used += size
	d.last += 1 << offsetBits
	d.memory[d.last] = make([]byte, size)
	m := driver.Memory{Space: space, Addr: d.last, Size: size}
	if space == driver.PinnedSpace {
		m.Host = d.memory[m.Addr]
	}
	return m, nil
}

func (d *device) Free(m driver.Memory) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.used -= m.Size
	delete(d.memory, m.Addr)
	return nil
}

func (d *device) FreeMemory() (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return capacity - d.used, nil
}

func (d *device) bytes(addr driver.Addr, size int) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	offset := addr % (1 << offsetBits)
	return d.memory[addr-offset][offset:][:size]
}

// fail keeps the first fault, and returns it. err may be nil.
func (d *device) fail(err error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fault == nil {
		d.fault = err
	}
	return d.fault
}
