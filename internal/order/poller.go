package order

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A wait polls, because a vendor's own wait cannot be cancelled. These times trade latency against the host's cores.
const (
	// Waking a goroutine takes tens of microseconds, so a waiter first polls for itself. It keeps that up for as long
	// as a wake-up would be a noticeable part of its wait, unless its stream's last wait took longer than that.
	shortWait = 500 * time.Microsecond
	briefSpin = 30 * time.Microsecond
	// A poller does not yield at first, which would move it to a thread whose caches are cold.
	holdFor = 100 * time.Microsecond
	// The leader sleeps between polls only once a sleep is a small part of every wait.
	longWait = 1500 * time.Microsecond
	sleepFor = 100 * time.Microsecond
	// After this many long waits in a row, a leader with others to poll for expects more of the same, and does not
	// spin.
	longStreak = 32
)

// A goal is what a waiter waits for: a point in a stream's work, or else room in that stream's queue.
type goal struct {
	Fence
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
	lastWait  atomic.Int64 // in nanoseconds
	longWaits atomic.Int32 // in a row

	mu      sync.Mutex
	led     bool
	arrived []*waiter // since the leader last looked

	// These belong to the leader.
	waiters []*waiter
	unmet   map[*Stream]uint64 // the least seq of each stream that was unfinished in this round of polls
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
	over, err := p.pollAlone(ctx, g, start)
	if !over {
		g.stream.waiters.Add(1)
		defer g.stream.waiters.Add(-1)
		err = p.share(ctx, g, start)
	}
	p.learn(g.stream, time.Since(start))
	return err
}

func (p *poller) pollAlone(ctx context.Context, g goal, start time.Time) (over bool, _ error) {
	limit := shortWait
	last := cmp.Or(g.stream.lastWait.Load(), p.lastWait.Load())
	if time.Duration(last) > shortWait {
		limit = briefSpin
	}
	for {
		reached, err := g.poll()
		if reached || err != nil {
			return true, err
		}
		if ctx.Err() != nil {
			return true, ctx.Err()
		}
		waited := time.Since(start)
		// A sleeping waiter on the stream shows that its work is not brief.
		if waited > limit || g.stream.waiters.Load() > 0 {
			return false, nil
		}
		if waited > holdFor {
			runtime.Gosched()
		}
	}
}

// learn passes over the briefest waits, such as that for an upload before a long step.
func (p *poller) learn(s *Stream, waited time.Duration) {
	if waited <= briefSpin {
		return
	}
	s.lastWait.Store(int64(waited))
	p.lastWait.Store(int64(waited))
	if waited < longWait {
		p.longWaits.Store(0)
	} else if p.longWaits.Load() < longStreak {
		p.longWaits.Add(1)
	}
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
		// The sleep keeps its processor. Where there are plenty, yielding would only wake another thread for nothing.
		if runtime.GOMAXPROCS(0) > 2 {
			return
		}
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
		case w.room && polledForRoom && w.stream.full(), !w.room && known && least <= w.seq:
			return false
		}
		reached, err := w.poll()
		switch {
		case reached || err != nil:
			woke = w.settle(wakeUp{err: err}) || woke
			return true
		case w.room:
			polledForRoom = true
		default:
			p.unmet[w.stream] = w.seq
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
