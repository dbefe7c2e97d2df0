// Package driver is the contract between Reprise and a backend.
//
// A driver exposes a vendor's primitives and holds no policy. Validation,
// caching, ordering between streams, memory planning and the sync gate are
// added once, by platform.New, so a driver may trust its arguments: no object
// is used after it is closed, and each is closed exactly once, before its owner.
//
// Every method may be called from any goroutine, and concurrently unless its
// comment says otherwise. None may keep its slice or command arguments after
// it returns, and none may wait for the device unless its comment says so.
//
// These interfaces never gain methods. A new ability is a new field of
// [Capabilities].
package driver

import "github.com/reprise/reprise/platform/kernel"

// A Driver is one backend. It holds nothing that needs releasing until a
// device is opened.
type Driver interface {
	// Name is the backend's short, lower-case name.
	Name() string
	// Devices lists the visible devices and creates no context. If there is
	// none, the error is an [*UnavailableError] that says why, and the next call
	// looks again.
	Devices() ([]Info, error)
	// HasContext reports whether the device at that index of Devices has a context in
	// this process, as far as the vendor tells. It creates none.
	HasContext(index int) (bool, error)
	// Open gives the device at that index of Devices a context.
	Open(index int) (Device, error)
}

// Info describes a device.
type Info struct {
	Name          string `json:"name"`
	UUID          string `json:"uuid"`
	PCI           string `json:"pci,omitempty"`
	Architecture  string `json:"architecture"`
	WarpSize      int    `json:"warp_size"`
	Memory        int    `json:"memory_bytes"`
	DriverVersion string `json:"driver_version"`
	// Multiprocessors counts NVIDIA's streaming multiprocessors, or AMD's compute units. It is 0 if that is not known.
	Multiprocessors int `json:"multiprocessors,omitempty"`
}

// A Device is an open context.
type Device interface {
	// Capabilities must give the same answer every time.
	Capabilities() Capabilities

	// Alloc returns size bytes, size > 0, aligned to [Alignment].
	Alloc(space Space, size int) (Memory, error)
	// Free releases memory that no unfinished work uses. It may wait for the
	// device, and is never called while a capture is open.
	Free(Memory) error
	// FreeMemory returns how many bytes of device memory are still to be had.
	FreeMemory() (int, error)

	// NewStream returns a stream that is not ordered against any other.
	NewStream() (Stream, error)
	NewEvent() (Event, error)
	// Load readies code in one of Capabilities.Formats. It may wait for the
	// device.
	Load(kernel.Code) (Module, error)

	// Close lets go of the context without resetting it.
	Close() error
}

// Alignment is the least alignment of an allocation, in bytes.
const Alignment = 256

// An Addr is an address on the device.
type Addr uint64

// A Space is a kind of memory.
type Space uint8

// The kinds of memory.
const (
	DeviceSpace Space = iota
	// PinnedSpace is page-locked host memory, which the device copies to and
	// from without blocking the host.
	PinnedSpace
)

// Memory is one allocation.
type Memory struct {
	Space Space
	Addr  Addr
	Size  int
	// Host is the host's view of pinned memory, and otherwise nil.
	Host []byte
}

// A Stream runs its work in the order of submission. Calls to Submit, Wait and
// [Graph.Launch] for one stream never overlap, but Record may overlap them.
type Stream interface {
	// Submit enqueues a command. It may block while the queue is full.
	Submit(Command) error
	// Record makes the event stand for all the work submitted so far.
	Record(Event) error
	// Wait holds later work back until what the event now stands for has
	// finished. The event may be recorded again once Wait returns.
	Wait(Event) error
	// Close is called after the stream's work has finished, or the device has
	// been lost.
	Close() error
}

// An Event is a point in a stream. It is recorded before it is otherwise used,
// and may outlive that stream.
type Event interface {
	// Done reports whether the work before the point has finished, or the
	// error that stopped it. It is the only way that the host ever waits.
	Done() (bool, error)
	Close() error
}

// A Module is loaded code.
type Module interface {
	// Function finds the kernel's entry point.
	Function(*kernel.Kernel) (Function, error)
	Close() error
}

// A Function is a driver's own handle to an entry point. It lives as long as
// its module.
type Function uintptr
