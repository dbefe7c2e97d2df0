package runner

import "container/list"

// An evictor lets a new key evict the least recently used graph after N requests with no hit on that graph. Shapes that
// just take turns therefore evict nothing. N, the patience, starts at 2. It doubles whenever the evicted graph had too
// few hits to repay its capture, and halves when it had enough.
type evictor struct {
	patience int
	waiting  map[key]*list.Element
	recency  list.List // of *candidate, the least recently called first
}

type candidate struct {
	key   key
	since uint64 // its first call, by the table's clock
	calls int
}

const (
	leastPatience = 2
	mostPatience  = 128
	// repaidAfter is about how many hits a capture costs.
	repaidAfter = 128
	// candidatesPerSlot bounds the keys that are remembered.
	candidatesPerSlot = 8
)

// victim notes a call of k to a full table, and returns the graph that it may evict, or nil.
func (e *evictor) victim(t *table, k key) *cacheEntry {
	oldest := t.leastRecent()
	if oldest == nil {
		return nil
	}
	t.clock++
	if e.waiting[k] == nil {
		if len(e.waiting) >= candidatesPerSlot*t.slots {
			e.forget(e.recency.Front())
		}
		e.waiting[k] = e.recency.PushBack(&candidate{key: k})
	}
	element := e.waiting[k]
	e.recency.MoveToBack(element)
	c := element.Value.(*candidate)
	if c.since < oldest.used {
		c.since = t.clock
		c.calls = 0
	}
	c.calls++
	if c.calls < e.patience {
		return nil
	}

	e.forget(element)
	if oldest.hits < repaidAfter {
		e.patience = min(2*e.patience, mostPatience)
	} else {
		e.patience = max(e.patience/2, leastPatience)
	}
	return oldest
}

func (e *evictor) forget(element *list.Element) {
	delete(e.waiting, e.recency.Remove(element).(*candidate).key)
}
