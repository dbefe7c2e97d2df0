package runner

import (
	"container/list"
	"slices"
	"sync/atomic"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
)

type key struct {
	step      stepKey
	signature string
}

// A stepKey is the part of a key that does not depend on the tensors.
type stepKey struct {
	op            string
	constants     any
	negativeZeros string
}

// A keyState is what the runner knows of a key.
type keyState struct {
	// One key can need several graphs, for inputs that overlap the step's captured
	// tensors in different ways; only a recording shows which those are. The slice
	// is replaced, never changed, so a call may read it unlocked.
	graphs []*cacheEntry
	// capturing is closed when the capture that is under way ends, and else nil.
	capturing chan struct{}
}

// A cacheEntry is one of the runner's graphs, and what the runner knows of its use.
type cacheEntry struct {
	*platform.Graph
	key       key
	device    *platform.Device
	discarded atomic.Bool
	// These are guarded by the runner's lock.
	hits    int
	used    uint64        // by the table's clock
	element *list.Element // in the table's recency, or nil if it is not in the table
	stale   bool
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
	keys map[key]*keyState
	// recency holds the graphs, the least recently used first.
	recency list.List
	// stale holds the graphs that have gone stale since the last miss.
	stale []*cacheEntry
	// slots counts the graphs and the captures under way.
	slots int
	// fallbacks holds the keys that failed to capture, and are not to be tried again.
	fallbacks []key
	// disturbed holds a key once for each of its captures that a sync of the device ended.
	disturbed []key
	shortages shortages
	// version rises whenever a graph is added.
	version int
	// epoch rises whenever the runner is invalidated, and clock with every use of a graph.
	epoch int
	clock uint64
	// lastHit is the graph of the last hit. lastGraph is the same graph if it had the hit before that too, and
	// otherwise nil. The next call tries lastGraph before it looks its key up.
	lastHit, lastGraph *cacheEntry
}

func (t *table) noteHit(g *cacheEntry) {
	t.clock++
	g.hits++
	g.used = t.clock
	if g.discarded.Load() {
		return
	}
	t.recency.MoveToBack(g.element)
	if t.lastHit != g {
		t.lastHit = g
		t.lastGraph = nil
	} else if t.lastGraph == nil {
		t.lastGraph = g
	}
}

// forget removes a key's state if it says nothing.
func (t *table) forget(k key) {
	if e := t.keys[k]; len(e.graphs) == 0 && e.capturing == nil {
		delete(t.keys, k)
	}
}

// leastRecent returns the graph that has gone longest without a hit, or nil.
func (t *table) leastRecent() *cacheEntry {
	if oldest := t.recency.Front(); oldest != nil {
		return oldest.Value.(*cacheEntry)
	}
	return nil
}

// add fills the slot that was reserved for g's key.
func (t *table) add(g *cacheEntry) {
	t.clock++
	g.used = t.clock
	g.element = t.recency.PushBack(g)
	e := t.keys[g.key]
	e.graphs = append(slices.Clip(e.graphs), g)
	t.version++
	delete(t.shortages, g.key)
}

// remove takes out those of the graphs that are in the table, for the caller to close once it has unlocked.
func (t *table) remove(graphs ...*cacheEntry) (removed []*cacheEntry) {
	for _, g := range graphs {
		if g.element == nil {
			continue
		}
		t.recency.Remove(g.element)
		g.element = nil
		g.discarded.Store(true)
		e := t.keys[g.key]
		e.graphs = lo.Without(e.graphs, g)
		t.forget(g.key)
		t.slots--
		t.lastHit = nil
		t.lastGraph = nil
		removed = append(removed, g)
	}
	return removed
}

func (t *table) removeStale() []*cacheEntry {
	stale := t.stale
	t.stale = nil
	return t.remove(stale...)
}

func (t *table) removeAll() (removed []*cacheEntry) {
	t.stale = nil
	for t.recency.Len() > 0 {
		removed = append(removed, t.remove(t.leastRecent())...)
	}
	return removed
}

func closeAll(graphs []*cacheEntry) {
	for _, g := range graphs {
		g.Close()
	}
}

// discard closes the graphs that remove takes out.
func (r *Runner) discard(remove func(*table) []*cacheEntry) {
	r.mu.Lock()
	removed := remove(&r.table)
	r.mu.Unlock()
	closeAll(removed)
}

// noteStale lists a graph for the next miss to discard. It may not have been added yet.
func (r *Runner) noteStale(g *cacheEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !g.stale && g.element != nil {
		r.table.stale = append(r.table.stale, g)
	}
	g.stale = true
}
