package comm

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Step tracks the collectives that one run of an eager step enqueues. Those cannot be taken back, since the other
// ranks rely on the step's finishing. It is safe for concurrent use. A nil Step stands for work outside any step.
type Step struct {
	// committed says that this step or one around it has enqueued a collective.
	committed atomic.Bool

	mu      sync.Mutex
	members Members
}

// Begin makes the step a part of parent.
func (s *Step) Begin(parent *Step) {
	if parent != nil && parent.committed.Load() {
		s.committed.Store(true)
	}
}

// Add notes collectives of these members'.
func (s *Step) Add(members ...*Member) {
	if s == nil || len(members) == 0 {
		return
	}
	s.committed.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = s.members.With(members...)
}

// WaitContext returns the context for the waits that the step's operations may have to make. After a collective it
// cannot be cancelled, since giving up would lose the device.
func (s *Step) WaitContext(ctx context.Context) context.Context {
	if s != nil && s.committed.Load() {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// End hands the step's collectives on to parent or, if the step failed, gives their groups up.
func (s *Step) End(parent *Step, failure error) {
	if !s.committed.Load() {
		return
	}
	s.mu.Lock()
	members := s.members
	s.mu.Unlock()
	if failure != nil {
		members.abandon(failure)
	} else {
		parent.Add(members...)
	}
}
