package platform

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Download waits for t's elements, and copies them to dst in row-major order. If an assertion failed in the call that
// made t, Download still copies them, and returns an [*AssertionError].
func Download[T kernel.Element](ctx context.Context, s *Stream, t *Tensor, dst []T) error {
	err := exchange(ctx, "download", s, t, dst, (*Stream).read)
	if err != nil || len(dst) > 0 {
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
	if err := s.core.FollowAssertions(ctx, t.call); err != nil {
		return err
	}
	if err := s.core.Download(ctx, &t.operand, data); err != nil {
		return err
	}
	return t.assertionErr()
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
	if err := s.checkTransfer(t, kernel.DTypeOf[T](), t.Len()); err != nil {
		return nil, fmt.Errorf("download at %v: %w", kernel.Here(), err)
	}
	if t.IsPinned() {
		return nil, invalid("%v is already on the host; use ReadPinned", t)
	}
	if err := s.core.FollowAssertions(ctx, t.call); err != nil {
		return nil, err
	}
	download, err := s.core.StartDownload(ctx, &t.operand)
	if err != nil {
		return nil, err
	}
	staged := &Tensor{operand: download.Staged, device: s.device, space: driver.PinnedSpace, call: t.call}
	return &Pending[T]{stream: s, staged: staged.ownedBy(nil), fence: download.Arrival}, nil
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
		if err := p.staged.assertionErr(); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("the download has been read or discarded: %w", ErrClosed)
	}
	if !p.arrived.Load() && p.staged.Len() > 0 {
		if err := p.stream.device.hostWait(ctx, "download", p.stream, nil, p.fence.Wait); err != nil {
			return nil, err
		}
	}
	data := make([]T, p.staged.Len())
	if err := p.stream.core.Device.ReadHost(&p.staged.operand, kernel.Bytes(data)); err != nil {
		return nil, err
	}
	p.Discard()
	return data, p.staged.assertionErr()
}

// Discard gives the download up. It does nothing after a successful Wait.
func (p *Pending[T]) Discard() { p.staged.release() }
