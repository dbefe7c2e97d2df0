// Package assert traces each failed assertion on a device to its launch, its call and its stream.
//
// Every asserting launch or replay holds a numbered slot until it has finished. Kernels count their failures under that
// number in the failure buffer, which is pinned memory that package wire lays out.
package assert

import (
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/assert/wire"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// Config sets a tracker up.
type Config struct {
	Device *order.Device
	Native driver.Device
	Log    *launchlog.Log
	// Stored is how many failures the failure buffer, and each Failures, keeps whole.
	Stored int
	// OnFirst hears of the device's first failure.
	OnFirst func(Failure)
}

// A Tracker is safe for concurrent use. It holds no memory until it is started.
type Tracker struct {
	cfg      Config
	starting sync.Mutex
	started  atomic.Bool
	buffer   wire.FailureBuffer
	addr     driver.Addr

	mu              sync.Mutex // guards the rest, and every Failures
	slots           []*Slot    // by number, as many as have been needed at once
	newest          *Slot      // the last in a ring of them all, in the order of their issue
	seen            uint64     // what the failure buffer's count was when it was last read
	closed          bool
	all             Failures
	firstFailure    *Failure  // for OnFirst
	unreported      []*Stream // those with failures that no sync has reported
	ofClosedStreams Failures  // the same, from closed streams
}

// New returns a tracker.
func New(cfg Config) *Tracker { return &Tracker{cfg: cfg} }

// Start gets the failure buffer, if that has not been done, and returns its address.
func (t *Tracker) Start() (driver.Addr, error) {
	if t.started.Load() {
		return t.addr, nil
	}
	t.starting.Lock()
	defer t.starting.Unlock()
	if t.started.Load() {
		return t.addr, nil
	}
	err := t.cfg.Device.Call(t.start)
	return t.addr, err
}

// Route returns the address of the route for an eager launch under the slot.
func (t *Tracker) Route(slot *Slot) driver.Addr {
	return t.addr + driver.Addr(wire.RouteOffset(t.cfg.Stored, slot.Number))
}

// start bypasses the allocator, whose figures are the application's own.
func (t *Tracker) start() error {
	memory, err := t.cfg.Native.Alloc(driver.PinnedSpace, wire.Size(t.cfg.Stored))
	if err != nil {
		return err
	}
	t.buffer = wire.New(memory.Host, uint64(memory.Addr), t.cfg.Stored)
	t.addr = memory.Addr
	t.started.Store(true)
	t.cfg.Device.Own(order.CloserFunc(func() error {
		t.mu.Lock()
		defer t.unlock()
		t.collect()
		t.closed = true
		return t.cfg.Native.Free(memory)
	}))
	return nil
}
