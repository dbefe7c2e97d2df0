package exec

import (
	"cmp"
	"slices"
	"sync"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/driver"
)

const (
	// A cache holds about variantNodes nodes in all, within these bounds on the number of its variants.
	variantNodes                 = 4096
	fewestVariants, mostVariants = 4, 64
	// idleReplays is how many replays a variant must go unused before another may evict it. Addresses that rotate among
	// more than a cache holds then keep the variants that they have, instead of evicting each other's.
	idleReplays = 1024
	// recentAddresses is how many of a buffer's addresses are remembered, and mostCandidates how many keys.
	recentAddresses = 64
	mostCandidates  = 128
)

// An address is where a buffer begins. It includes the allocation, because a vendor's copy or fill node may refer to
// that and not just to the number.
type address struct {
	base       driver.Addr
	allocation order.Allocation
}

// A variantKey has an address for each fixable buffer, or zero for one that is copied.
type variantKey [plan.MaxFixable]address

func (k *variantKey) fixed() (set fixedSet) {
	for i := range k {
		if k[i] != (address{}) {
			set |= 1 << i
		}
	}
	return set
}

type variant struct {
	*lowering
	key     variantKey
	saving  float64 // for each replay
	lastUse uint64  // by the cache's clock
	failed  bool    // a launch of it has
}

// serves reports whether a replay with those addresses can use the variant.
func (v *variant) serves(addresses []address) bool {
	for i := range addresses {
		if v.fixed.has(i) && v.key[i] != addresses[i] {
			return false
		}
	}
	return !v.failed
}

// A candidate is a key that has no variant yet.
type candidate struct {
	key      variantKey
	loss     float64 // the time that a variant would have saved so far
	lastSeen uint64
}

// A variantCache holds the variants of one lowering, and decides when to make another: once the copies that it would
// have saved have cost as much as making it will. A replay allocates nothing here.
type variantCache struct {
	fixable      []fixableBuffer
	loweringTime float64
	limit        int

	mu         sync.Mutex
	clock      uint64 // counts replays
	variants   []*variant
	candidates []candidate
	recent     [][]address // by fixable buffer, the oldest first
	// No variant is made before the clock reaches resumeAt. Each failure doubles the pause.
	resumeAt, pause uint64
}

// newVariantCache returns nil for a graph that has no fixable buffers.
func newVariantCache(g *native) *variantCache {
	fixable := g.bindingTable.fixable
	if len(fixable) == 0 {
		return nil
	}
	c := &variantCache{
		fixable:      fixable,
		loweringTime: g.device.Costs.LoweringTime(&g.rec.Graph),
		limit:        min(max(variantNodes/len(g.rec.Nodes), fewestVariants), mostVariants),
		candidates:   make([]candidate, 0, mostCandidates),
	}
	for range fixable {
		c.recent = append(c.recent, make([]address, 0, recentAddresses))
	}
	return c
}

// keyOf returns the key that has all of a replay's addresses.
func (c *variantCache) keyOf(bindings []record.Place) (key variantKey) {
	for i, f := range c.fixable {
		place := bindings[f.binding]
		key[i] = address{addressOf(place, 0), place.Storage.Allocation()}
	}
	return key
}

func (c *variantCache) savingOf(set fixedSet) (saving float64) {
	for i, f := range c.fixable {
		if set.has(i) {
			saving += f.Saving
		}
	}
	return saving
}

// best returns the variant that saves a replay the most, or nil.
func (c *variantCache) best(key *variantKey) (best *variant) {
	for _, v := range c.variants {
		if v.serves(key[:len(c.fixable)]) && (best == nil || v.saving > best.saving) {
			best = v
		}
	}
	return best
}

// observe counts a replay. It returns the key of a better variant than the replay has, if it is time to make that.
func (c *variantCache) observe(bindings []record.Place) (_ variantKey, due bool) {
	key := c.keyOf(bindings)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	var fixed fixedSet
	if best := c.best(&key); best != nil {
		fixed = best.fixed
	}

	// A buffer whose address does not come back is left to be copied, so that the others can still be fixed.
	for i := range c.fixable {
		if fixed.has(i) || slices.Contains(c.recent[i], key[i]) {
			continue
		}
		c.remember(i, key[i])
		key[i] = address{}
	}
	if key.fixed() == fixed {
		return key, false
	}
	wanted := c.candidateFor(&key)
	wanted.loss += c.savingOf(key.fixed() &^ fixed)
	wanted.lastSeen = c.clock
	hasRoom := len(c.variants) < c.limit || slices.ContainsFunc(c.variants, c.evictable)
	return key, wanted.loss >= c.loweringTime && hasRoom && c.clock >= c.resumeAt
}

func (c *variantCache) remember(buffer int, a address) {
	recent := c.recent[buffer]
	if len(recent) == recentAddresses {
		recent = slices.Delete(recent, 0, 1)
	}
	c.recent[buffer] = append(recent, a)
}

// candidateFor returns the key's candidate. A new one may replace the one that has gone longest without being seen.
func (c *variantCache) candidateFor(key *variantKey) *candidate {
	oldest := 0
	for i := range c.candidates {
		if slices.Equal(c.candidates[i].key[:len(c.fixable)], key[:len(c.fixable)]) {
			return &c.candidates[i]
		}
		if c.candidates[i].lastSeen < c.candidates[oldest].lastSeen {
			oldest = i
		}
	}
	if len(c.candidates) < mostCandidates {
		c.candidates = append(c.candidates, candidate{key: *key})
		return &c.candidates[len(c.candidates)-1]
	}
	c.candidates[oldest] = candidate{key: *key}
	return &c.candidates[oldest]
}

func (c *variantCache) evictable(v *variant) bool { return v.failed || c.clock-v.lastUse > idleReplays }

// has reports whether the key has a variant that works.
func (c *variantCache) has(key *variantKey) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.variants, func(v *variant) bool { return v.key == *key && !v.failed })
}

// add takes charge of a key's variant. It returns those that have failed or have had to make room, to be retired.
func (c *variantCache) add(key *variantKey, l *lowering) (evicted []*variant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.candidates = slices.DeleteFunc(c.candidates, func(other candidate) bool { return other.key == *key })

	slices.SortFunc(c.variants, func(a, b *variant) int { return cmp.Compare(b.lastUse, a.lastUse) })
	kept := []*variant{{lowering: l, key: *key, saving: c.savingOf(l.fixed), lastUse: c.clock}}
	for _, v := range c.variants {
		if v.failed || len(kept) == c.limit {
			evicted = append(evicted, v)
		} else {
			kept = append(kept, v)
		}
	}
	c.variants = kept
	return evicted
}

// choose returns the variant for a replay that has its place in the order, or nil.
func (c *variantCache) choose(bindings []record.Place) *variant {
	key := c.keyOf(bindings)
	c.mu.Lock()
	defer c.mu.Unlock()
	best := c.best(&key)
	if best != nil {
		best.lastUse = c.clock
	}
	return best
}

// giveUp keeps later replays away from a variant whose launch has failed.
func (c *variantCache) giveUp(v *variant) {
	c.mu.Lock()
	v.failed = true
	c.mu.Unlock()
	c.pauseAfterFailure()
}

func (c *variantCache) pauseAfterFailure() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pause = min(max(2*c.pause, leastPause), mostPause)
	c.resumeAt = c.clock + c.pause
}

// all returns the variants. c may be nil.
func (c *variantCache) all() []*variant {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.variants)
}
