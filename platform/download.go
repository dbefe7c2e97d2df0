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
	return t.verdict() // with nothing to wait for, that is the failures so far
}

// Item waits for a tensor of one element, and returns it.
func Item[T kernel.Element](ctx context.Context, s *Stream, t *Tensor) (T, error) {
	var item [1]T
	err := exchange(ctx, "scalar read", s, t, item[:], (*Stream).read)
	return item[0], err
}

// read waits for the elements of t, of which there are some, and packs them in data.
func (s *Stream) read(ctx context.Context, t *Tensor, data []byte) error {
	if err := s.follow(t); err != nil {
		return err
	}
	if err := s.pack(ctx, t, data); err != nil {
		return err
	}
	return t.verdict()
}

func (s *Stream) pack(ctx context.Context, t *Tensor, data []byte) error {
	if t.IsPinned() {
		if err := s.settle(ctx, order.Touch{Ref: t.operand.Ref}); err != nil {
			return err
		}
		return t.readHost(data)
	}
	if !t.Layout().Contiguous() {
		return s.download(ctx, t, 0, t.Layout(), data)
	}
	offset := 0
	for piece := range slices.Chunk(data, stagingBytes) {
		if err := s.download(ctx, t, offset, bytesLayout(len(piece)), piece); err != nil {
			return err
		}
		offset += len(piece)
	}
	return nil
}

func (s *Stream) download(ctx context.Context, t *Tensor, offset int, layout kernel.Layout, dst []byte) error {
	staged, use, err := s.fetch(ctx, t, offset, layout)
	if err != nil {
		return err
	}
	defer staged.release()
	if err := use.Wait(ctx); err != nil {
		return err
	}
	return staged.readHost(dst)
}

// fetch starts copying what layout spans, from an offset in t, to a new pinned
// tensor of that layout, which has no owner yet.
func (s *Stream) fetch(ctx context.Context, t *Tensor, offset int, layout kernel.Layout) (*Tensor, order.Use, error) {
	if size := layout.Len() * layout.DType().Size(); layout.Span() > max(sparseSpan, sparseRatio*size) {
		packed, err := s.gather(ctx, t)
		if err != nil {
			return nil, order.Use{}, err
		}
		defer packed.release()
		t, layout = packed, packed.Layout()
	}
	staged, err := s.newTensor(ctx, driver.PinnedSpace, layout)
	if err != nil || layout.Len() == 0 {
		return staged, order.Use{}, err
	}
	use, err := s.transfer(staged, 0, t, offset, layout.Span())
	if err != nil {
		staged.release()
		return nil, use, err
	}
	return staged, use, nil
}

// A strided tensor is downloaded gaps and all, unless its span is over both sparseSpan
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
		cmd.Transfers[i].Dst, cmd.Transfers[i].Src = move.Src, move.Dst
	}
	if _, err := s.send(cmd, packed, t); err != nil {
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
	use     order.Use
	arrived atomic.Bool
}

// StartDownload enqueues a download of t as it is at this point in the stream,
// without blocking. t may be overwritten or freed at once.
func StartDownload[T kernel.Element](ctx context.Context, s *Stream, t *Tensor) (*Pending[T], error) {
	if err := s.direct(ctx, "started a download", t); err != nil {
		return nil, err
	}
	if err := cmp.Or(t.usableOn(s), t.holds(kernel.DTypeOf[T](), t.Len())); err != nil {
		return nil, fmt.Errorf("download at %v: %w", kernel.Here(), err)
	}
	if t.IsPinned() {
		return nil, invalid("%v is already on the host; use ReadPinned", t)
	}
	if err := s.follow(t); err != nil {
		return nil, err
	}
	staged, use, err := s.fetch(ctx, t, 0, t.Layout())
	if err != nil {
		return nil, err
	}
	staged.call = t.call
	return &Pending[T]{stream: s, staged: staged.ownedBy(nil), use: use}, nil
}

// Done reports whether the data has arrived. It never blocks.
func (p *Pending[T]) Done() (bool, error) {
	done, err := p.use.Poll()
	if done {
		p.arrived.Store(true)
	}
	return done, err
}

// Wait returns the elements in row-major order, and succeeds only once. It waits
// for this copy alone, not for later work. It counts as a sync unless Done has
// returned true.
func (p *Pending[T]) Wait(ctx context.Context) ([]T, error) {
	if p.staged.live() != nil {
		return nil, cmp.Or(p.staged.verdict(), fmt.Errorf("the download has been read or discarded: %w", ErrClosed))
	}
	if !p.arrived.Load() && p.staged.Len() > 0 {
		if err := p.stream.device.block(ctx, "download", p.stream, nil, p.use.Wait); err != nil {
			return nil, err
		}
	}
	data := make([]T, p.staged.Len())
	if err := p.staged.readHost(kernel.Bytes(data)); err != nil {
		return nil, err
	}
	p.Discard()
	return data, p.staged.verdict()
}

// Discard gives the download up. It does nothing after a successful Wait.
func (p *Pending[T]) Discard() { p.staged.release() }
