package order

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/platform/driver"
)

// A Stream orders one driver stream against the others. It is safe for
// concurrent use.
type Stream struct {
	name     string
	device   *Device
	native   driver.Stream
	resource *Resource
	closed   atomic.Bool
	// hasFollowers says that another stream has waited for this one. Its replays are marked
	// from then on, since a mark that is made late covers unrelated work too.
	hasFollowers atomic.Bool

	// Work is given a ticket, then submitted, then seen to have finished.
	seq           uint64 // guarded by device.mu
	submitted     atomic.Uint64
	finished      atomic.Uint64
	submittedCond *sync.Cond   // signals a rise in submitted
	dependents    atomic.Int32 // the goroutines that wait for that signal
	listed        bool         // in device.busy; guarded by device.mu
	waiters       atomic.Int32 // those that the device's poller knows of
	lastWait      atomic.Int64 // in nanoseconds, or 0

	// These count queue entries: all so far, those before the latest mark, and those known to have finished.
	// They are guarded by device.mu.
	enqueued, atLastEvent, dequeued int

	submitMu     sync.Mutex
	awaited      FenceSet // what the stream has already been told to wait for
	dependencies FenceSet // scratch, like the next two
	held         []*recordedEvent
	waits        []driver.Event

	eventsMu sync.Mutex
	events   []*recordedEvent // oldest first
}

// NewStream returns a stream that errors will call by name.
func (d *Device) NewStream(name string) (*Stream, error) {
	s := &Stream{name: name, device: d, submittedCond: sync.NewCond(new(sync.Mutex))}
	err := d.Call(func() (err error) {
		if s.native, err = d.native.NewStream(); err != nil {
			return err
		}
		s.resource = d.Own(s.native)
		return nil
	})
	return s, err
}

// Err returns why the stream cannot be used, or nil.
func (s *Stream) Err() error {
	if err := s.device.Err(); err != nil {
		return err
	}
	if s.closed.Load() {
		return fmt.Errorf("%s: %w", s.name, ErrClosed)
	}
	return nil
}

// LastFence returns the stream's latest work.
func (s *Stream) LastFence() Fence {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	return Fence{s, s.seq}
}

// Close refuses new work, and releases the stream once the rest has finished.
func (s *Stream) Close() {
	s.submitMu.Lock()
	first := !s.closed.Swap(true)
	s.submitMu.Unlock()
	if first {
		s.device.Retire(s.resource, s.LastFence())
	}
}

// A Job says what a submission depends on, besides the storage that it touches.
type Job struct {
	// Set, if not nil, is touched as a whole.
	Captured *CapturedSet
	// After is one more point to wait for.
	After Fence
	// RecordEvent records an event right behind the work, so that waiting for it does
	// not wait for later work too.
	RecordEvent bool
	// ExtraEntries is how many entries of the driver's queue the work takes beyond one.
	ExtraEntries int
}

// A Access is an access to storage through one of its references.
type Access struct {
	Ref   *Ref
	Write bool
}

// Submit enqueues cmd after whatever it conflicts with. A nil cmd only waits
// and marks. ctx matters only if the queue is full or the device is paused.
func (s *Stream) Submit(ctx context.Context, job Job, cmd driver.Command, accesses ...Access) (Fence, error) {
	return s.Launch(ctx, job, func(r driver.Replay) error {
		if err := s.await(r.Waits); err != nil {
			return err
		}
		if cmd != nil {
			if err := s.native.Submit(cmd); err != nil {
				return err
			}
		}
		if r.Record == nil {
			return nil
		}
		return s.native.Record(r.Record)
	}, accesses...)
}

// Launch is like Submit, but leaves the waits, the work and the record to send.
// Sends that share a Set never overlap.
func (s *Stream) Launch(ctx context.Context, job Job, send func(driver.Replay) error, accesses ...Access) (Fence, error) {
	for {
		fence, err := s.tryLaunch(job, send, accesses)
		switch {
		case err == nil:
			return fence, nil
		case errors.Is(err, errFull):
			err = s.device.poller.wait(ctx, goal{Fence: Fence{stream: s}, room: true})
		case errors.Is(err, errPaused):
			err = s.device.awaitResume(ctx)
		default:
			return fence, err
		}
		if err != nil {
			return Fence{}, err
		}
	}
}

