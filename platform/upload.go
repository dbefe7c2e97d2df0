package platform

import (
	"context"
	"fmt"
	"runtime"

	"github.com/reprise/reprise/platform/kernel"
)

// FromSlice returns a new tensor that holds data, which the caller owns. With no shape it has one dimension. It blocks
// as [Upload] does, so call it before a step, and pass the tensor in as an input. [Const] is only for values that never
// change, because a graph keeps the values that it was captured with.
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

// StartUpload enqueues a copy of src to t's elements, in row-major order, without blocking. src may be reused and t
// freed at once, and later work on any stream sees the data. t must be on the device.
//
// All of src is held in pinned memory until the device has read it, so prefer [Upload] for weights. After an error,
// some of the elements may still arrive.
func StartUpload[T kernel.Element](ctx context.Context, s *Stream, t *Tensor, src []T) error {
	defer runtime.KeepAlive(t)
	if err := s.checkNotRecording(ctx, "started an upload", t); err != nil {
		return err
	}
	if err := s.checkStartUpload(t, kernel.DTypeOf[T](), len(src)); err != nil {
		return fmt.Errorf("upload at %v: %w", kernel.Here(), err)
	}
	if len(src) == 0 {
		return nil
	}
	return s.core.StartUpload(ctx, &t.operand, kernel.Bytes(src))
}

// checkStartUpload returns why s cannot enqueue a copy to t of n elements of that type, or nil.
func (s *Stream) checkStartUpload(t *Tensor, dtype DType, n int) error {
	if err := s.checkTransfer(t, dtype, n); err != nil {
		return err
	}
	if t.IsPinned() {
		return invalid("%v is already on the host; use WritePinned or AccessPinned", t)
	}
	return t.checkWritable()
}

// Upload copies src to t's elements, in row-major order, and waits for them to
// arrive. If ctx ends first, some or all of them may still arrive. [StartUpload] does not wait.
func Upload[T kernel.Element](ctx context.Context, s *Stream, t *Tensor, src []T) error {
	return exchange(ctx, "upload", s, t, src, (*Stream).write)
}

// exchange checks a blocking transfer between t and a slice, and has move make it.
func exchange[T kernel.Element](
	ctx context.Context, op string, s *Stream, t *Tensor, data []T,
	move func(*Stream, context.Context, *Tensor, []byte) error,
) error {
	if err := s.checkReady(ctx); err != nil {
		return err
	}
	if err := s.checkTransfer(t, kernel.DTypeOf[T](), len(data)); err != nil {
		return fmt.Errorf("%s at %v: %w", op, kernel.Here(), err)
	}
	if len(data) == 0 {
		return nil
	}
	wait := func(ctx context.Context) error { return move(s, ctx, t, kernel.Bytes(data)) }
	return s.device.hostWait(ctx, op, s, t, wait)
}

// checkTransfer returns why s cannot transfer between t and a slice of n elements of that type, or nil.
func (s *Stream) checkTransfer(t *Tensor, dtype DType, n int) error {
	if err := t.checkUsableOn(s); err != nil {
		return err
	}
	return t.checkElements(dtype, n)
}

// write sets the elements of t, of which there are some, and waits for them.
func (s *Stream) write(ctx context.Context, t *Tensor, data []byte) error {
	defer runtime.KeepAlive(t)
	if err := t.checkWritable(); err != nil {
		return err
	}
	return s.core.Upload(ctx, &t.operand, data)
}
