package group

import "github.com/reprise/reprise/internal/replay"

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

// Forget lets go of a graph that its owner has closed.
func (ms Members) Forget(g *replay.Graph) {
	for _, m := range ms {
		m.mu.Lock()
		delete(m.graphs, g)
		m.mu.Unlock()
	}
}
