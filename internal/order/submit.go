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
	// NeverWait lets the job through while the queue is full or the device is paused. It is for a job that has no
	// command, from a caller that may hold up whoever would make room.
	NeverWait bool
}

// An Access is a read or a write of storage through one of its references.
type Access struct {
	Ref   *Ref
	Write bool
}

// Submit enqueues cmd after whatever it conflicts with. With a nil cmd it enqueues only the waits and the event. ctx
// matters only if the queue is full or the device is paused.
func (s *Stream) Submit(ctx context.Context, job Job, cmd driver.Command, accesses ...Access) (Fence, error) {
	sub, err := s.Begin(ctx, job, accesses)
	if err != nil {
		return Fence{}, err
	}
	defer sub.End()
	return sub.Fence, sub.Send(cmd)
}

// SubmitFunc is Submit for work that is no command. send enqueues it on the driver's stream, behind the waits.
func (s *Stream) SubmitFunc(
	ctx context.Context, job Job, send func(driver.Stream) error, accesses ...Access,
) (Fence, error) {
	sub, err := s.Begin(ctx, job, accesses)
	if err != nil {
		return Fence{}, err
	}
	defer sub.End()
	err = s.await(sub.Replay.Waits)
	if err == nil {
		err = send(s.native)
	}
	if err == nil && sub.Replay.Record != nil {
		err = s.native.Record(sub.Replay.Record)
	}
	return sub.Fence, sub.Sent(err)
}

// A Submission is work that has its place in the order, and is on its way to the driver. A stream has one at a time,
// and so does a CapturedSet.
type Submission struct {
	Fence Fence
	// Replay has the driver's stream, the events to wait for before the work, and any to record after it.
	Replay driver.Replay

	event *recordedEvent // the one in Replay.Record
}

// Begin is the first half of Submit, for a caller that sends the work itself. That caller must send all that is in the
// submission's Replay, pass the result to [Submission.Sent], and call [Submission.End] however that goes.
//
// This is not a callback, since every frame above a call into C costs a mispredicted return.
func (s *Stream) Begin(ctx context.Context, job Job, accesses []Access) (*Submission, error) {
	for {
		err := s.tryBegin(job, accesses)
		switch {
		case err == nil:
			return &s.submission, nil
		case errors.Is(err, errFull):
			err = s.device.poller.wait(ctx, goal{Fence: Fence{stream: s}, room: true})
		case errors.Is(err, errPaused):
			err = s.device.awaitResume(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

// tryBegin returns with s.submitMu held, and within a call of the driver, unless it fails.
func (s *Stream) tryBegin(job Job, accesses []Access) error {
	if err := s.device.beginCall(); err != nil {
		return err
	}
	s.submitMu.Lock()
	fence, dueForEvent, err := s.reserve(job, accesses)
	if err != nil {
		s.submitMu.Unlock()
		s.device.endCall()
		return err
	}

	s.submission = Submission{Fence: fence}
	begun := false
	defer func() {
		if !begun {
			s.submission.End()
		}
	}()
	followedReplay := job.Captured != nil && s.hasFollowers.Load()
	err = s.prepareEvents(dueForEvent || job.RecordEvent || followedReplay)
	begun = err == nil
	return s.device.observe(err)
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
		if access.Write && access.Ref.storage.ReadOnly {
			return Fence{}, false, errReadOnly
		}
	}

	if s.device.resumed != nil && !job.NeverWait {
		return Fence{}, false, errPaused
	}
	if s.fullLocked() && !job.NeverWait {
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

// prepareEvents turns the submission's dependencies into events to wait for, and gets it one to record if need be.
func (s *Stream) prepareEvents(recordEvent bool) error {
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
	sub := &s.submission
	sub.Replay = driver.Replay{Stream: s.native, Waits: s.waits}

	// Work that came from another stream is likely to go back to one, so it gets its event now, before unrelated work
	// can queue up behind it.
	if !recordEvent && len(s.waits) == 0 {
		return nil
	}
	e, err := s.newRecordedEvent(sub.Fence.seq)
	if err != nil {
		return s.keepWaits(err)
	}
	sub.event = e
	sub.Replay.Record = e.event.native
	return nil
}

// Send enqueues the waits, cmd unless it is nil, and the event. It calls Sent.
func (sub *Submission) Send(cmd driver.Command) error {
	s := sub.Fence.stream
	err := s.await(sub.Replay.Waits)
	if err == nil && cmd != nil {
		err = s.native.Submit(cmd)
	}
	if err == nil && sub.Replay.Record != nil {
		err = s.native.Record(sub.Replay.Record)
	}
	return sub.Sent(err)
}

// Sent takes the driver's result, and returns the submission's.
func (sub *Submission) Sent(err error) error {
	s := sub.Fence.stream
	if err != nil {
		if sub.event != nil {
			s.device.releaseEvent(sub.event)
		}
		return s.device.observe(s.keepWaits(err))
	}
	if sub.event == nil {
		return nil
	}
	s.eventsMu.Lock()
	defer s.eventsMu.Unlock()
	return s.device.observe(s.addEvent(sub.event))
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

// End lets the stream's next submission go ahead, and other streams' work that depends on this one.
func (sub *Submission) End() {
	s := sub.Fence.stream
	for _, e := range s.held {
		s.device.releaseEvent(e)
	}
	s.held = s.held[:0]
	s.waits = s.waits[:0]
	s.submitted.Store(sub.Fence.seq)
	if s.dependents.Load() > 0 {
		s.submittedCond.L.Lock()
		s.submittedCond.Broadcast()
		s.submittedCond.L.Unlock()
	}
	s.submitMu.Unlock()
	s.device.endCall()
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
