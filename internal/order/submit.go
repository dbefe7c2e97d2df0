package order

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise/reprise/platform/driver"
)

// A Job says what a submission depends on, besides the storage that it accesses.
type Job struct {
	// Captured is what a graph captured, and is nil for other work.
	Captured *CapturedSet
	// After is one more fence to wait for.
	After Fence
	// RecordEvent records an event right behind the work, so that waiting for it does
	// not wait for later work too.
	RecordEvent bool
	// ExtraEntries is how many entries of the driver's queue the work takes beyond one.
	ExtraEntries int
}

// An Access is a read or a write of storage through one of its references.
type Access struct {
	Ref   *Ref
	Write bool
}

// Submit enqueues cmd after whatever it conflicts with. With a nil cmd it enqueues only the waits and the event. ctx
// matters only if the queue is full or the device is paused.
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

// Launch is like Submit, but calls send to enqueue the waits, the work and the event. Calls of send for one CapturedSet
// never overlap.
func (s *Stream) Launch(
	ctx context.Context, job Job, send func(driver.Replay) error, accesses ...Access,
) (Fence, error) {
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
		var recordEvent bool
		fence, recordEvent, err = s.reserve(job, accesses)
		if err != nil {
			return err
		}
		defer s.finishSubmission(fence)
		followedReplay := job.Captured != nil && s.hasFollowers.Load()
		return s.dispatch(fence, recordEvent || job.RecordEvent || followedReplay, send)
	})
	return fence, err
}

// reserve takes a seq for the job, and leaves what it must wait for in s.dependencies. From here on the job's storage
// cannot be reused until its fence has passed.
func (s *Stream) reserve(job Job, accesses []Access) (_ Fence, dueForEvent bool, _ error) {
	if err := s.Err(); err != nil {
		return Fence{}, false, err
	}
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	if job.Captured != nil && job.Captured.err != nil {
		return Fence{}, false, job.Captured.err
	}
	for _, access := range accesses {
		if access.Ref.freed {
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
	for _, access := range accesses {
		access.Ref.storage.orderAfterConflicts(s, access.Write)
	}
	if job.Captured != nil {
		job.Captured.access(fence)
	}
	for _, access := range accesses {
		access.Ref.storage.access(fence, access.Write)
	}
	dueForEvent = s.enqueue(1 + job.ExtraEntries)
	return fence, dueForEvent, nil
}

func (s *Stream) dependOn(fences ...Fence) {
	for _, f := range fences {
		if f.stream != s && !s.awaited.implies(f) {
			s.dependencies.add(f)
		}
	}
}

// dispatch turns the job's dependencies into events to wait for, and sends it.
func (s *Stream) dispatch(fence Fence, recordEvent bool, send func(driver.Replay) error) error {
	for _, dependency := range s.dependencies.list {
		e, err := dependency.holdEvent()
		if err != nil {
			return s.loseOrdering(err)
		}
		if e != nil {
			s.held = append(s.held, e)
			s.waits = append(s.waits, e.event.native)
			s.awaited.add(Fence{dependency.stream, e.seq})
		}
	}

	// Work that came from another stream is likely to go back to one, so it gets its event now, before unrelated work
	// can queue up behind it.
	replay := driver.Replay{Stream: s.native, Waits: s.waits}
	var e *recordedEvent
	if recordEvent || len(s.waits) > 0 {
		var err error
		e, err = s.newRecordedEvent(fence.seq)
		if err != nil {
			return s.keepWaits(err)
		}
		replay.Record = e.event.native
	}
	if err := send(replay); err != nil {
		if e != nil {
			s.device.releaseEvent(e)
		}
		return s.keepWaits(err)
	}
	if e == nil {
		return nil
	}
	s.eventsMu.Lock()
	defer s.eventsMu.Unlock()
	return s.addEvent(e)
}

// keepWaits enqueues the waits of a job that failed. Its fence has replaced the ones that it depended on, so later work
// relies on those waits.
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

// finishSubmission lets other streams' work that depends on the fence go ahead.
func (s *Stream) finishSubmission(fence Fence) {
	for _, e := range s.held {
		s.device.releaseEvent(e)
	}
	s.held = s.held[:0]
	s.waits = s.waits[:0]
	s.submitted.Store(fence.seq)
	if s.dependents.Load() > 0 {
		s.submittedCond.L.Lock()
		defer s.submittedCond.L.Unlock()
		s.submittedCond.Broadcast()
	}
}

// awaitSubmission returns once the work with that seq has been handed to the driver.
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
