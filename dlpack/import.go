package dlpack

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/platform"
)

// Import returns a tensor, which the caller owns, over m's memory. It takes m over, unless it fails. If m is marked
// read-only, so is the tensor.
//
// The producer's work must have finished, or s must be behind it. Passing [platform.Stream.NativeHandle] as the stream
// argument of Python's __dlpack__ sees to that.
//
// m's deleter is called once the tensor has been freed and the device has finished with it, or the platform has been
// closed. It runs on a goroutine that holds none of Reprise's locks, so it may wait for Python's GIL or call Reprise.
// See [WaitForDeleters].
func Import(ctx context.Context, s *platform.Stream, m Managed) (*platform.Tensor, error) {
	memory, err := borrowed(s.Device(), m)
	if err != nil {
		return nil, fmt.Errorf("importing a DLPack tensor: %w", err)
	}
	return s.Wrap(ctx, memory)
}

func borrowed(device *platform.Device, m Managed) (platform.Borrowed, error) {
	if device == nil || m.Pointer == nil {
		return platform.Borrowed{}, invalid("the stream or the managed tensor is nil")
	}
	d, err := m.describe()
	if err != nil {
		return platform.Borrowed{}, err
	}
	if err := checkDevice(d.device, device); err != nil {
		return platform.Borrowed{}, err
	}
	dtype, err := d.dtype.dtype()
	if err != nil {
		return platform.Borrowed{}, err
	}
	addr := d.data + d.byteOffset
	if addr < d.data {
		return platform.Borrowed{}, invalid("its byte offset, %d, is past the end of memory", d.byteOffset)
	}
	return platform.Borrowed{
		Addr:     addr,
		DType:    dtype,
		Shape:    d.shape,
		Strides:  d.strides,
		ReadOnly: d.readOnly,
		Release:  func() { deleters.add(m) },
	}, nil
}

func checkDevice(theirs Device, device *platform.Device) error {
	ours := DeviceOf(device)
	switch {
	case theirs.Type == deviceCPU || theirs.Type == deviceCUDAHost || theirs.Type == deviceROCmHost:
		return fmt.Errorf("%w: it is in host memory; move it to a GPU first, or copy it with FromSlice",
			platform.ErrUnsupported)
	case theirs.Type == deviceCUDAManaged && ours.Type == deviceCUDA: // any device can use it
		return nil
	case theirs.Type != ours.Type:
		return invalid("its type of device is %d, but that of %v is %d", theirs.Type, device, ours.Type)
	case theirs.Index != ours.Index:
		return invalid("it is on device %d, but the stream is on %v", theirs.Index, device)
	}
	return nil
}
