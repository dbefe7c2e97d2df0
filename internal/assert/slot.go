package assert

import (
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

	submissions atomic.Uint64 // equal to state.generation once the work has been submitted
	state       *callState
	next        *Slot
	counted     int
	origin      Origin
}

// Call returns the call that holds the slot. It is valid until [Tracker.Submitted].
func (s *Slot) Call() Call { return s.origin.Call }

// An Origin is the launch or the replay that holds a slot.
type Origin struct {
	// Call is zero for a replay outside any step, which gets one from the slot.
	Call   Call
	Stream *Stream
	// Graph is set for a replay, and Kernel and Logged for an eager launch.
	Graph  *GraphLaunches
	Kernel string
	Logged launchlog.Generation
}

// GraphLaunches holds the entries of a graph's asserting launches, by node.
type GraphLaunches struct {
	Name     string
	Launches map[int]launchlog.Entry
}

// batch is how many slots are made before the device is polled, which is what shows that older
// ones have finished.
const batch = 256

// Acquire returns a slot of a started tracker. The caller submits work under it, and then
// calls [Tracker.Submitted]. If every slot is in flight Acquire waits, as a full queue would.
func (t *Tracker) Acquire(ctx context.Context, origin *Origin) (*Slot, error) {
	for polled := false; ; polled = true {
		slot := t.next(origin, polled)
		if slot != nil {
			return slot, nil
		}
		err := t.cfg.Device.Poll()
		if !polled {
			continue // a slot can probably be made, and the submission will meet any error that concerns it
		}
		if err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		time.Sleep(time.Millisecond)
	}
}

// next returns nil if the device must be polled first. It reuses slots, the newest first, so that they
// stay in the host's caches.
func (t *Tracker) next(origin *Origin, polled bool) (slot *Slot) {
	t.mu.Lock()
	defer t.unlock()
	switch made := len(t.slots); {
	case made == 0:
		slot = t.add()
	case !polled && t.newest.idle():
		// After polling, the ring must advance instead, or the next launch would find no free slot and poll again.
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
	t.newest = slot
	slot.origin = *origin
	slot.state.generation++
	if origin.Call.IsZero() {
		slot.origin.Call = Call{slot.state, slot.state.generation}
	}
	return slot
}

// findIdle goes once round the ring, and stops at an idle slot if there is one.
func (t *Tracker) findIdle() bool {
	for range t.slots {
		t.newest = t.newest.next
		if t.newest.idle() {
			return true
		}
	}
	return false
}

func (s *Slot) idle() bool {
	return s.submissions.Load() == s.state.generation && s.state.first[0].Done()
}

// reuse reads the failures of an idle slot's last use. If there were any, that call keeps the state, and the slot gets
// a new one.
func (t *Tracker) reuse(slot *Slot) *Slot {
	t.collect()
	if slot.counted > 0 {
		slot.state = newCallState(slot.state.generation)
		slot.counted = 0
		if !t.closed {
			t.buffer.Clear(slot.Number)
		}
	}
	return slot
}

// add puts a new slot in the ring. Now and then it goes in behind the oldest, which a
// stalled stream could otherwise keep at the front for ever.
func (t *Tracker) add() *Slot {
	slot := &Slot{Number: len(t.slots), state: newCallState(0)}
	t.slots = append(t.slots, slot)
	if t.newest == nil {
		slot.next = slot
		return slot
	}
	if len(t.slots)%16 == 0 {
		t.newest = t.newest.next
	}
	slot.next = t.newest.next
	t.newest.next = slot
	return slot
}

// Submitted says when the slot's work ends. That is the zero Fence if it was never enqueued.
func (t *Tracker) Submitted(slot *Slot, fence order.Fence) {
	if step := slot.origin.Call.state; step != slot.state {
		t.mu.Lock()
		step.lastFences.Add(fence)
		t.mu.Unlock()
	}
	slot.state.first[0] = fence
	slot.submissions.Add(1)
}
