package dlpack

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A Request is what a consumer asks of [Export]: the arguments of Python's __dlpack__.
type Request struct {
	// Stream is the consumer's, a CUstream or a hipStream_t. It must exist until the deleter is called, unless it is
	// from [platform.Stream.NativeHandle]. There are special values:
	//
	//	 0  the default stream; pass this for Python's None
	//	 1  on CUDA, the legacy default stream
	//	 2  on CUDA, the per-thread default stream
	//	-1  no ordering: the consumer waits for the exporting stream itself, and finishes before it calls the deleter
	Stream int
	// Versioned asks for a DLManagedTensorVersioned. Set it if Python's max_version is at least (1, 0).
	Versioned bool
	// ReadOnly marks the tensor as one that the consumer must not write, which only a versioned one can say. Reprise's
	// own reads then do not wait for the consumer's.
	ReadOnly bool
}

const noOrdering = -1

// Export lends t's memory to a consumer, as [platform.Stream.Lend] does, and describes it in a new managed tensor that
// the caller owns. t may be freed at once. A tensor that is [platform.Tensor.ReadOnly] is marked so.
//
// The deleter returns the loan, and may be called from any thread. Reprise's later work on the memory then follows all
// that the consumer has enqueued on its stream.
func Export(ctx context.Context, s *platform.Stream, t *platform.Tensor, request Request) (Managed, error) {
	m, err := export(ctx, s, t, request)
	if err != nil {
		return Managed{}, fmt.Errorf("exporting %v through DLPack: %w", t, err)
	}
	return m, nil
}

func export(ctx context.Context, s *platform.Stream, t *platform.Tensor, request Request) (Managed, error) {
	d, err := describeTensor(t, request)
	if err != nil {
		return Managed{}, err
	}
	stream, err := consumerStream(ctx, s, request.Stream)
	if err != nil {
		return Managed{}, err
	}
	access := kernel.ReadWrite
	if d.readOnly {
		access = kernel.Read
	}
	loan, err := s.Lend(ctx, t, access, stream)
	if err != nil {
		return Managed{}, err
	}
	d.data = loan.Addr()
	m, err := newManaged(d, request.Versioned, loan)
	if err != nil {
		giveBack(loan)
	}
	return m, err
}

// describeTensor fills in all but the address.
func describeTensor(t *platform.Tensor, request Request) (description, error) {
	readOnly := request.ReadOnly || t.ReadOnly()
	switch {
	case t.Device() == nil:
		return description{}, invalid("the tensor is nil")
	case t.IsPinned():
		return description{}, fmt.Errorf("%w: it is in host memory; use AccessPinned", platform.ErrUnsupported)
	case readOnly && !request.Versioned:
		return description{}, invalid("it is read-only, which only a versioned tensor can say")
	}
	dtype, err := dataTypeOf(t.DType())
	return description{
		device:   DeviceOf(t.Device()),
		dtype:    dtype,
		shape:    t.Shape(),
		strides:  t.Layout().Strides(),
		readOnly: readOnly,
	}, err
}

// consumerStream returns the handle of the stream to lend to.
func consumerStream(ctx context.Context, s *platform.Stream, stream int) (uintptr, error) {
	switch {
	case stream == noOrdering:
		return s.NativeHandle(ctx)
	case stream < 0:
		return 0, invalid("%d is not a stream", stream)
	case (stream == 1 || stream == 2) && DeviceOf(s.Device()).Type == deviceROCm:
		return 0, invalid("the stream %d is CUDA's; on ROCm the default stream is 0", stream)
	}
	return uintptr(stream), nil
}

// giveBack returns a loan for a deleter, which cannot fail.
func giveBack(loan *platform.Loan) {
	if err := loan.Return(); err != nil {
		slog.Error("a DLPack tensor's memory stays lent, since its consumer's work cannot be waited for", "error", err)
	}
}
