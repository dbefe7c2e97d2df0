package platform

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/platform/kernel"
)

// Transfer copies src, on one stream's device, to dst on another's, which may even be of another platform. They must
// have one type and shape. The data goes by way of the host, so Transfer blocks, and is a sync on both streams. If an
// assertion failed in the call that made src, Transfer returns that error and does not write dst. Within a device use
// [Scope.Copy].
func Transfer(ctx context.Context, to *Stream, dst *Tensor, from *Stream, src *Tensor) error {
	if err := to.checkReady(ctx); err != nil {
		return err
	}
	if err := from.checkReady(ctx); err != nil {
		return err
	}
	t := transfer{to: to, dst: dst, from: from, src: src}
	if err := t.check(); err != nil {
		return fmt.Errorf("transfer at %v: %w", kernel.Here(), err)
	}
	if src.Len() == 0 {
		return src.assertionErr()
	}
	// Each device's gate is asked under the caller's own context.
	return from.device.hostWait(ctx, "transfer", from, src, func(allowed context.Context) error {
		return to.device.hostWait(ctx, "transfer", to, dst, func(context.Context) error { return t.run(allowed) })
	})
}

type transfer struct {
	to, from *Stream
	dst, src *Tensor
}

func (t transfer) check() error {
	if err := t.dst.checkUsableOn(t.to); err != nil {
		return err
	}
	if err := t.src.checkUsableOn(t.from); err != nil {
		return err
	}
	if err := t.dst.checkWritable(); err != nil {
		return err
	}
	if t.dst.DType() != t.src.DType() || !t.dst.Layout().SameShape(t.src.Layout()) || t.dst.Overlaps(t.src) {
		return invalid("cannot copy %v to %v: they must have one type and shape, and not overlap", t.src, t.dst)
	}
	return nil
}

func (t transfer) run(ctx context.Context) error {
	width := t.src.DType().Size()
	count := t.src.Len()
	if !t.dst.Layout().Contiguous() || !t.src.Layout().Contiguous() {
		return t.copyThrough(ctx, make([]byte, count*width))
	}

	// Contiguous tensors go a piece at a time, so that the host holds only one piece.
	perPiece := min(count, device.StagingBytes/width)
	buffer := make([]byte, perPiece*width)
	for first := 0; first < count; first += perPiece {
		end := min(first+perPiece, count)
		if err := t.copyThrough(ctx, buffer[:(end-first)*width], Reshape(count), Slice(0, first, end)); err != nil {
			return err
		}
	}
	return nil
}

// copyThrough reads a view of the source into buffer, and writes that to the same view of the destination.
func (t transfer) copyThrough(ctx context.Context, buffer []byte, views ...View) error {
	src, err := t.src.view(views)
	if err != nil {
		return err
	}
	defer src.release()
	dst, err := t.dst.view(views)
	if err != nil {
		return err
	}
	defer dst.release()
	if err := t.from.read(ctx, src, buffer); err != nil {
		return err
	}
	return t.to.write(ctx, dst, buffer)
}
