package order

import (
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
	// hasFollowers says that another stream has waited for this one. From then on each replay records an event, since
	// one that is recorded later would cover unrelated work too.
	hasFollowers atomic.Bool

	// Work is given a seq, then submitted to the driver, then seen to have finished.
	seq           uint64 // guarded by device.mu
	submitted     atomic.Uint64
	finished      atomic.Uint64
	submittedCond *sync.Cond   // signals a rise in submitted
	dependents    atomic.Int32 // the goroutines that wait for that signal
	listed        bool         // in device.busy; guarded by device.mu
	waiters       atomic.Int32 // those that the device's poller knows of
	lastWait      atomic.Int64 // in nanoseconds, or 0

	// These count queue entries: all so far, those before the latest event, and those known to have finished.
	// They are guarded by device.mu.
	enqueued, atLastEvent, dequeued int

	submitMu     sync.Mutex // held for the whole of a submission, and guards this group
	submission   Submission
	awaited      fenceSet // what the stream has already been told to wait for
	dependencies fenceSet // scratch, like the next two
	held         []*recordedEvent
	waits        []driver.Event

	eventsMu sync.Mutex
	events   []*recordedEvent // oldest first
}

// NewStream returns a stream that errors will call by name.
func (d *Device) NewStream(name string) (*Stream, error) {
	s := &Stream{name: name, device: d, submittedCond: sync.NewCond(new(sync.Mutex))}
	err := d.Call(func() (err error) {
		s.native, err = d.native.NewStream()
		if err != nil {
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

// Native returns the driver's stream, which is not to be given work but by a submission.
func (s *Stream) Native() driver.Stream { return s.native }

// LastFence returns the fence behind the stream's latest work.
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
