package assertion

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"

	"github.com/reprise/reprise/internal/board"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
)

// A Ticket is a number that one launch or replay at a time holds.
type Ticket struct {
	Number int

	origin      Origin
	issues      uint32
	submissions atomic.Uint32 // equal to issues once use is set
	use         order.Use
	counted     int
	next        *Ticket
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

// pollEvery is how many tickets are made between polls of the device, which are what shows
// that older ones have finished.
const pollEvery = 256

// Issue returns a ticket of a started tracker. The caller submits work under it, and then
// calls [Tracker.Submitted]. If every ticket is in flight Issue waits, as a full queue would.
func (t *Tracker) Issue(ctx context.Context, origin *Origin) (*Ticket, error) {
	for {
		k, poll := t.next(origin)
		if !poll {
			return k, nil
		}
		if err := cmp.Or(t.cfg.Device.Poll(), ctx.Err()); k != nil {
			return k, nil // the submission will meet any error itself
		} else if err != nil {
			return nil, err
		}
		runtime.Gosched()
	}
}

// next reuses the oldest ticket if it can, so that the few in use stay in the host's caches.
func (t *Tracker) next(origin *Origin) (k *Ticket, poll bool) {
	t.mu.Lock()
	defer t.unlock()
	switch {
	case t.newest != nil && t.newest.next.idle():
		k = t.newest.next
		if t.collect(); k.counted > 0 && !t.closed {
			t.board.Clear(k.Number)
		}
	case len(t.tickets) < board.Tickets:
		k = t.add()
		poll = len(t.tickets)%pollEvery == 0
	default:
		t.newest = t.newest.next
		return nil, true
	}
	t.newest, k.origin, k.counted = k, *origin, 0
	k.issues++
	return k, poll
}

func (k *Ticket) idle() bool { return k.submissions.Load() == k.issues && k.use.Done() }

// add puts a new ticket in the circle. Now and then it goes in behind the oldest, which a
// stalled stream could otherwise keep at the front for ever.
func (t *Tracker) add() *Ticket {
	k := &Ticket{Number: len(t.tickets)}
	if t.tickets = append(t.tickets, k); t.newest == nil {
		k.next = k
		return k
	}
	if len(t.tickets)%16 == 0 {
		t.newest = t.newest.next
	}
	k.next, t.newest.next = t.newest.next, k
	return k
}

// Submitted says when the ticket's work ends. That is the zero Use if it was never enqueued.
func (t *Tracker) Submitted(k *Ticket, use order.Use) {
	if call := k.origin.Call; call.ends == nil {
		call.end = use
	} else {
		t.mu.Lock()
		call.extend(use)
		t.mu.Unlock()
	}
	k.use = use
	k.submissions.Add(1)
}
