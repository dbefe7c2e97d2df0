// Package assertion lays each failed assertion on a device to its launch, call and stream.
//
// Every asserting launch or replay holds a ticket until it has finished. A kernel reads the
// ticket's number through a pointer into a table of all the numbers. To a graph the ticket is
// therefore one more small input, which is rebound or copied in with the others.
package assertion

import (
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/board"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

const (
	numberBytes = 4
	tableBytes  = numberBytes * board.Tickets
)

// Config sets a tracker up.
type Config struct {
	Device *order.Device
	Native driver.Device
	Log    *launchlog.Log
	// Stored is how many failures the board, and each tally, keeps whole.
	Stored int
	// OnFirst hears of the device's first failure.
	OnFirst func(Failure)
}

// A Tracker is safe for concurrent use. It holds no memory until it is started.
type Tracker struct {
	cfg      Config
	starting sync.Mutex
	started  atomic.Bool
	board    board.Board
	addr     driver.Addr
	table    *order.Ref

	mu         sync.Mutex // guards the rest, and every Tally
	tickets    []*Ticket  // by number, as many as have been needed at once
	newest     *Ticket    // the last in a circle of them all, in the order of their issue
	seen       uint64     // what the board's count was when it was last read
	closed     bool
	all        Tally
	news       *Failure // for OnFirst
	unreported []*Stream
}

// New returns a tracker.
func New(cfg Config) *Tracker { return &Tracker{cfg: cfg} }

// Start gets the board and the table, if that has not been done, and returns the board's address.
func (t *Tracker) Start(s *order.Stream) (driver.Addr, error) {
	if t.started.Load() {
		return t.addr, nil
	}
	t.starting.Lock()
	defer t.starting.Unlock()
	if t.started.Load() {
		return t.addr, nil
	}
	err := t.cfg.Device.Call(func() error { return t.start(s) })
	t.started.Store(err == nil)
	return t.addr, err
}

func (t *Tracker) start(s *order.Stream) error {
	size := board.Size(t.cfg.Stored)
	pinned, err := t.alloc(driver.PinnedSpace, size+tableBytes)
	if err != nil {
		return err
	}
	table, err := t.alloc(driver.DeviceSpace, tableBytes)
	if err != nil {
		return err
	}
	numbers := make([]int32, board.Tickets)
	for i := range numbers {
		numbers[i] = int32(i)
	}
	copy(pinned.Host[size:], kernel.Bytes(numbers))
	t.board, t.addr = board.New(pinned.Host[:size], t.cfg.Stored), pinned.Addr
	t.table = t.cfg.Device.Borrow(table.Addr, tableBytes, nil)
	upload := &driver.Copy{Transfer: driver.Transfer{Dst: table.Addr, Src: pinned.Addr + driver.Addr(size), Size: tableBytes}}
	_, err = s.Submit(order.Job{}, upload, order.Touch{Ref: t.table, Write: true})
	return err
}

// alloc bypasses the allocator, whose figures are the user's own.
func (t *Tracker) alloc(space driver.Space, size int) (driver.Memory, error) {
	memory, err := t.cfg.Native.Alloc(space, size)
	if err == nil {
		t.cfg.Device.Own(closer(func() error {
			t.mu.Lock()
			defer t.unlock()
			t.collect()
			t.closed = true
			return t.cfg.Native.Free(memory)
		}))
	}
	return memory, err
}

type closer func() error

func (c closer) Close() error { return c() }
