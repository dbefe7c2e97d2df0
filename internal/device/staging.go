package device

import (
	"context"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// StagingBytes bounds what one blocking transfer pins. Data passes between Go and the device through pinned memory, so
// the device never holds a Go pointer and a cancelled wait leaves nothing dangling. A larger transfer goes in pieces.
const StagingBytes = 32 << 20

// A direction says which way data goes between the host and the device.
type direction uint8

const (
	toDevice direction = iota
	toHost
)

// submitCopy enqueues a command that reads src and writes dst.
func (s *Stream) submitCopy(
	ctx context.Context, job order.Job, cmd driver.Command, dst, src *Operand,
) (order.Fence, error) {
	write := order.Access{Ref: dst.Ref, Write: true}
	read := order.Access{Ref: src.Ref}
	return s.Order.Submit(ctx, job, cmd, write, read)
}

// copyPiece copies between the span of staged, which is pinned, and as many of o's bytes from an offset on, as they
// would be if o were packed. o must be contiguous, unless the device has strided copies.
func (s *Stream) copyPiece(
	ctx context.Context, job order.Job, way direction, o *Operand, offset int, staged *Operand,
) (order.Fence, error) {
	dst, src := o, staged
	transfer := driver.Transfer{Dst: o.Addr() + driver.Addr(offset), Src: staged.Addr(), Size: staged.Layout.Span()}
	if way == toHost {
		dst, src = src, dst
		transfer.Dst, transfer.Src = transfer.Src, transfer.Dst
	}
	if o.Layout.Contiguous() {
		return s.submitCopy(ctx, job, &driver.Copy{Transfer: transfer, Site: kernel.Here()}, dst, src)
	}
	width := o.Layout.DType().Size()
	cmd := &driver.StridedCopy{
		Strided: o.Addr(),
		Layout:  o.Layout,
		Packed:  staged.Addr(),
		First:   offset / width,
		Count:   transfer.Size / width,
		Gather:  way == toHost,
		Site:    kernel.Here(),
	}
	return s.submitCopy(ctx, job, cmd, dst, src)
}

// scatterCommand returns the command that spreads packed over the runs of strided. Both are on the device.
func scatterCommand(strided, packed *Operand) *driver.CopyMany {
	cmd := &driver.CopyMany{Site: kernel.Here()}
	src := packed.Addr()
	for offset, size := range strided.runs() {
		dst := strided.Ref.Storage().Addr + driver.Addr(offset)
		cmd.Transfers = append(cmd.Transfers, driver.Transfer{Dst: dst, Src: src, Size: size})
		src += driver.Addr(size)
	}
	return cmd
}

// gatherCommand is the reverse of scatterCommand.
func gatherCommand(packed, strided *Operand) *driver.CopyMany {
	cmd := scatterCommand(strided, packed)
	for i := range cmd.Transfers {
		t := &cmd.Transfers[i]
		t.Dst, t.Src = t.Src, t.Dst
	}
	return cmd
}
