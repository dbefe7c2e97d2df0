package assert

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/internal/assert/wire"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
)

// A Slot is a number that one launch or replay at a time holds.
type Slot struct {
	Number int

	submissions atomic.Uint64 // equal to own.turn once own's end is set
	state       *callState
	next        *Slot
	counted     int
	origin      Origin
}

// Call returns the call that the ticket was issued to. It may be asked until [Tracker.Submitted].
func (slot *Slot) Call() Call { return slot.origin.Call }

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

// Acquire returns a ticket of a started tracker. The caller submits work under it, and then
// calls [Tracker.Submitted]. If every ticket is in flight Issue waits, as a full queue would.
func (t *Tracker) Acquire(ctx context.Context, origin *Origin) (*Slot, error) {
	for polled := false; ; polled = true {
		if slot := t.next(origin, polled); slot != nil {
			return slot, nil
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
func (t *Tracker) next(origin *Origin, polled bool) (slot *Slot) {
	t.mu.Lock()
	defer t.unlock()
	switch made := len(t.slots); {
	case made == 0:
		slot = t.add()
	case !polled && t.newest.idle(): // after a poll the circle must move on, or the next launch polls too
		slot = t.reuse(t.newest)
	case t.newest.next.idle():
		slot = t.reuse(t.newest.next)
	case made == wire.Slots:
		if !polled || !t.findIdle() {
			return nil
		}
		slot = t.reuse(t.newest)
	case made%batch == 0 && !polled:
		return nil
	default:
		slot = t.add()
	}
	t.newest, slot.origin = slot, *origin
	if slot.state.generation++; origin.Call.IsZero() {
		slot.origin.Call = Call{slot.state, slot.state.generation}
	}
	return slot
}

// findIdle goes once round the circle, and stops at an idle ticket if there is one.
func (t *Tracker) findIdle() bool {
	for range t.slots {
		t.newest = t.newest.next
		if t.newest.idle() {
			return true
		}
	}
	return false
}

func (slot *Slot) idle() bool {
	return slot.submissions.Load() == slot.state.generation && slot.state.first[0].Done()
}

// reuse settles an idle ticket's last use. If that failed, its call keeps the account.
func (t *Tracker) reuse(slot *Slot) *Slot {
	if t.collect(); slot.counted > 0 {
		slot.state, slot.counted = newCallState(slot.state.generation), 0
		if !t.closed {
			t.buffer.Clear(slot.Number)
		}
	}
	return slot
}

// add puts a new ticket in the circle. Now and then it goes in behind the oldest, which a
// stalled stream could otherwise keep at the front for ever.
func (t *Tracker) add() *Slot {
	slot := &Slot{Number: len(t.slots), state: newCallState(0)}
	if t.slots = append(t.slots, slot); t.newest == nil {
		slot.next = slot
		return slot
	}
	if len(t.slots)%16 == 0 {
		t.newest = t.newest.next
	}
	slot.next, t.newest.next = t.newest.next, slot
	return slot
}

// Submitted says when the ticket's work ends. That is the zero Use if it was never enqueued.
func (t *Tracker) Submitted(slot *Slot, fence order.Fence) {
	if step := slot.origin.Call.state; step != slot.state {
		t.mu.Lock()
		step.lastFences.Add(fence)
		t.mu.Unlock()
	}
	slot.state.first[0] = fence
	slot.submissions.Add(1)
}
