package rig

import (
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Null returns a GPU that accepts everything and does nothing, so that what remains
// of a call's time and allocations is Reprise's own.
func Null() driver.Driver { return new(null) }

// null is every interface of the contract at once.
type null struct{ next atomic.Uint64 }

func (*null) Name() string                      { return "null" }
func (*null) Devices() ([]driver.Info, error)   { return make([]driver.Info, 1), nil }
func (*null) HasContext(int) (bool, error)      { return false, nil }
func (n *null) Open(int) (driver.Device, error) { return n, nil }

func (n *null) Capabilities() driver.Capabilities {
	return driver.Capabilities{
		Async:        true,
		Formats:      []kernel.Format{kernel.PTX, kernel.Source},
		MappedMemory: true,
		NodeUpdate:   true,
		Graphs:       n,
	}
}

func (n *null) Alloc(space driver.Space, size int) (driver.Memory, error) {
	m := driver.Memory{Space: space, Addr: driver.Addr(n.next.Add(1) << 40), Size: size}
	if space == driver.PinnedSpace {
		m.Host = make([]byte, size)
	}
	return m, nil
}

func (*null) Free(driver.Memory) error                               { return nil }
func (*null) FreeMemory() (int, error)                               { return 0, nil }
func (n *null) NewStream() (driver.Stream, error)                    { return n, nil }
func (n *null) NewEvent() (driver.Event, error)                      { return n, nil }
func (n *null) Load(kernel.Code) (driver.Module, error)              { return n, nil }
func (*null) Function(*kernel.Kernel) (driver.Function, error)       { return 1, nil }
func (*null) Submit(driver.Command) error                            { return nil }
func (*null) Record(driver.Event) error                              { return nil }
func (*null) Wait(driver.Event) error                                { return nil }
func (*null) Done() (bool, error)                                    { return true, nil }
func (n *null) BeginCapture() (driver.Capture, error)                { return n, nil }
func (*null) Add(driver.Command, []driver.Node) (driver.Node, error) { return 0, nil }
func (n *null) End() (driver.Graph, error)                           { return n, nil }
func (*null) Abort() error                                           { return nil }
func (*null) Launch(driver.Replay) error                             { return nil }
func (*null) Close() error                                           { return nil }
