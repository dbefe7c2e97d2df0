package device

import (
	"context"
	"slices"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// Upload sets the elements of o, of which there are some, and waits for them. It is called within [Device.HostWait].
func (s *Stream) Upload(ctx context.Context, o *Operand, data []byte) error {
	switch {
	case o.pinned():
		if err := s.awaitHostAccess(ctx, order.Access{Ref: o.Ref, Write: true}); err != nil {
			return err
		}
		return s.Device.WriteHost(o, data)
	case o.Layout.Contiguous() || s.Device.Caps.StridedCopy:
		return s.uploadInPieces(ctx, o, data)
	default:
		return s.uploadAndScatter(ctx, o, data)
	}
}

func (s *Stream) uploadInPieces(ctx context.Context, o *Operand, data []byte) error {
	offset := 0
	for piece := range slices.Chunk(data, StagingBytes) {
		staged, err := s.Stage(ctx, BytesLayout(len(piece)), piece)
		if err != nil {
			return err
		}
		fence, err := s.copyPiece(ctx, toDevice, o, offset, &staged)
		staged.Ref.Free()
		if err != nil {
			return err
		}
		if err := fence.Wait(ctx); err != nil {
			return err
		}
		offset += len(piece)
	}
	return nil
}

// uploadAndScatter fills a strided operand a run at a time, for a device that has no strided copies.
func (s *Stream) uploadAndScatter(ctx context.Context, o *Operand, data []byte) error {
	packed, err := s.NewOperand(ctx, driver.DeviceSpace, BytesLayout(len(data)))
	if err != nil {
		return err
	}
	defer packed.Ref.Free()
	if err := s.uploadInPieces(ctx, &packed, data); err != nil {
		return err
	}
	fence, err := s.submitCopy(ctx, scatterCommand(o, &packed), o, &packed)
	if err != nil {
		return err
	}
	return fence.Wait(ctx)
}
