package assertion

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/internal/board"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
)

// A Ticket is a number that one launch or replay at a time holds.
type Ticket struct {
	Number int

	submissions atomic.Uint64 // equal to own.turn once own's end is set
	own         *account
	next        *Ticket
	counted     int
	origin      Origin
}

// Call returns the call that the ticket was issued to. It may be asked until [Tracker.Submitted].
func (k *Ticket) Call() Call { return k.origin.Call }

// An Origin is the launch or the replay that holds a ticket.
type Origin struct {
	// Call is zero for a lone replay, which the ticket then gives one.
	Call   Call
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

// batch is how many tickets are made before the device is polled, which is what shows that older
// ones have finished.
const batch = 256

// Issue returns a ticket of a started tracker. The caller submits work under it, and then
// calls [Tracker.Submitted]. If every ticket is in flight Issue waits, as a full queue would.
func (t *Tracker) Issue(ctx context.Context, origin *Origin) (*Ticket, error) {
	for polled := false; ; polled = true {
		if k := t.next(origin, polled); k != nil {
			return k, nil
		}
		err := cmp.Or(t.cfg.Device.Poll(), ctx.Err())
		if !polled {
			continue // a ticket can probably be made, and the submission will meet any error that concerns it
		}
		if err != nil {
			return nil, err
		}
		time.Sleep(time.Millisecond)
	}
}

// next returns nil if the device must be polled first. It reuses tickets, the newest first, so that they
// stay in the host's caches.
func (t *Tracker) next(origin *Origin, polled bool) (k *Ticket) {
	t.mu.Lock()
	defer t.unlock()
	switch made := len(t.tickets); {
	case made == 0:
		k = t.add()
	case !polled && t.newest.idle(): // after a poll the circle must move on, or the next launch polls too
		k = t.reuse(t.newest)
	case t.newest.next.idle():
		k = t.reuse(t.newest.next)
	case made == board.Tickets:
		if !polled || !t.findIdle() {
			return nil
		}
		k = t.reuse(t.newest)
	case made%batch == 0 && !polled:
		return nil
	default:
		k = t.add()
	}
	t.newest, k.origin = k, *origin
	if k.own.turn++; origin.Call.IsZero() {
		k.origin.Call = Call{k.own, k.own.turn}
	}
	return k
}

// findIdle goes once round the circle, and stops at an idle ticket if there is one.
func (t *Tracker) findIdle() bool {
	for range t.tickets {
		t.newest = t.newest.next
		if t.newest.idle() {
			return true
		}
	}
	return false
}

func (k *Ticket) idle() bool { return k.submissions.Load() == k.own.turn && k.own.first[0].Done() }

// reuse settles an idle ticket's last use. If that failed, its call keeps the account.
func (t *Tracker) reuse(k *Ticket) *Ticket {
	if t.collect(); k.counted > 0 {
		k.own, k.counted = newAccount(k.own.turn), 0
		if !t.closed {
			t.board.Clear(k.Number)
		}
	}
	return k
}

// add puts a new ticket in the circle. Now and then it goes in behind the oldest, which a
// stalled stream could otherwise keep at the front for ever.
func (t *Tracker) add() *Ticket {
	k := &Ticket{Number: len(t.tickets), own: newAccount(0)}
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
	if step := k.origin.Call.account; step != k.own {
		t.mu.Lock()
		step.ends.Add(use)
		t.mu.Unlock()
	}
	k.own.first[0] = use
	k.submissions.Add(1)
}
