package device

import (
	"context"
	"slices"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A Download is a copy to the host that has been enqueued.
type Download struct {
	// Staged is pinned, and has the elements once Arrival has passed. The caller frees its Ref.
	Staged  Operand
	Arrival order.Fence
}

// Download waits for the elements of o, of which there are some, and packs them in data. It is called within
// [Device.HostWait].
func (s *Stream) Download(ctx context.Context, o *Operand, data []byte) error {
	if o.pinned() {
		if err := s.awaitHostAccess(ctx, order.Access{Ref: o.Ref}); err != nil {
			return err
		}
		return s.Device.ReadHost(o, data)
	}
	if !s.packsWhileCopying(o) {
		download, err := s.startStrided(ctx, o)
		if err != nil {
			return err
		}
		return s.finishDownload(ctx, download, data)
	}
	offset := 0
	for piece := range slices.Chunk(data, StagingBytes) {
		download, err := s.startPiece(ctx, o, offset, BytesLayout(len(piece)))
		if err != nil {
			return err
		}
		if err := s.finishDownload(ctx, download, piece); err != nil {
			return err
		}
		offset += len(piece)
	}
	return nil
}

// StartDownload enqueues a copy of the whole of an operand that is on the device.
func (s *Stream) StartDownload(ctx context.Context, o *Operand) (Download, error) {
	if !s.packsWhileCopying(o) {
		return s.startStrided(ctx, o)
	}
	dense, err := kernel.NewLayout(o.Layout.DType(), o.Layout.Len())
	if err != nil {
		return Download{}, err
	}
	return s.startPiece(ctx, o, 0, dense)
}

// packsWhileCopying reports whether one command should bring o's elements to the host side by side. A broadcast whose
// span is smaller than its data is better expanded on the host.
func (s *Stream) packsWhileCopying(o *Operand) bool {
	return o.Layout.Contiguous() || s.Device.Caps.StridedCopy && o.Layout.Span() >= o.packedBytes()
}

// startPiece copies o's packed bytes, from an offset on, to the span of a new pinned operand with that layout.
func (s *Stream) startPiece(ctx context.Context, o *Operand, offset int, layout kernel.Layout) (Download, error) {
	staged, err := s.NewOperand(ctx, driver.PinnedSpace, layout)
	if err != nil || layout.Len() == 0 {
		return Download{Staged: staged}, err
	}
	arrival, err := s.copyPiece(ctx, order.Job{RecordEvent: true}, toHost, o, offset, &staged)
	if err != nil {
		staged.Ref.Free()
		return Download{}, err
	}
	return Download{staged, arrival}, nil
}

// A strided operand is sparse if its span is over sparseSpan, and over sparseRatio times the size of its elements.
const (
	sparseSpan  = 64 << 10
	sparseRatio = 16
)

// startStrided copies an operand over its whole span, including the bytes that its strides skip. A sparse one is packed
// on the device first.
func (s *Stream) startStrided(ctx context.Context, o *Operand) (Download, error) {
	if o.Layout.Span() <= max(sparseSpan, sparseRatio*o.packedBytes()) {
		span := Operand{Ref: o.Ref, Offset: o.Offset, Layout: BytesLayout(o.Layout.Span())}
		return s.startPiece(ctx, &span, 0, o.Layout)
	}
	dense, err := kernel.NewLayout(o.Layout.DType(), o.Layout.Len())
	if err != nil {
		return Download{}, err
	}
	packed, err := s.NewOperand(ctx, driver.DeviceSpace, dense)
	if err != nil {
		return Download{}, err
	}
	defer packed.Ref.Free()
	if _, err := s.submitCopy(ctx, order.Job{}, gatherCommand(&packed, o), &packed, o); err != nil {
		return Download{}, err
	}
	return s.startPiece(ctx, &packed, 0, dense)
}

// finishDownload waits for a download, copies it to dst, and frees it.
func (s *Stream) finishDownload(ctx context.Context, download Download, dst []byte) error {
	defer download.Staged.Ref.Free()
	if err := download.Arrival.Wait(ctx); err != nil {
		return err
	}
	return s.Device.ReadHost(&download.Staged, dst)
}
