package platform

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A Stream is a queue of work on one device. Its work runs in order, and beside
// that of other streams unless they touch the same tensors.
type Stream struct {
	device  *Device
	core    *device.Stream
	layouts layoutCache
}

// NewStream returns a new stream.
func (d *Device) NewStream() (*Stream, error) {
	core, err := d.open()
	if err != nil {
		return nil, err
	}
	stream, err := core.NewStream()
	if err != nil {
		return nil, err
	}
	return &Stream{device: d, core: stream}, nil
}

// valid is false for a nil or zero Stream.
func (s *Stream) valid() bool { return s != nil && s.device != nil }

// Device returns the stream's device, or nil if the stream does not come from [Device.NewStream].
func (s *Stream) Device() *Device {
	if !s.valid() {
		return nil
	}
	return s.device
}

// Capabilities returns what the stream's device can do. BLAS.Plan, BatchedBLAS.PlanBatched, Collectives.NewID and the
// Compiler may be called within [Device.Do]. Only the platform may call the other interfaces. An application may
// compare them with nil to see what is supported.
func (s *Stream) Capabilities() driver.Capabilities {
	if !s.valid() {
		return driver.Capabilities{}
	}
	return s.core.Device.Caps
}

func (s *Stream) String() string {
	if !s.valid() {
		return ""
	}
	return s.core.Name
}

// NativeHandle returns the vendor's handle to the stream, a CUstream or a hipStream_t, which is valid until Close. It
// is for another library to make the stream wait, as DLPack's producers do. Work on tensors goes through
// [Scope.Foreign] or [Stream.Lend] instead.
func (s *Stream) NativeHandle(ctx context.Context) (uintptr, error) {
	if err := s.checkNotRecording(ctx, "took a stream's handle"); err != nil {
		return 0, err
	}
	if err := s.checkInterop(); err != nil {
		return 0, err
	}
	return s.core.Handle()
}

func (s *Stream) checkInterop() error {
	if s.core.Device.Caps.Interop == nil {
		return fmt.Errorf("%w: %s has no streams or events to share with other libraries",
			ErrUnsupported, s.device.platform.Name())
	}
	return nil
}

// Close refuses new work. It does not wait: the work so far still runs.
func (s *Stream) Close() {
	if s.valid() {
		s.core.Close()
	}
}

// checkReady reports why the stream cannot be given work under ctx.
func (s *Stream) checkReady(ctx context.Context) error {
	if !s.valid() {
		return errNoStream
	}
	if ctx == nil {
		return errNilContext
	}
	return s.core.CheckReady(ctx)
}

// checkNotRecording is checkReady for a call that goes straight to the device, and so would be missing from a
// recording. It fails any recording that the call is a part of. did says what the step would have done.
func (s *Stream) checkNotRecording(ctx context.Context, did string, tensors ...*Tensor) error {
	if rec := recorderOf(ctx, tensors...); rec != nil {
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
	if err := s.device.hostWait(ctx, "stream sync", s, nil, s.core.Order.LastFence().Wait); err != nil {
		return err
	}
	return s.device.assertionError(s.core.Device.Asserts.Report(&s.core.Failures))
}

// Empty returns a tensor with undefined contents, which the caller owns. Within
// a step use [Scope.Empty].
func (s *Stream) Empty(ctx context.Context, dtype DType, shape ...int) (*Tensor, error) {
	return s.alloc(ctx, driver.DeviceSpace, dtype, shape)
}

// Pinned returns a tensor in pinned host memory, with undefined contents, which the caller owns. [Scope.Copy] moves
// data to and from it without blocking, and [ReadPinned], [WritePinned] and [AccessPinned] let the host read and write
// it.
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
	operand, err := s.core.NewOperand(ctx, space, layout)
	if err != nil {
		return nil, err
	}
	return &Tensor{operand: operand, device: s.device, space: space}, nil
}
