package runner

import (
	"sync/atomic"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
)

type key struct {
	op        string
	constants any
	signature string
}

// An entry is what the runner knows of a key.
type entry struct {
	// One key can need several graphs, for inputs that overlap the step's captured
	// tensors in different ways; only a recording shows which those are. The slice
	// is replaced, never changed, so a call may read it unlocked.
	graphs []*graph
	// capturing is closed when the capture that is under way ends, and else nil.
	capturing chan struct{}
}

type graph struct {
	*platform.Graph
	key       key
	device    *platform.Device
	discarded atomic.Bool
	hits      int // guarded by the runner's lock
}

// maxFallbacks bounds the failed keys that are remembered. The oldest is forgotten first.
const maxFallbacks = 256

// A table is guarded by its runner's lock.
type table struct {
	entries map[key]*entry
	graphs  int
	// slots counts the graphs and the captures under way.
	slots int
	// fallbacks holds the keys that failed to capture, and are not to be tried again.
	fallbacks []key
	// version rises whenever a graph is added.
	version int
	// last is the graph of the last hit, and so is usual if that of the one before was too.
	last, usual *graph
}

func (t *table) noteHit(g *graph) {
	g.hits++
	if t.last != g {
		t.last, t.usual = g, nil
	} else if t.usual == nil {
		t.usual = g
	}
}

// forget removes a key's entry if it says nothing.
func (t *table) forget(k key) {
	if e := t.entries[k]; len(e.graphs) == 0 && e.capturing == nil {
		delete(t.entries, k)
	}
}

// discard closes the graphs that match.
func (r *Runner) discard(match func(*graph) bool) {
	var all []*graph
	r.mu.Lock()
	for k, e := range r.table.entries {
		if lo.SomeBy(e.graphs, match) {
			var matched []*graph
			matched, e.graphs = lo.FilterReject(e.graphs, func(g *graph, _ int) bool { return match(g) })
			all = append(all, matched...)
			r.table.forget(k)
		}
	}
	if len(all) > 0 {
		r.table.last, r.table.usual = nil, nil
	}
	r.table.graphs -= len(all)
	r.table.slots -= len(all)
	r.mu.Unlock()
	for _, g := range all {
		g.discarded.Store(true)
		g.Close()
	}
}
