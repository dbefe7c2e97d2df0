package device

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/synccheck"
)

// A Stream is a queue of work on a device. It is safe for concurrent use.
type Stream struct {
	Name   string
	Device *Device
	Order  *order.Stream
	// Failures holds the failed assertions that its next sync will report.
	Failures assert.Stream

	handle uintptr // the vendor's, once Handle has given it out; guarded by Device.sharing.mu

	mu     sync.Mutex
	checks []*synccheck.Check // of the steps that are now running on it
}

// NewStream returns a new stream.
func (d *Device) NewStream() (*Stream, error) {
	number := d.streams.Add(1)
	name := fmt.Sprintf("stream %d of %s", number, d.cfg.Name)
	s := &Stream{Name: name, Device: d, Failures: assert.Stream{Name: name}}
	create := func() (err error) {
		s.Order, err = d.Order.NewStream(name)
		return err
	}
	makeRoom := func() error { return d.Order.IfIdle(d.emptyIdleCaches) }
	if err := retryIfShort(create, makeRoom); err != nil {
		return nil, err
	}
	return s, nil
}

// CheckReady returns why the stream cannot be given work under ctx, or nil.
func (s *Stream) CheckReady(ctx context.Context) error {
	if err := s.Order.Err(); err != nil {
		return err
	}
	return ctx.Err()
}

// Close refuses new work. The work so far still runs.
func (s *Stream) Close() {
	s.forgetHandle()
	s.Order.Close()
	s.Device.Asserts.Forget(&s.Failures)
}

// FollowAssertions holds the stream back until a call's assertions have all run. Some may come after the call's outputs
// were written.
func (s *Stream) FollowAssertions(ctx context.Context, call assert.Call) error {
	for _, fence := range s.Device.Asserts.LastFences(call) {
		if _, err := s.Order.Submit(ctx, order.Job{After: fence}, nil); err != nil {
			return err
		}
	}
	return nil
}

// PushCheck has every wait on the stream obey a sync check, until PopCheck is called.
func (s *Stream) PushCheck(c *synccheck.Check) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checks = append(s.checks, c)
}

// PopCheck undoes PushCheck.
func (s *Stream) PopCheck(c *synccheck.Check) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.checks, c)
	s.checks = slices.Delete(s.checks, i, i+1)
}

// Checks returns a copy of the checks that have been pushed.
func (s *Stream) Checks() []*synccheck.Check {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.checks)
}