func (s *Stream) tryLaunch(job Job, send func(driver.Replay) error, accesses []Access) (fence Fence, err error) {
	err = s.device.Call(func() error {
		s.submitMu.Lock()
		defer s.submitMu.Unlock()
		var marked bool
		fence, marked, err = s.reserve(job, accesses)
		if err != nil {
			return err
		}
		defer s.finishSubmission(fence)
		return s.dispatch(fence, marked || job.RecordEvent || job.Captured != nil && s.hasFollowers.Load(), send)
	})
	return fence, err
}

// reserve takes a ticket for the job, and leaves what it must wait for in s.needs.
// From here on the job's storage cannot be reused until the ticket has passed.
func (s *Stream) reserve(job Job, accesses []Access) (_ Fence, dueForMark bool, _ error) {
	if err := s.Err(); err != nil {
		return Fence{}, false, err
	}
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	if job.Captured != nil && job.Captured.err != nil {
		return Fence{}, false, job.Captured.err
	}
	for _, t := range accesses {
		if t.Ref.freed {
			return Fence{}, false, ErrFreed
		}
	}

	if s.device.resumed != nil {
		return Fence{}, false, errPaused
	}
	if s.fullLocked() {
		return Fence{}, false, errFull
	}

	s.seq++
	fence := Fence{s, s.seq}
	s.device.noteBusy(s)
	s.dependencies.reset()
	s.dependOn(job.After)
	for _, t := range accesses {
		t.Ref.storage.orderAfterConflicts(s, t.Write)
	}
	if job.Captured != nil {
		job.Captured.access(fence)
	}
	for _, t := range accesses {
		t.Ref.storage.access(fence, t.Write)
	}
	return fence, s.enqueue(1 + job.ExtraEntries), nil
}

func (s *Stream) dependOn(points ...Fence) {
	for _, u := range points {
		if u.stream != s && !s.awaited.implies(u) {
			s.dependencies.add(u)
		}
	}
}

func (s *Stream) dispatch(fence Fence, marked bool, send func(driver.Replay) error) error {
	for _, need := range s.dependencies.list {
		m, err := need.holdEvent()
		if err != nil {
			return s.loseOrdering(err)
		}
		if m != nil {
			s.held, s.waits = append(s.held, m), append(s.waits, m.event.native)
			s.awaited.add(Fence{need.stream, m.seq})
		}
	}

	// Work that came from another stream is likely to go back to one, so it is
	// marked now, before unrelated work can queue up behind it.
	replay := driver.Replay{Stream: s.native, Waits: s.waits}
	var m *recordedEvent
	if marked || len(s.waits) > 0 {
		var err error
		if m, err = s.newRecordedEvent(fence.seq); err != nil {
			return s.keepWaits(err)
		}
		replay.Record = m.event.native
	}
	if err := send(replay); err != nil {
		if m != nil {
			s.device.releaseEvent(m)
		}
		return s.keepWaits(err)
	}
	if m == nil {
		return nil
	}
	s.eventsMu.Lock()
	defer s.eventsMu.Unlock()
	return s.addEvent(m)
}

// keepWaits makes sure of a failed job's waits. Its ticket has replaced the ones
// that it depended on, so later work relies on them.
func (s *Stream) keepWaits(cause error) error {
	if err := s.await(s.waits); err != nil {
		return s.loseOrdering(cause)
	}
	return cause
}

func (s *Stream) loseOrdering(cause error) error {
	return s.device.Lose(fmt.Errorf("%s could not be ordered after another stream: %w", s.name, cause))
}

func (s *Stream) await(events []driver.Event) error {
	for _, e := range events {
		if err := s.native.Wait(e); err != nil {
			return err
		}
	}
	return nil
}

// finishSubmission lets the work that depends on use go ahead.
func (s *Stream) finishSubmission(fence Fence) {
	for _, m := range s.held {
		s.device.releaseEvent(m)
	}
	s.held, s.waits = s.held[:0], s.waits[:0]
	s.submitted.Store(fence.seq)
	if s.dependents.Load() > 0 {
		s.submittedCond.L.Lock()
		defer s.submittedCond.L.Unlock()
		s.submittedCond.Broadcast()
	}
}

// awaitSubmission returns once the ticket's work, which is on its way to the driver, has been handed over.
func (s *Stream) awaitSubmission(seq uint64) {
	if s.submitted.Load() >= seq {
		return
	}
	s.dependents.Add(1)
	defer s.dependents.Add(-1)
	s.submittedCond.L.Lock()
	defer s.submittedCond.L.Unlock()
	for s.submitted.Load() < seq {
		s.submittedCond.Wait()
	}
}
