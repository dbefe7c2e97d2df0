package comm

import (
	"fmt"
	"slices"
)

// Members are those whose collectives are in one recording. Most recordings have none.
type Members []*Member

// A Graph is a compiled recording that has collectives.
type Graph interface {
	// CloseFor releases the graph, and has its replays fail with that reason.
	CloseFor(why error)
}

// Register calls build, which finishes g, while no member can leave. Each member then closes g before it does leave.
func (ms Members) Register(g Graph, build func() error) error {
	for _, m := range ms {
		if err := m.beginCompiling(); err != nil {
			return err
		}
		defer m.compiling.Done()
	}
	if err := build(); err != nil {
		return err
	}
	for _, m := range ms {
		m.mu.Lock()
		m.graphs[g] = struct{}{}
		m.mu.Unlock()
	}
	return nil
}

func (m *Member) beginCompiling() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leaving {
		return errLeft
	}
	m.compiling.Add(1)
	return nil
}

// With returns the members of both.
func (ms Members) With(more ...*Member) Members {
	for _, m := range more {
		if !slices.Contains(ms, m) {
			ms = append(ms, m)
		}
	}
	return ms
}

// abandon gives the groups up after a step has made only some of its collectives. This rank's
// next one would otherwise be paired with the wrong one of its peers'.
func (ms Members) abandon(cause error) {
	for _, m := range ms {
		// The step's caller already has the cause.
		_ = m.device.Order.Call(func() error { return m.abandon(cause) })
	}
}

// abandon spares a member that is leaving, which has no next collective.
func (m *Member) abandon(cause error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leaving {
		return nil
	}
	return m.fail(fmt.Errorf("a step failed after a collective, so this rank is out of step with its group: %w", cause))
}

// Forget lets go of a graph that its owner has closed.
func (ms Members) Forget(g Graph) {
	for _, m := range ms {
		m.mu.Lock()
		delete(m.graphs, g)
		m.mu.Unlock()
	}
}
