package platform

import (
	"cmp"
	"context"
	"fmt"

	"github.com/reprise/reprise/platform/kernel"
)

// Transfer copies src, on one stream's device, to dst on another's, which may even be of
// another platform. They must have one type and shape. The data goes by way of the host,
// so Transfer blocks, and is a sync on both streams. If src is from a call whose assertion
// failed, that is the error and dst is not written. Within a device use [Scope.Copy].
func Transfer(ctx context.Context, to *Stream, dst *Tensor, from *Stream, src *Tensor) error {
	if err := cmp.Or(to.checkReady(ctx), from.checkReady(ctx)); err != nil {
		return err
	}
	err := cmp.Or(dst.checkUsableOn(to), src.checkUsableOn(from), dst.checkWritable())
	if err == nil && (dst.DType() != src.DType() || !dst.Layout().SameShape(src.Layout()) || dst.Overlaps(src)) {
		err = invalid("cannot copy %v to %v: they must have one type and shape, and not overlap", src, dst)
	}
	if err != nil {
		return fmt.Errorf("transfer at %v: %w", kernel.Here(), err)
	}
	if src.Len() == 0 {
		return src.assertionErr()
	}
	return from.device.hostWait(ctx, "transfer", from, src, func(allowed context.Context) error {
		return to.device.hostWait(ctx, "transfer", to, dst, func(context.Context) error { return relay(allowed, to, dst, from, src) })
	})
}

func relay(ctx context.Context, to *Stream, dst *Tensor, from *Stream, src *Tensor) error {
	width := src.DType().Size()
	count := src.Len()
	if !dst.Layout().Contiguous() || !src.Layout().Contiguous() {
		data := make([]byte, count*width)
		if err := from.read(ctx, src, data); err != nil {
			return err
		}
		return to.write(ctx, dst, data)
	}

	// Contiguous tensors go a piece at a time, so that the host holds only one piece.
	data := make([]byte, min(count*width, stagingBytes))
	for at := 0; at < count; at += len(data) / width {
		end := min(at+len(data)/width, count)
		piece := data[:(end-at)*width]
		views := []View{Reshape(count), Slice(0, at, end)}
		for _, side := range []struct {
			whole *Tensor
			move  func(context.Context, *Tensor, []byte) error
		}{{src, from.read}, {dst, to.write}} {
			part, err := side.whole.view(views)
			if err != nil {
				return err
			}
			err = side.move(ctx, part, piece)
			part.release()
			if err != nil {
				return err
			}
		}
	}
	return nil
}
