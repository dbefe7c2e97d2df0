package platform

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A Stream is a queue of work on one device. Its work runs in order, and beside
// that of other streams unless they touch the same tensors.
type Stream struct {
	device *openDevice
	order  *order.Stream
	name   string
	failed assert.Stream

	mu     sync.Mutex
	checks []*synccheck.Check // by the checked steps now running on it
}

// NewStream returns a new stream.
func (d *Device) NewStream() (*Stream, error) {
	o, err := d.open()
	if err != nil {
		return nil, err
	}
	s := &Stream{device: o, name: fmt.Sprintf("stream %d of %v", o.streams.Add(1), d)}
	s.failed.Name = s.name
	create := func() (err error) {
		s.order, err = o.order.NewStream(s.name)
		return err
	}
	err = create()
	if errors.Is(err, ErrOutOfMemory) {
		_ = o.order.IfIdle(o.emptyCaches) // the second try meets any failure that matters
		err = create()
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// valid is false for a nil or zero Stream.
func (s *Stream) valid() bool { return s != nil && s.device != nil }

// Device returns the stream's device, or nil if the stream does not come from [Device.NewStream].
func (s *Stream) Device() *Device {
	if !s.valid() {
		return nil
	}
	return s.device.Device
}

// Capabilities returns what the stream's device can do. BLAS.Plan, Collectives.NewID and the
// Compiler may be called within [Device.Do]. The other interfaces are the platform's to call, and are
// here to be compared with nil.
func (s *Stream) Capabilities() driver.Capabilities {
	if !s.valid() {
		return driver.Capabilities{}
	}
	return s.device.caps
}

func (s *Stream) String() string { return s.name }

// Close refuses new work. It does not wait: the work so far still runs.
func (s *Stream) Close() {
	if !s.valid() {
		return
	}
	s.order.Close()
	s.device.asserts.Forget(&s.failed)
}

// checkReady reports why the stream cannot be given work under ctx.
func (s *Stream) checkReady(ctx context.Context) error {
	if !s.valid() {
		return errNoStream
	}
	if ctx == nil {
		return errNilContext
	}
	if err := s.order.Err(); err != nil {
		return err
	}
	return ctx.Err()
}

// checkNotRecording is ready for a call that goes straight to the device, and so would be
// missing from a recording. did says what the step would have done.
func (s *Stream) checkNotRecording(ctx context.Context, did string, tensors ...*Tensor) error {
	if rec := recordingOf(ctx, tensors...); rec != nil {
		return rec.fail(uncapturable(kernel.Here(), "%s", did))
	}
	return s.checkReady(ctx)
}

// Sync waits for the stream's work so far. If assertions have failed on the stream since it
// was last synced, the error is an [*AssertionError].
func (s *Stream) Sync(ctx context.Context) error {
	if err := s.checkReady(ctx); err != nil {
		return err
	}
	if err := s.device.hostWait(ctx, "stream sync", s, nil, s.order.LastFence().Wait); err != nil {
		return err
	}
	return s.device.failure(s.device.asserts.Report(&s.failed))
}

// Empty returns a tensor with undefined contents, which the caller owns. Within
// a step use [Scope.Empty].
func (s *Stream) Empty(ctx context.Context, dtype DType, shape ...int) (*Tensor, error) {
	return s.alloc(ctx, driver.DeviceSpace, dtype, shape)
}

// Pinned returns a tensor in pinned host memory, with undefined contents, which
// the caller owns. [Scope.Copy] moves data to and from it without blocking, and
// [ReadPinned] and [WritePinned] are the host's way in.
func (s *Stream) Pinned(ctx context.Context, dtype DType, shape ...int) (*Tensor, error) {
	return s.alloc(ctx, driver.PinnedSpace, dtype, shape)
}

func (s *Stream) alloc(ctx context.Context, space driver.Space, dtype DType, shape []int) (*Tensor, error) {
	if err := s.checkNotRecording(ctx, "allocated outside its scope"); err != nil {
		return nil, err
	}
	layout, err := s.newLayout(dtype, shape)
	if err != nil {
		return nil, err
	}
	t, err := s.newTensor(ctx, space, layout)
	if err != nil {
		return nil, err
	}
	return t.ownedBy(nil), nil
}

// newTensor allocates a tensor that has no owner yet.
func (s *Stream) newTensor(ctx context.Context, space driver.Space, layout kernel.Layout) (*Tensor, error) {
	ref, err := s.device.heaps[space].alloc(ctx, s.order, layout.Span())
	if err != nil {
		return nil, err
	}
	t := &Tensor{device: s.device, space: space}
	t.operand.Ref = ref
	t.operand.Layout = layout
	if s.device.caps.Poison && space == driver.DeviceSpace && layout.Len() > 0 {
		fill := &driver.Fill{Dst: t.operand.Addr(), Size: layout.Span(), Value: driver.PoisonByte, Site: kernel.Here()}
		if _, err := s.order.Submit(ctx, order.Job{}, fill, order.Access{Ref: ref, Write: true}); err != nil {
			ref.Free()
			return nil, err
		}
	}
	return t, nil
}

// pushCheck has the stream enforce a check until lift is called.
func (s *Stream) pushCheck(c *synccheck.Check) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checks = append(s.checks, c)
}

func (s *Stream) popCheck(c *synccheck.Check) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.checks, c)
	s.checks = slices.Delete(s.checks, i, i+1)
}

// currentChecks returns the imposed checks. s may be nil.
func (s *Stream) currentChecks() []*synccheck.Check {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.checks)
}
