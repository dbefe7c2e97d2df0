package runner

// An evictor decides when a key that finds no room may have the place of the least recently used
// graph: once it has been asked for a number of times while that graph was not. Shapes that just take
// turns therefore evict nothing. That number, the patience, doubles whenever the evicted graph
// had not repaid its capture, and halves when it had.
type evictor struct {
	patience int
	waiting  map[key]*candidate
}

type candidate struct {
	since, last uint64 // its first and latest calls, by the table's clock
	calls       int
}

const (
	leastPatience, mostPatience = 2, 128
	// repaidAfter is about how many hits a capture costs.
	repaidAfter = 128
	// candidatesPerSlot bounds the keys that are remembered.
	candidatesPerSlot = 8
)

// victim notes a call of k to a full table, and returns the graph that it may evict, or nil.
func (e *evictor) victim(t *table, k key) *graph {
	oldest := t.leastRecent()
	if oldest == nil {
		return nil
	}
	t.clock++
	c := e.waiting[k]
	if c == nil {
		e.makeRoom(candidatesPerSlot * t.slots)
		c = new(candidate)
		e.waiting[k] = c
	}
	if c.since < oldest.used {
		*c = candidate{since: t.clock}
	}
	if c.calls, c.last = c.calls+1, t.clock; c.calls < e.patience {
		return nil
	}

	delete(e.waiting, k)
	if oldest.hits < repaidAfter {
		e.patience = min(2*e.patience, mostPatience)
	} else {
		e.patience = max(e.patience/2, leastPatience)
	}
	return oldest
}

// makeRoom forgets the candidate that has gone longest without a call, if there are too many.
func (e *evictor) makeRoom(limit int) {
	if len(e.waiting) < limit {
		return
	}
	var worst key
	var least *candidate
	for k, c := range e.waiting {
		if least == nil || c.last < least.last {
			worst, least = k, c
		}
	}
	delete(e.waiting, worst)
}
