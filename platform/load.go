package platform

import (
	"context"

	"github.com/reprise/reprise/platform/kernel"
)

// Load readies kernels ahead of their first launch, which would otherwise
// compile and load them. It is [Device.LoadContext] with no deadline.
func (d *Device) Load(kernels ...*kernel.Kernel) error {
	return d.LoadContext(context.Background(), kernels...)
}

// LoadContext readies kernels ahead of their first launch. Loading code that is new to the device waits until that is
// idle, and other streams' new work waits meanwhile, so do it before traffic starts. [SyncStats] counts such loads.
func (d *Device) LoadContext(ctx context.Context, kernels ...*kernel.Kernel) error {
	if ctx == nil {
		return errNilContext
	}
	core, err := d.open()
	if err != nil {
		return err
	}
	return core.Load(ctx, kernels...)
}
