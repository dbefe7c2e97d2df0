package order

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A wait polls, because a vendor's own wait cannot be cancelled. These times trade latency against the host's cores.
const (
	// Each waiter polls for itself at first, since waking a goroutine takes about as long.
	spinAloneFor = 30 * time.Microsecond
	// The leader does not yield at first, which would move it to a thread whose caches are cold.
	holdFor = 100 * time.Microsecond
	// It sleeps between polls only once a sleep is a small part of every wait.
	longWait = 1500 * time.Microsecond
	sleepFor = 100 * time.Microsecond
	// After this many long waits in a row, several waiters expect more of the same, and do not spin.
	longStreak = 32
)

// A goal is what a waiter waits for: a point in a stream's work, or else room in that stream's queue.
type goal struct {
	Use
	room bool
}

func (g goal) poll() (reached bool, err error) {
	if g.room {
		return g.stream.pollRoom()
	}
	return g.Poll()
}

// A poller lets one of a device's waiters, the leader, poll for them all while the others sleep. When the leader's own
// wait ends, another takes its place, so an idle device has no goroutine.
type poller struct {
	longWaits atomic.Int32 // in a row

	mu      sync.Mutex
	led     bool
	arrived []*waiter // since the leader last looked

	// These belong to the leader.
	waiters []*waiter
	unmet   map[*Stream]uint64 // the least ticket of each stream that was unfinished in this round of polls
}

type waiter struct {
	goal
	since time.Time
	// settled is set by whoever ends the wait first: the leader, which then sends on wake, or the waiter's context.
	settled atomic.Bool
	wake    chan wakeUp
}

// A wakeUp ends a wait, or makes its waiter the leader.
type wakeUp struct {
	lead bool
	err  error
}

func (w *waiter) settle(result wakeUp) (delivered bool) {
	if w.settled.Swap(true) {
		return false
	}
	w.wake <- result
	return true
}

func (p *poller) wait(ctx context.Context, g goal) error {
	start := time.Now()
	for {
		reached, err := g.poll()
		if reached || err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// An earlier waiter on the stream shows that its work is not brief.
		if time.Since(start) > spinAloneFor || g.stream.waiters.Load() > 0 {
			break
		}
	}

	g.stream.waiters.Add(1)
	defer g.stream.waiters.Add(-1)
	err := p.share(ctx, g, start)
	if time.Since(start) < longWait {
		p.longWaits.Store(0)
	} else if p.longWaits.Load() < longStreak {
		p.longWaits.Add(1)
	}
	return err
}

// share leads, or sleeps until the leader has news.
func (p *poller) share(ctx context.Context, g goal, start time.Time) error {
	w := p.join(g, start)
	if w == nil {
		return p.lead(ctx, g, start)
	}
	var result wakeUp
	select {
	case result = <-w.wake:
	case <-ctx.Done():
		if !w.settled.Swap(true) {
			return ctx.Err()
		}
		result = <-w.wake
	}
	if result.lead {
		return p.lead(ctx, g, start)
	}
	return result.err
}

// join returns nil if the caller is now the leader.
func (p *poller) join(g goal, start time.Time) *waiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.led {
		p.led = true
		return nil
	}
	w := &waiter{goal: g, since: start, wake: make(chan wakeUp, 1)}
	p.arrived = append(p.arrived, w)
	return w
}

func (p *poller) lead(ctx context.Context, own goal, start time.Time) error {
	defer p.resign()
	for {
		woke := p.pollForOthers()
		reached, err := own.poll()
		if reached || err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if woke {
			runtime.Gosched() // a woken goroutine is queued on this thread
		} else {
			p.pace(start)
		}
	}
}

// pace lets time pass between two rounds of polls.
func (p *poller) pace(leaderSince time.Time) {
	shortest := time.Since(leaderSince)
	expectLong := false
	if len(p.waiters) > 0 {
		shortest = min(shortest, time.Since(p.waiters[len(p.waiters)-1].since))
		expectLong = p.longWaits.Load() >= longStreak
	}
	if expectLong || shortest > longWait {
		sleep(sleepFor)
	}
	if len(p.waiters) > 0 || shortest > holdFor {
		runtime.Gosched()
	}
}

// pollForOthers asks the driver about each stream that has a sleeping waiter, and wakes those whose wait is over.
func (p *poller) pollForOthers() (woke bool) {
	p.mu.Lock()
	p.admit()
	p.mu.Unlock()
	clear(p.unmet)
	polledForRoom := false
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
		least, known := p.unmet[w.stream]
		switch {
		case w.settled.Load():
			return true
		case w.room && polledForRoom && w.stream.full(), !w.room && known && least <= w.ticket:
			return false
		}
		reached, err := w.goal.poll()
		switch {
		case reached || err != nil:
			woke = w.settle(wakeUp{err: err}) || woke
			return true
		case w.room:
			polledForRoom = true
		default:
			p.unmet[w.stream] = w.ticket
		}
		return false
	})
	return woke
}

// admit moves the arrivals to the leader's list. The caller holds p.mu.
func (p *poller) admit() {
	p.waiters = append(p.waiters, p.arrived...)
	clear(p.arrived)
	p.arrived = p.arrived[:0]
}

// resign makes the newest waiter the leader, since it is likely to wait longest.
func (p *poller) resign() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.admit()
	for len(p.waiters) > 0 {
		last := len(p.waiters) - 1
		next := p.waiters[last]
		p.waiters = slices.Delete(p.waiters, last, last+1)
		if next.settle(wakeUp{lead: true}) {
			return
		}
	}
	p.led = false
}

// pollUntil is the wait of a device that is closing, whose poller no longer works.
func pollUntil(ctx context.Context, poll func() (bool, error)) error {
	for {
		done, err := poll()
		if done || err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		sleep(sleepFor)
		runtime.Gosched()
	}
}
