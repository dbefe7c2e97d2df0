// Package assertion lays each failed assertion on a device to its launch, call and stream.
//
// Every asserting launch or replay holds a ticket until it has finished. A kernel reads the
// ticket's number through a pointer into a table of all the numbers. To a graph the ticket is
// therefore one more small input, which is rebound or copied in with the others.
package assertion

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/board"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// TicketBytes is the size of a ticket's number.
const TicketBytes = 4

const tableBytes = TicketBytes * board.Tickets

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
	tickets    []ticket
	issued     int
	seen       uint64 // what the board's count was when it was last read
	closed     bool
	all        Tally
	news       *Failure // for OnFirst
	unreported []*Stream
}

type ticket struct {
	Origin
	submitting bool
	use        order.Use
	counted    int
}

// An Origin is the launch or the replay that holds a ticket.
type Origin struct {
	Call   *Call
	Stream *Stream
	// Graph is set for a replay, and Kernel and Logged for an eager launch.
	Graph  *Graph
	Kernel string
	Logged launchlog.Generation
}

// A Graph holds the entries of a graph's asserting launches, by node.
type Graph struct {
	Name     string
	Launches map[int]launchlog.Entry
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
	t.board, t.addr, t.tickets = board.New(pinned.Host[:size], t.cfg.Stored), pinned.Addr, make([]ticket, board.Tickets)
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

// A Ticket is where in the table a number lies.
type Ticket struct {
	Table  *order.Ref
	Offset int
}

// Addr returns the number's address.
func (t Ticket) Addr() driver.Addr { return t.Table.Storage().Addr + driver.Addr(t.Offset) }

// Issue returns a ticket of a started tracker. The caller submits work that reads it, and then
// calls [Tracker.Submitted]. If every ticket is in flight Issue waits, as a full queue would.
func (t *Tracker) Issue(ctx context.Context, origin Origin) (Ticket, error) {
	for {
		number, ok := t.next(&origin)
		// Polling now and then is what shows the tickets ahead to have finished.
		if !ok || number%(board.Tickets/8) == board.Tickets/8-1 {
			if err := errors.Join(ctx.Err(), t.cfg.Device.Poll()); err != nil && !ok {
				return Ticket{}, err
			}
		}
		if ok {
			return Ticket{t.table, number * TicketBytes}, nil
		}
		runtime.Gosched()
	}
}

func (t *Tracker) next(origin *Origin) (number int, ok bool) {
	t.mu.Lock()
	defer t.unlock()
	for range board.Tickets {
		number = t.issued % board.Tickets
		t.issued++
		k := &t.tickets[number]
		if k.submitting || !k.use.Done() {
			continue
		}
		if t.collect(); k.counted > 0 && !t.closed {
			t.board.Clear(number)
		}
		*k = ticket{Origin: *origin, submitting: true}
		return number, true
	}
	return 0, false
}

// Submitted says when the ticket's work ends. That is the zero Use if it was never enqueued.
func (t *Tracker) Submitted(issued Ticket, use order.Use) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k := &t.tickets[issued.Offset/TicketBytes]
	k.submitting, k.use = false, use
	k.Call.extend(use)
}
