package onnx

import (
	"context"
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A small copy to or from the device costs the same whatever its size, and so does a wait. A call makes few of both.

// upload gives a tensor to each input that came as an array and belongs on the device.
func (r *request) upload(ctx context.Context, stream *platform.Stream, ports []Port, values []value) error {
	for first, port := range ports {
		if port.OnHost || values[first].tensor != nil {
			continue
		}
		group := []*value{&values[first]}
		for i := first + 1; i < len(ports); i++ {
			if !ports[i].OnHost && canShareUpload(values[first], values[i]) {
				group = append(group, &values[i])
			}
		}
		if err := r.uploadTogether(ctx, stream, group); err != nil {
			return fmt.Errorf("onnx: input %s: %w", quoted(port.Name), err)
		}
	}
	return nil
}

// canShareUpload reports whether both are arrays of one type, and so small that joining them on the host costs less
// than a second upload.
func canShareUpload(a, b value) bool {
	const mostBytes = 16 << 10
	isSmall := func(v value) bool { return v.array != nil && len(v.array.data) > 0 && len(v.array.data) <= mostBytes }
	return isSmall(a) && isSmall(b) && a.dtype == b.dtype
}

// uploadTogether makes each value's tensor a view of one upload. A view is aligned as a tensor of its own would be, so
// the same graph serves both.
func (r *request) uploadTogether(ctx context.Context, stream *platform.Stream, group []*value) (err error) {
	if len(group) == 1 {
		group[0].tensor, err = r.own(FromArray(ctx, stream, *group[0].array))
		return err
	}
	dtype := group[0].dtype
	starts := make([]int, len(group))
	size := 0
	for i, v := range group {
		starts[i] = size
		size += (len(v.array.data) + kernel.MaxAlign - 1) / kernel.MaxAlign * kernel.MaxAlign
	}
	data := make([]byte, size)
	for i, v := range group {
		copy(data[starts[i]:], v.array.data)
	}
	joined, err := r.own(FromArray(ctx, stream, newArray(dtype, []int{size / dtype.Size()}, data)))
	if err != nil {
		return err
	}
	for i, v := range group {
		first := starts[i] / dtype.Size()
		elements := platform.Slice(0, first, first+v.array.layout.Len())
		v.tensor, err = r.own(joined.View(elements, platform.Reshape(v.shape()...)))
		if err != nil {
			return err
		}
	}
	return nil
}

// own has the request free a tensor that has just been made.
func (r *request) own(t *tensor, err error) (*tensor, error) {
	if err == nil {
		r.uploaded = append(r.uploaded, t)
	}
	return t, err
}

// pendingBytes is a [platform.Pending] of any type.
type pendingBytes interface {
	waitForBytes(ctx context.Context) ([]byte, error)
	Discard()
}

type typedPending[T kernel.Element] struct{ *platform.Pending[T] }

func (p typedPending[T]) waitForBytes(ctx context.Context) ([]byte, error) {
	elements, err := p.Wait(ctx)
	return kernel.Bytes(elements), err
}

func startDownload[T kernel.Element](ctx context.Context, stream *platform.Stream, t *tensor) (pendingBytes, error) {
	pending, err := platform.StartDownload[T](ctx, stream, t)
	return typedPending[T]{pending}, err
}

// download enqueues the copies of all the small outputs before it waits for any. A large one is left to [Download],
// which pins only a piece of it at a time.
func (out Outputs) download(ctx context.Context, stream *platform.Stream) (map[string]Array, error) {
	const largeBytes = 4 << 20
	failure := func(name string, err error) error { return fmt.Errorf("onnx: output %s: %w", quoted(name), err) }
	var small, large []string
	var pending []pendingBytes
	defer func() {
		for _, p := range pending {
			p.Discard()
		}
	}()
	for name, t := range out {
		if t.Len()*t.DType().Size() >= largeBytes {
			large = append(large, name)
			continue
		}
		p, err := transfersOf(t.DType()).startDownload(ctx, stream, t)
		if err != nil {
			return nil, failure(name, err)
		}
		small = append(small, name)
		pending = append(pending, p)
	}

	arrays := make(map[string]Array, len(out))
	// Once the last has arrived, so have the others.
	for i, name := range slices.Backward(small) {
		data, err := pending[i].waitForBytes(ctx)
		if err != nil {
			return nil, failure(name, err)
		}
		arrays[name] = newArray(out[name].DType(), out[name].Shape(), data)
	}
	for _, name := range large {
		a, err := Download(ctx, stream, out[name])
		if err != nil {
			return nil, failure(name, err)
		}
		arrays[name] = a
	}
	return arrays, nil
}
