package platform

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Data passes between Go and the device through pinned memory, so the device
// never holds a Go pointer and a cancelled wait leaves nothing dangling. A large
// transfer goes in pieces, so that it pins no more than this.
const stagingBytes = 32 << 20

// FromSlice returns a new tensor that holds data, which the caller owns. With no
// shape it has one dimension. It blocks as [Upload] does, so call it before a step, and pass the
// tensor in as an input. [Const] is only for values that never change: a graph keeps the first that it saw.
func FromSlice[T kernel.Element](ctx context.Context, s *Stream, data []T, shape ...int) (*Tensor, error) {
	t, err := s.Empty(ctx, kernel.DTypeOf[T](), shapeOr(shape, len(data))...)
	if err != nil {
		return nil, err
	}
	if err := Upload(ctx, s, t, data); err != nil {
		t.release()
		return nil, err
	}
	return t, nil
}

// Upload copies src to t's elements, in row-major order, and waits for them to
// arrive. If ctx ends first, some or all of them may still arrive.
func Upload[T kernel.Element](ctx context.Context, s *Stream, t *Tensor, src []T) error {
	return exchange(ctx, "upload", s, t, src, (*Stream).write)
}

// exchange checks a blocking transfer between t and a slice, and has move make it.
func exchange[T kernel.Element](
	ctx context.Context, op string, s *Stream, t *Tensor, data []T, move func(*Stream, context.Context, *Tensor, []byte) error,
) error {
	if err := s.checkReady(ctx); err != nil {
		return err
	}
	if err := cmp.Or(t.checkUsableOn(s), t.checkElements(kernel.DTypeOf[T](), len(data))); err != nil {
		return fmt.Errorf("%s at %v: %w", op, kernel.Here(), err)
	}
	if len(data) == 0 {
		return nil
	}
	return s.device.hostWait(ctx, op, s, t, func(ctx context.Context) error { return move(s, ctx, t, kernel.Bytes(data)) })
}

// write sets the elements of t, of which there are some, and waits for them.
func (s *Stream) write(ctx context.Context, t *Tensor, data []byte) error {
	switch err := t.checkWritable(); {
	case err != nil:
		return err
	case t.IsPinned():
		if err := s.settle(ctx, order.Access{Ref: t.operand.Ref, Write: true}); err != nil {
			return err
		}
		return t.writeHost(data)
	case t.Layout().Contiguous() || s.device.caps.StridedCopy:
		return s.upload(ctx, t, data)
	default:
		return s.scatter(ctx, t, data)
	}
}

// settle waits until the host may make that access.
func (s *Stream) settle(ctx context.Context, access order.Access) error {
	fence, err := s.order.Submit(ctx, order.Job{RecordEvent: true}, nil, access)
	if err != nil {
		return err
	}
	return fence.Wait(ctx)
}

// send enqueues a command that reads src and writes dst, with a mark behind it.
func (s *Stream) send(ctx context.Context, cmd driver.Command, dst, src *Tensor) (order.Fence, error) {
	defer runtime.KeepAlive([2]*Tensor{dst, src})
	write, read := order.Access{Ref: dst.operand.Ref, Write: true}, order.Access{Ref: src.operand.Ref}
	return s.order.Submit(ctx, order.Job{RecordEvent: true}, cmd, write, read)
}

// A direction says which way a piece goes between the host and the device.
type direction bool

const toDevice, toHost direction = false, true

// sendPiece copies between the span of staged, a pinned tensor, and as many of t's bytes from an offset on, as
// they would be if t were packed. t must be contiguous, unless the device has strided copies.
func (s *Stream) sendPiece(
	ctx context.Context, way direction, t *Tensor, offset int, staged *Tensor,
) (order.Fence, error) {
	dst, src := t, staged
	transfer := driver.Transfer{
		Dst: t.operand.Addr() + driver.Addr(offset), Src: staged.operand.Addr(), Size: staged.Layout().Span(),
	}
	if way == toHost {
		dst, src = src, dst
		transfer.Dst, transfer.Src = transfer.Src, transfer.Dst
	}
	if t.Layout().Contiguous() {
		return s.send(ctx, &driver.Copy{Transfer: transfer, Site: kernel.Here()}, dst, src)
	}
	width := t.DType().Size()
	return s.send(ctx, &driver.StridedCopy{
		Strided: t.operand.Addr(), Layout: t.Layout(), Packed: staged.operand.Addr(),
		First: offset / width, Count: transfer.Size / width, Gather: way == toHost, Site: kernel.Here(),
	}, dst, src)
}

func bytesLayout(n int) kernel.Layout {
	layout, _ := kernel.NewLayout(Uint8, n) // n is the size of a part of a valid tensor
	return layout
}

func (s *Stream) upload(ctx context.Context, t *Tensor, data []byte) error {
	offset := 0
	for piece := range slices.Chunk(data, stagingBytes) {
		staged, err := s.stage(ctx, bytesLayout(len(piece)), piece)
		if err != nil {
			return err
		}
		fence, err := s.sendPiece(ctx, toDevice, t, offset, staged)
		staged.release()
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

// scatter uploads to a strided tensor a run at a time, for a device that has no strided copies.
func (s *Stream) scatter(ctx context.Context, t *Tensor, data []byte) error {
	packed, err := s.newTensor(ctx, driver.DeviceSpace, bytesLayout(len(data)))
	if err != nil {
		return err
	}
	defer packed.release()
	if err := s.upload(ctx, packed, data); err != nil {
		return err
	}
	fence, err := s.send(ctx, unpacking(t, packed), t, packed)
	if err != nil {
		return err
	}
	return fence.Wait(ctx)
}

// unpacking returns the command that spreads packed over the runs of t.
func unpacking(t, packed *Tensor) *driver.CopyMany {
	cmd := &driver.CopyMany{Site: kernel.Here()}
	src := packed.operand.Addr()
	for offset, size := range t.runs() {
		cmd.Transfers = append(cmd.Transfers, driver.Transfer{Dst: t.operand.Ref.Storage().Addr + driver.Addr(offset), Src: src, Size: size})
		src += driver.Addr(size)
	}
	return cmd
}
