package platform

import (
	"context"

	"github.com/reprise/reprise/internal/flatten"
	"github.com/reprise/reprise/platform/kernel"
)

// Load readies kernels ahead of their first launch, which would otherwise
// compile and load them. It is [Device.LoadContext] with no deadline.
func (d *Device) Load(kernels ...*kernel.Kernel) error {
	return d.LoadContext(context.Background(), kernels...)
}

// LoadContext readies kernels ahead of their first launch. Loading code that is new to the device waits until the
// device is idle, and other streams' new work waits meanwhile, so do it before traffic starts. [SyncStats] counts such
// loads.
func (d *Device) LoadContext(ctx context.Context, kernels ...*kernel.Kernel) error {
	if ctx == nil {
		return errNilContext
	}
	core, err := d.open()
	if err != nil {
		return err
	}
	var flat []*kernel.Kernel
	for _, k := range kernels {
		if err := k.Validate(); err != nil {
			return err
		}
		flat = append(flat, flatten.Needed(k)...)
	}
	return core.Load(ctx, flat...)
}

// Occupancy returns how many blocks of a kernel can run at once on each of the device's multiprocessors, which
// [Device.Info] counts. It loads the kernel, as [Device.LoadContext] does. On cpu both numbers are 1.
func (d *Device) Occupancy(ctx context.Context, k *kernel.Kernel, threads, sharedBytes int) (int, error) {
	if err := d.LoadContext(ctx, k); err != nil {
		return 0, err
	}
	if err := k.Admit(kernel.Grid{Threads: kernel.Dim3{X: threads}, SharedBytes: sharedBytes}); err != nil {
		return 0, err
	}
	return d.core.Load().Occupancy(ctx, flatten.Kernel(k, nil), threads, sharedBytes)
}
