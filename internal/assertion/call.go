package assertion

import "github.com/reprise/reprise/internal/order"

// A Call is the work behind some tensors: a step, or a replay that is no part of one. The zero Call
// has no assertions.
type Call struct {
	account *account
	turn    uint64
}

// An account is what is known of a call. A step has its own. A lone replay borrows its ticket's, and
// so allocates nothing; if it passes, the account goes on to another turn and leaves the Call behind.
type account struct {
	turn  uint64
	tally *Tally
	ends  order.Uses   // a step may use several streams
	first [1]order.Use // the array that ends begins in; in a ticket's account, the end of its last use
}

// newAccount returns an account with one end, which is long past.
func newAccount(turn uint64) *account {
	a := &account{turn: turn}
	a.ends = a.first[:]
	return a
}

// NewStep returns a call that any number of launches and replays can share, from any goroutine.
func NewStep() Call { return Call{account: newAccount(0)} }

// IsZero reports whether c is the zero Call.
func (c Call) IsZero() bool { return c.account == nil }

// open is false for a call that is known to have ended with no failure. The caller holds the tracker's lock.
func (c Call) open() bool { return !c.IsZero() && c.account.turn == c.turn }

// Of returns a call's failures so far.
func (t *Tracker) Of(c Call) Tally {
	return t.read(func() Tally {
		if !c.open() || c.account.tally == nil {
			return Tally{}
		}
		return *c.account.tally
	})
}

// Ends returns the points by which a call's assertions have all run, less those known to have passed.
func (t *Tracker) Ends(c Call) (ends order.Uses) {
	if c.IsZero() || !t.started.Load() {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !c.open() {
		return nil
	}
	for _, end := range c.account.ends {
		ends.Add(end)
	}
	return ends
}
