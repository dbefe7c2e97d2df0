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
	// followed says that another stream has waited for this one. Its replays are marked
	// from then on, since a mark that is made late covers unrelated work too.
	followed atomic.Bool

	// Work is given a ticket, then submitted, then seen to have finished.
	ticket     uint64 // guarded by device.mu
	submitted  atomic.Uint64
	finished   atomic.Uint64
	handover   *sync.Cond   // signals a rise in submitted
	dependents atomic.Int32 // the goroutines that wait for that signal
	listed     bool         // in device.busy; guarded by device.mu
	waiters    atomic.Int32 // those that the device's poller knows of
	lastWait   atomic.Int64 // in nanoseconds, or 0

	// These count queue entries: all so far, those before the latest mark, and those known to have finished.
	// They are guarded by device.mu.
	enqueued, marked, dequeued int

	submitting sync.Mutex
	awaited    useSet // what the stream has already been told to wait for
	needs      useSet // scratch, like the next two
	held       []*mark
	waits      []driver.Event

	marking sync.Mutex
	marks   []*mark // oldest first
}

// NewStream returns a stream that errors will call by name.
func (d *Device) NewStream(name string) (*Stream, error) {
	s := &Stream{name: name, device: d, handover: sync.NewCond(new(sync.Mutex))}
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

// Tail returns the stream's latest work.
func (s *Stream) Tail() Use {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	return Use{s, s.ticket}
}

// Close refuses new work, and releases the stream once the rest has finished.
func (s *Stream) Close() {
	s.submitting.Lock()
	first := !s.closed.Swap(true)
	s.submitting.Unlock()
	if first {
		s.device.Retire(s.resource, s.Tail())
	}
}

// A Job says what a submission depends on, besides the storage that it touches.
type Job struct {
	// Set, if not nil, is touched as a whole.
	Set *Set
	// After is one more point to wait for.
	After Use
	// Mark records an event right behind the work, so that waiting for it does
	// not wait for later work too.
	Mark bool
	// ExtraEntries is how many entries of the driver's queue the work takes beyond one.
	ExtraEntries int
}

// A Touch is an access to storage through one of its references.
type Touch struct {
	Ref   *Ref
	Write bool
}

// Submit enqueues cmd after whatever it conflicts with. A nil cmd only waits
// and marks. ctx matters only if the queue is full or the device is paused.
func (s *Stream) Submit(ctx context.Context, job Job, cmd driver.Command, touches ...Touch) (Use, error) {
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
	}, touches...)
}

// Launch is like Submit, but leaves the waits, the work and the record to send.
// Sends that share a Set never overlap.
func (s *Stream) Launch(ctx context.Context, job Job, send func(driver.Replay) error, touches ...Touch) (Use, error) {
	for {
		use, err := s.tryLaunch(job, send, touches)
		switch {
		case err == nil:
			return use, nil
		case errors.Is(err, errFull):
			err = s.device.poller.wait(ctx, goal{Use: Use{stream: s}, room: true})
		case errors.Is(err, errPaused):
			err = s.device.awaitResume(ctx)
		default:
			return use, err
		}
		if err != nil {
			return Use{}, err
		}
	}
}

func (s *Stream) tryLaunch(job Job, send func(driver.Replay) error, touches []Touch) (use Use, err error) {
	err = s.device.Call(func() error {
		s.submitting.Lock()
		defer s.submitting.Unlock()
		var marked bool
		use, marked, err = s.claim(job, touches)
		if err != nil {
			return err
		}
		defer s.handOver(use)
		return s.dispatch(use, marked || job.Mark || job.Set != nil && s.followed.Load(), send)
	})
	return use, err
}

// claim takes a ticket for the job, and leaves what it must wait for in s.needs.
// From here on the job's storage cannot be reused until the ticket has passed.
func (s *Stream) claim(job Job, touches []Touch) (_ Use, dueForMark bool, _ error) {
	if err := s.Err(); err != nil {
		return Use{}, false, err
	}
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	if job.Set != nil && job.Set.err != nil {
		return Use{}, false, job.Set.err
	}
	for _, t := range touches {
		if t.Ref.freed {
			return Use{}, false, ErrFreed
		}
	}

	if s.device.resumed != nil {
		return Use{}, false, errPaused
	}
	if s.fullLocked() {
		return Use{}, false, errFull
	}

	s.ticket++
	use := Use{s, s.ticket}
	s.device.noteBusy(s)
	s.needs.reset()
	s.need(job.After)
	for _, t := range touches {
		t.Ref.storage.conflicts(s, t.Write)
	}
	if job.Set != nil {
		job.Set.touch(use)
	}
	for _, t := range touches {
		t.Ref.storage.touch(use, t.Write)
	}
	return use, s.enqueue(1 + job.ExtraEntries), nil
}

func (s *Stream) need(points ...Use) {
	for _, u := range points {
		if u.stream != s && !s.awaited.implies(u) {
			s.needs.add(u)
		}
	}
}

func (s *Stream) dispatch(use Use, marked bool, send func(driver.Replay) error) error {
	for _, need := range s.needs.list {
		m, err := need.hold()
		if err != nil {
			return s.disordered(err)
		}
		if m != nil {
			s.held, s.waits = append(s.held, m), append(s.waits, m.event.native)
			s.awaited.add(Use{need.stream, m.ticket})
		}
	}

	// Work that came from another stream is likely to go back to one, so it is
	// marked now, before unrelated work can queue up behind it.
	replay := driver.Replay{Stream: s.native, Waits: s.waits}
	var m *mark
	if marked || len(s.waits) > 0 {
		var err error
		if m, err = s.newMark(use.ticket); err != nil {
			return s.salvage(err)
		}
		replay.Record = m.event.native
	}
	if err := send(replay); err != nil {
		if m != nil {
			s.device.dropMark(m)
		}
		return s.salvage(err)
	}
	if m == nil {
		return nil
	}
	s.marking.Lock()
	defer s.marking.Unlock()
	return s.keep(m)
}

// salvage makes sure of a failed job's waits. Its ticket has replaced the ones
// that it depended on, so later work relies on them.
func (s *Stream) salvage(cause error) error {
	if err := s.await(s.waits); err != nil {
		return s.disordered(cause)
	}
	return cause
}

func (s *Stream) disordered(cause error) error {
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

// handOver lets the work that depends on use go ahead.
func (s *Stream) handOver(use Use) {
	for _, m := range s.held {
		s.device.dropMark(m)
	}
	s.held, s.waits = s.held[:0], s.waits[:0]
	s.submitted.Store(use.ticket)
	if s.dependents.Load() > 0 {
		s.handover.L.Lock()
		defer s.handover.L.Unlock()
		s.handover.Broadcast()
	}
}

// awaitSubmission returns once the ticket's work, which is on its way to the driver, has been handed over.
func (s *Stream) awaitSubmission(ticket uint64) {
	if s.submitted.Load() >= ticket {
		return
	}
	s.dependents.Add(1)
	defer s.dependents.Add(-1)
	s.handover.L.Lock()
	defer s.handover.L.Unlock()
	for s.submitted.Load() < ticket {
		s.handover.Wait()
	}
}
