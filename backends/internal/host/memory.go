// Package host runs commands on the CPU, for the backends that have no GPU.
package host

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
)

// Memory is an address space over Go memory. It is safe for concurrent use.
type Memory struct {
	// Capacity bounds each space.
	Capacity int
	// Address, if set, chooses each region's address. Otherwise that is the real
	// address of its bytes.
	Address func(size int) driver.Addr

	mu      sync.RWMutex
	regions []*Region // in order of address
	used    [2]int    // by driver.Space
}

// Alloc returns a new, zeroed region.
func (m *Memory) Alloc(space driver.Space, size int) (*Region, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if left := m.Capacity - m.used[space]; size > left {
		return nil, fmt.Errorf("%w: %d of %d bytes are left", driver.ErrOutOfMemory, left, m.Capacity)
	}
	m.used[space] += size

	padded := make([]byte, size+driver.Alignment)
	start := driver.Addr(uintptr(unsafe.Pointer(&padded[0])))
	skip := -start % driver.Alignment
	r := &Region{
		Memory: driver.Memory{Space: space, Addr: start + skip, Size: size},
		bytes:  padded[skip:][:size:size],
	}
	if m.Address != nil {
		r.Addr = m.Address(size)
	}
	if space == driver.PinnedSpace {
		r.Host = r.bytes
	}
	at, _ := m.search(r.Addr)
	m.regions = slices.Insert(m.regions, at, r)
	return r, nil
}

// Free releases the region that begins at addr, and returns it.
func (m *Memory) Free(addr driver.Addr) (*Region, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at, found := m.search(addr)
	if !found {
		return nil, fmt.Errorf("freeing %#x, which is not allocated", addr)
	}
	r := m.regions[at]
	m.regions = slices.Delete(m.regions, at, at+1)
	m.used[r.Space] -= r.Size
	return r, nil
}

// Left returns the device memory that is not allocated.
func (m *Memory) Left() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.Capacity - m.used[driver.DeviceSpace]
}

// Find returns the region that holds all the size bytes at addr.
func (m *Memory) Find(addr driver.Addr, size int) (*Region, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	at, found := m.search(addr)
	if !found {
		at--
	}
	if at < 0 || addr+driver.Addr(size) > m.regions[at].Addr+driver.Addr(m.regions[at].Size) {
		return nil, fmt.Errorf("the %d bytes at %#x have been freed, or were never allocated", size, addr)
	}
	return m.regions[at], nil
}

// Bytes returns the size bytes at addr.
func (m *Memory) Bytes(addr driver.Addr, size int) ([]byte, error) {
	if size == 0 {
		return nil, nil
	}
	r, err := m.Find(addr, size)
	if err != nil {
		return nil, err
	}
	return r.Bytes(addr, size), nil
}

func (m *Memory) search(addr driver.Addr) (int, bool) {
	byAddress := func(r *Region, addr driver.Addr) int { return cmp.Compare(r.Addr, addr) }
	return slices.BinarySearchFunc(m.regions, addr, byAddress)
}
