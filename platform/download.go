package platform

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Download waits for t's elements, and copies them to dst in row-major order. If an assertion
// failed in the call that made t, it does so and returns an [*AssertionError].
func Download[T kernel.Element](ctx context.Context, s *Stream, t *Tensor, dst []T) error {
	if err := exchange(ctx, "download", s, t, dst, (*Stream).read); err != nil || len(dst) > 0 {
		return err
	}
	return t.assertionErr() // with nothing to wait for, that is the failures so far
}

// Item waits for a tensor of one element, and returns it.
func Item[T kernel.Element](ctx context.Context, s *Stream, t *Tensor) (T, error) {
	var item [1]T
	err := exchange(ctx, "scalar read", s, t, item[:], (*Stream).read)
	return item[0], err
}

// read waits for the elements of t, of which there are some, and packs them in data.
func (s *Stream) read(ctx context.Context, t *Tensor, data []byte) error {
	if err := s.follow(ctx, t); err != nil {
		return err
	}
	if err := s.pack(ctx, t, data); err != nil {
		return err
	}
	return t.assertionErr()
}

func (s *Stream) pack(ctx context.Context, t *Tensor, data []byte) error {
	if t.IsPinned() {
		if err := s.settle(ctx, order.Access{Ref: t.operand.Ref}); err != nil {
			return err
		}
		return t.readHost(data)
	}
	if !s.packs(t) {
		staged, fence, err := s.fetchSpan(ctx, t)
		if err != nil {
			return err
		}
		return staged.collect(ctx, fence, data)
	}
	offset := 0
	for piece := range slices.Chunk(data, stagingBytes) {
		staged, fence, err := s.fetch(ctx, t, offset, bytesLayout(len(piece)))
		if err != nil {
			return err
		}
		if err := staged.collect(ctx, fence, piece); err != nil {
			return err
		}
		offset += len(piece)
	}
	return nil
}

// packs reports whether one command should bring t's elements to the host side by side. A broadcast whose span is
// smaller than its data is better expanded on the host.
func (s *Stream) packs(t *Tensor) bool {
	return t.Layout().Contiguous() || s.device.caps.StridedCopy && t.Layout().Span() >= t.Len()*t.DType().Size()
}

// collect waits for a staged download, copies it to dst, and releases it.
func (t *Tensor) collect(ctx context.Context, arrival order.Fence, dst []byte) error {
	defer t.release()
	if err := arrival.Wait(ctx); err != nil {
		return err
	}
	return t.readHost(dst)
}

// fetch starts copying t's packed bytes, from an offset on, to the span of a new pinned tensor, which has no
// owner yet.
func (s *Stream) fetch(ctx context.Context, t *Tensor, offset int, layout kernel.Layout) (*Tensor, order.Fence, error) {
	staged, err := s.newTensor(ctx, driver.PinnedSpace, layout)
	if err != nil || layout.Len() == 0 {
		return staged, order.Fence{}, err
	}
	fence, err := s.sendPiece(ctx, toHost, t, offset, staged)
	if err != nil {
		staged.release()
		return nil, fence, err
	}
	return staged, fence, nil
}

// fetchSpan is fetch for the whole of a strided tensor that the device is not to pack with one command.
func (s *Stream) fetchSpan(ctx context.Context, t *Tensor) (*Tensor, order.Fence, error) {
	layout := t.Layout()
	if layout.Span() > max(sparseSpan, sparseRatio*t.Len()*t.DType().Size()) {
		packed, err := s.gather(ctx, t)
		if err != nil {
			return nil, order.Fence{}, err
		}
		defer packed.release()
		return s.fetch(ctx, packed, 0, packed.Layout())
	}
	span, err := t.share()
	if err != nil {
		return nil, order.Fence{}, err
	}
	defer span.release()
	span.operand.Layout = bytesLayout(layout.Span())
	return s.fetch(ctx, span, 0, layout)
}

// fetchAll is fetch for the whole of any tensor.
func (s *Stream) fetchAll(ctx context.Context, t *Tensor) (*Tensor, order.Fence, error) {
	if !s.packs(t) {
		return s.fetchSpan(ctx, t)
	}
	dense, err := kernel.NewLayout(t.DType(), t.Len())
	if err != nil {
		return nil, order.Fence{}, err
	}
	return s.fetch(ctx, t, 0, dense)
}

// Such a tensor is downloaded gaps and all, unless its span is over both sparseSpan
// and sparseRatio times its data. Then it is packed on the device first.
const (
	sparseSpan  = 64 << 10
	sparseRatio = 16
)

// gather returns a contiguous copy of t, with no owner yet.
func (s *Stream) gather(ctx context.Context, t *Tensor) (*Tensor, error) {
	layout, err := kernel.NewLayout(t.DType(), t.Shape()...)
	if err != nil {
		return nil, err
	}
	packed, err := s.newTensor(ctx, driver.DeviceSpace, layout)
	if err != nil {
		return nil, err
	}
	cmd := unpacking(t, packed)
	for i, move := range cmd.Transfers {
		cmd.Transfers[i].Dst = move.Src
		cmd.Transfers[i].Src = move.Dst
	}
	if _, err := s.send(ctx, cmd, packed, t); err != nil {
		packed.release()
		return nil, err
	}
	return packed, nil
}

// A Pending is a download that is under way. It holds pinned memory until Wait
// has read it or it is discarded.
type Pending[T kernel.Element] struct {
	stream  *Stream
	staged  *Tensor
	fence   order.Fence
	arrived atomic.Bool
}

// StartDownload enqueues a download of t as it is at this point in the stream,
// without blocking. t may be overwritten or freed at once.
func StartDownload[T kernel.Element](ctx context.Context, s *Stream, t *Tensor) (*Pending[T], error) {
	if err := s.checkNotRecording(ctx, "started a download", t); err != nil {
		return nil, err
	}
	if err := cmp.Or(t.checkUsableOn(s), t.checkElements(kernel.DTypeOf[T](), t.Len())); err != nil {
		return nil, fmt.Errorf("download at %v: %w", kernel.Here(), err)
	}
	if t.IsPinned() {
		return nil, invalid("%v is already on the host; use ReadPinned", t)
	}
	if err := s.follow(ctx, t); err != nil {
		return nil, err
	}
	staged, fence, err := s.fetchAll(ctx, t)
	if err != nil {
		return nil, err
	}
	staged.call = t.call
	return &Pending[T]{stream: s, staged: staged.ownedBy(nil), fence: fence}, nil
}

// Done reports whether the data has arrived. It never blocks.
func (p *Pending[T]) Done() (bool, error) {
	done, err := p.fence.Poll()
	if done {
		p.arrived.Store(true)
	}
	return done, err
}

// Wait returns the elements in row-major order, and succeeds only once. It waits
// for this copy alone, not for later work. It counts as a sync unless Done has
// returned true.
func (p *Pending[T]) Wait(ctx context.Context) ([]T, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	if p.staged.checkLive() != nil {
		return nil, cmp.Or(p.staged.assertionErr(), fmt.Errorf("the download has been read or discarded: %w", ErrClosed))
	}
	if !p.arrived.Load() && p.staged.Len() > 0 {
		if err := p.stream.device.hostWait(ctx, "download", p.stream, nil, p.fence.Wait); err != nil {
			return nil, err
		}
	}
	data := make([]T, p.staged.Len())
	if err := p.staged.readHost(kernel.Bytes(data)); err != nil {
		return nil, err
	}
	p.Discard()
	return data, p.staged.assertionErr()
}

// Discard gives the download up. It does nothing after a successful Wait.
func (p *Pending[T]) Discard() { p.staged.release() }
