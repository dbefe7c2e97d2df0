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
	// These are guarded by the runner's lock.
	hits int
	used uint64 // by the table's clock
}

// remember appends k to a list of failed keys, and forgets the oldest if the list is full.
func remember(keys []key, k key) []key {
	const limit = 256
	if len(keys) == limit {
		keys = keys[1:]
	}
	return append(keys, k)
}

// A table is guarded by its runner's lock.
type table struct {
	entries map[key]*entry
	graphs  int
	// slots counts the graphs and the captures under way.
	slots int
	// fallbacks holds the keys that failed to capture, and are not to be tried again.
	fallbacks []key
	// disturbed holds a key once for each of its captures that was disturbed.
	disturbed []key
	// version rises whenever a graph is added.
	version int
	// epoch rises whenever the runner is invalidated, and clock with every use of a graph.
	epoch int
	clock uint64
	// last is the graph of the last hit, and so is usual if that of the one before was too.
	last, usual *graph
}

func (t *table) noteHit(g *graph) {
	t.clock++
	g.hits, g.used = g.hits+1, t.clock
	if g.discarded.Load() {
		return
	}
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

// leastRecent returns the graph that has gone longest without a hit, or nil.
func (t *table) leastRecent() (oldest *graph) {
	for _, e := range t.entries {
		for _, g := range e.graphs {
			if oldest == nil || g.used < oldest.used {
				oldest = g
			}
		}
	}
	return oldest
}

// remove takes out the graphs that match, for the caller to close once it has unlocked.
func (t *table) remove(match func(*graph) bool) (removed []*graph) {
	for k, e := range t.entries {
		if lo.SomeBy(e.graphs, match) {
			var matched []*graph
			matched, e.graphs = lo.FilterReject(e.graphs, func(g *graph, _ int) bool { return match(g) })
			removed = append(removed, matched...)
			t.forget(k)
		}
	}
	for _, g := range removed {
		g.discarded.Store(true)
		t.last, t.usual = nil, nil
	}
	t.graphs -= len(removed)
	t.slots -= len(removed)
	return removed
}

func closeAll(graphs []*graph) {
	for _, g := range graphs {
		g.Close()
	}
}

// discard closes the graphs that match.
func (r *Runner) discard(match func(*graph) bool) {
	r.mu.Lock()
	removed := r.table.remove(match)
	r.mu.Unlock()
	closeAll(removed)
}
