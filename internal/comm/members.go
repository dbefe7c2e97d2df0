package comm

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/replay"
)

// Members are those whose collectives are in one recording. Most recordings have none.
type Members []*Member

// Compile makes a graph that each member will close before it leaves.
func (ms Members) Compile(compile func() (*replay.Graph, error)) (*replay.Graph, error) {
	for _, m := range ms {
		if err := m.beginCompiling(); err != nil {
			return nil, err
		}
		defer m.compiling.Done()
	}
	g, err := compile()
	if err != nil {
		return nil, err
	}
	for _, m := range ms {
		m.mu.Lock()
		m.graphs[g] = struct{}{}
		m.mu.Unlock()
	}
	return g, nil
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

// Abandon gives the groups up after a step has made only some of its collectives. This rank's
// next one would otherwise be paired with the wrong one of its peers'.
func (ms Members) Abandon(cause error) {
	for _, m := range ms {
		_ = m.device.Order.Call(func() error { return m.abandon(cause) }) // the step's caller has the cause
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
func (ms Members) Forget(g *replay.Graph) {
	for _, m := range ms {
		m.mu.Lock()
		delete(m.graphs, g)
		m.mu.Unlock()
	}
}
