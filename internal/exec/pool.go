package exec

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
)

// A Pool is the memory that some graphs share for their temporaries, on one device. It has one [arena], and spare ones
// if graphs ask to be replayed side by side.
type Pool struct{ arenas *arenaSet }

// NewPool returns an empty pool.
func NewPool(d *device.Device) *Pool { return &Pool{newArenaSet(d)} }

// Bytes returns the size of all its blocks.
func (p *Pool) Bytes() int { return int(p.arenas.bytes.Load()) }

// HasCollectives reports whether other ranks lower graphs whenever this pool does, so that it must do nothing for this
// rank's own reasons.
func (p *Pool) HasCollectives() bool { return p.arenas.first.hasCollectives() }

// An arenaSet chooses the arena for each replay. A pool has one, and so does each graph that needs no block.
type arenaSet struct {
	device *device.Device
	first  *arena
	bytes  atomic.Int64
	// concurrent says that some graph may use more than the first arena. Until then there is nothing to choose.
	concurrent atomic.Bool

	mu     sync.Mutex // guards the rest, each arena's turn, and each graph's list of instances
	arenas []*arena
	clock  uint64
	// pause is how many more replays must make do with the instances that there are. lastPause is its length after the
	// last shortage.
	pause, lastPause int
}

const (
	leastPause = 64
	mostPause  = 1 << 16
)

// A turn is what is known of an arena's latest replay.
type turn struct {
	stream *device.Stream
	fence  order.Fence
	claims int    // the replays that have chosen the arena, and have no fence yet
	when   uint64 // by the set's clock
}

func (t *turn) idle() bool { return t.claims == 0 && t.fence.Done() }

func newArenaSet(d *device.Device) *arenaSet {
	s := &arenaSet{device: d}
	s.first = s.addArena()
	return s
}

func (s *arenaSet) addArena() *arena {
	a := &arena{set: s, device: s.device, index: len(s.arenas), token: s.device.Order.NewStorage(nil, 0)}
	s.arenas = append(s.arenas, a)
	return a
}

// claim returns the arena for a replay of g on a stream. g may still have to be lowered in it, which no other replay
// will then try. The caller passes the arena to release.
func (s *arenaSet) claim(g *native, stream *device.Stream) *arena {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.findReady(g, stream)
	if a == nil && s.mayLowerMore(g) {
		// An instance is costly, so first learn whether the busy ones have finished. The replay will meet any error.
		s.mu.Unlock()
		_ = s.device.Order.Poll()
		s.mu.Lock()
		a = s.findReady(g, stream)
		if a == nil {
			a = s.findUnused(g, stream)
		}
	}
	if a == nil {
		a = s.leastRecent(g)
	}
	s.pause = max(s.pause-1, 0)
	s.clock++
	a.turn.stream = stream
	a.turn.when = s.clock
	a.turn.claims++
	return a
}

// release ends a claim. The replay went to used, which is the first arena if it could not have the one that it claimed.
// Its fence is zero if it failed.
func (s *arenaSet) release(claimed, used *arena, fence order.Fence) {
	s.mu.Lock()
	defer s.mu.Unlock()
	claimed.turn.claims--
	if !fence.Done() {
		used.turn.fence = fence
	}
}

// usableBy returns the arenas that g may use.
func (s *arenaSet) usableBy(g *native) []*arena { return s.arenas[:min(len(s.arenas), g.concurrency)] }

// findReady returns an arena that g is lowered in, and where it would wait for no other stream, or nil.
func (s *arenaSet) findReady(g *native, stream *device.Stream) (idle *arena) {
	for _, a := range s.usableBy(g) {
		switch {
		case !g.isLoweredIn(a):
		case a.turn.stream == stream:
			return a
		case idle == nil && a.turn.idle():
			idle = a
		}
	}
	return idle
}

func (s *arenaSet) mayLowerMore(g *native) bool {
	if s.pause > 0 {
		return false
	}
	lacksGraph := func(a *arena) bool { return !g.isLoweredIn(a) }
	return len(s.arenas) < g.concurrency || slices.ContainsFunc(s.usableBy(g), lacksGraph)
}

// findUnused returns an arena where g would wait for no other stream once it had been lowered, or nil.
func (s *arenaSet) findUnused(g *native, stream *device.Stream) *arena {
	for _, a := range s.usableBy(g) {
		if a.turn.idle() || a.turn.claims == 0 && a.turn.stream == stream {
			return a
		}
	}
	if len(s.arenas) < g.concurrency {
		return s.addArena()
	}
	return nil
}

// leastRecent returns the arena to wait for a turn in.
func (s *arenaSet) leastRecent(g *native) *arena {
	oldest := s.first
	for _, a := range s.usableBy(g) {
		if g.isLoweredIn(a) && (a.turn.when < oldest.turn.when || !g.isLoweredIn(oldest)) {
			oldest = a
		}
	}
	return oldest
}

// pauseAfterFailure spaces out the attempts to make instances.
func (s *arenaSet) pauseAfterFailure() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pause = max(s.pause, leastPause)
}

// pauseAfterShortage follows the loss of a spare block. That has probably made the whole device wait, so each time the
// pause is twice as long.
func (s *arenaSet) pauseAfterShortage() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pause == 0 {
		s.lastPause = min(max(2*s.lastPause, leastPause), mostPause)
		s.pause = s.lastPause
	}
}
