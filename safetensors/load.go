package safetensors

import (
	"context"
	"errors"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// pieceBytes is how much of a tensor is read from the file and uploaded at a time.
const pieceBytes = 8 << 20

// Load returns a tensor on the stream's device, which the caller must free. It uploads a piece at a time, so the tensor
// need not fit in host memory. It blocks as [platform.Upload] does, so call it before a step, and not within one.
// It fails wherever [Checkpoint.Layout] does.
func (c *Checkpoint) Load(ctx context.Context, stream *platform.Stream, name string) (*platform.Tensor, error) {
	stored, err := c.findReadable(name)
	if err != nil {
		return nil, err
	}
	tensor, err := stream.Empty(ctx, stored.layout.DType(), stored.layout.Shape()...)
	if err != nil {
		return nil, c.tensorError(name, err)
	}
	err = stored.upload(ctx, stream, tensor, stored)
	if err != nil {
		return nil, errors.Join(c.tensorError(name, err), platform.Free(tensor))
	}
	return tensor, nil
}

// LoadAll is [Checkpoint.Load] for every tensor, and returns them by name. If one fails, it frees the others.
func (c *Checkpoint) LoadAll(ctx context.Context, stream *platform.Stream) (map[string]*platform.Tensor, error) {
	names := c.Names()
	// Report an unsupported tensor before spending time on the others.
	for _, name := range names {
		_, err := c.find(name)
		if err != nil {
			return nil, err
		}
	}
	tensors := make(map[string]*platform.Tensor, len(names))
	for _, name := range names {
		tensor, err := c.Load(ctx, stream, name)
		if err != nil {
			return nil, errors.Join(err, platform.Free(lo.Values(tensors)...))
		}
		tensors[name] = tensor
	}
	return tensors, nil
}

// An uploadFunc copies src from its file to dst, which has the same layout.
type uploadFunc func(ctx context.Context, stream *platform.Stream, dst *platform.Tensor, src storedTensor) error

// uploadInPieces is the [uploadFunc] for tensors whose elements are of type T.
func uploadInPieces[T kernel.Element](
	ctx context.Context, stream *platform.Stream, dst *platform.Tensor, src storedTensor,
) error {
	count := dst.Len()
	perPiece := min(count, pieceBytes/dst.DType().Size())
	buffer := make([]T, perPiece)
	for first := 0; first < count; first += perPiece {
		piece := buffer[:min(perPiece, count-first)]
		err := src.readElements(kernel.Bytes(piece), first)
		if err != nil {
			return err
		}
		err = uploadPiece(ctx, stream, dst, first, piece)
		if err != nil {
			return err
		}
	}
	return nil
}

// uploadPiece copies piece to the elements of dst, starting with the one at index first.
func uploadPiece[T kernel.Element](
	ctx context.Context, stream *platform.Stream, dst *platform.Tensor, first int, piece []T,
) error {
	view, err := dst.View(platform.Reshape(dst.Len()), platform.Slice(0, first, first+len(piece)))
	if err != nil {
		return err
	}
	err = platform.Upload(ctx, stream, view, piece)
	return errors.Join(err, platform.Free(view))
}
