package assert

import "github.com/reprise/reprise/internal/order"

// A Call is the work behind some tensors: a step, or a replay that is no part of one. The zero Call
// has no assertions.
type Call struct {
	state      *callState
	generation uint64
}

// A callState is what is known of a call. A step has its own. A replay outside any step reuses its slot's state, to
// avoid allocating. Reusing the slot increments its generation, so a Call with an older one is known to have passed.
type callState struct {
	generation uint64
	failures   *Failures
	lastFences order.FenceList // a step may use several streams
	first      [1]order.Fence  // the array behind lastFences; in a slot's own state, the slot's last use
}

// newCallState returns a state whose one fence has passed.
func newCallState(generation uint64) *callState {
	state := &callState{generation: generation}
	state.lastFences = state.first[:]
	return state
}

// NewStep returns a call that any number of launches and replays can share, from any goroutine.
func NewStep() Call { return Call{state: newCallState(0)} }

// IsZero reports whether c is the zero Call.
func (c Call) IsZero() bool { return c.state == nil }

// open is false for a call that is known to have ended with no failure. The caller holds the tracker's lock.
func (c Call) open() bool { return !c.IsZero() && c.state.generation == c.generation }

// Of returns a call's failures so far.
func (t *Tracker) Of(c Call) Failures {
	return t.read(func() Failures {
		if !c.open() || c.state.failures == nil {
			return Failures{}
		}
		return *c.state.failures
	})
}

// LastFences returns the fences by which a call's assertions have all run, less those known to have passed.
func (t *Tracker) LastFences(c Call) (fences order.FenceList) {
	if c.IsZero() || !t.started.Load() {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !c.open() {
		return nil
	}
	for _, fence := range c.state.lastFences {
		fences.Add(fence)
	}
	return fences
}
