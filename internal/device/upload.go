package device

import (
	"context"
	"slices"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// An uploadMode says whether the host waits for an upload.
type uploadMode uint8

const (
	// blocking waits for each piece before it stages the next, and so pins at most [StagingBytes].
	blocking uploadMode = iota
	enqueueOnly
)

// smallUploadBytes is the most that is enqueued with no event behind it. An event lets the staging memory be reused
// before the stream's later work has finished, but takes about as long as a small copy does.
const smallUploadBytes = 256 << 10

// job returns the job for a copy of that many bytes.
func (m uploadMode) job(size int) order.Job {
	return order.Job{RecordEvent: m == blocking || size > smallUploadBytes}
}

// finish waits for a copy, if the mode is to.
func (m uploadMode) finish(ctx context.Context, copied order.Fence) error {
	if m == enqueueOnly {
		return nil
	}
	return copied.Wait(ctx)
}

// Upload sets the elements of o, of which there are some, and waits for them. It is called within [Device.HostWait].
func (s *Stream) Upload(ctx context.Context, o *Operand, data []byte) error {
	if !o.pinned() {
		return s.upload(ctx, blocking, o, data)
	}
	if err := s.awaitHostAccess(ctx, order.Access{Ref: o.Ref, Write: true}); err != nil {
		return err
	}
	return s.Device.WriteHost(o, data)
}

// StartUpload enqueues a copy of data to the elements of o, which is on the device and has some. It does not keep data.
func (s *Stream) StartUpload(ctx context.Context, o *Operand, data []byte) error {
	return s.upload(ctx, enqueueOnly, o, data)
}

func (s *Stream) upload(ctx context.Context, mode uploadMode, o *Operand, data []byte) error {
	if o.Layout.Contiguous() || s.Device.Caps.StridedCopy {
		return s.uploadInPieces(ctx, mode, o, data)
	}
	return s.uploadAndScatter(ctx, mode, o, data)
}

func (s *Stream) uploadInPieces(ctx context.Context, mode uploadMode, o *Operand, data []byte) error {
	offset := 0
	for piece := range slices.Chunk(data, StagingBytes) {
		staged, err := s.Stage(ctx, BytesLayout(len(piece)), piece)
		if err != nil {
			return err
		}
		fence, err := s.copyPiece(ctx, mode.job(len(piece)), toDevice, o, offset, &staged)
		staged.Ref.Free() // the allocator keeps the block until the copy has finished
		if err != nil {
			return err
		}
		if err := mode.finish(ctx, fence); err != nil {
			return err
		}
		offset += len(piece)
	}
	return nil
}

// uploadAndScatter fills a strided operand a run at a time, for a device that has no strided copies.
func (s *Stream) uploadAndScatter(ctx context.Context, mode uploadMode, o *Operand, data []byte) error {
	packed, err := s.NewOperand(ctx, driver.DeviceSpace, BytesLayout(len(data)))
	if err != nil {
		return err
	}
	defer packed.Ref.Free()
	if err := s.uploadInPieces(ctx, mode, &packed, data); err != nil {
		return err
	}
	fence, err := s.submitCopy(ctx, mode.job(len(data)), scatterCommand(o, &packed), o, &packed)
	if err != nil {
		return err
	}
	return mode.finish(ctx, fence)
}
