package platform

import (
	"context"
	"errors"
	"time"

	"github.com/reprise/reprise/internal/kcache"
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
	o, err := d.open()
	if err != nil {
		return err
	}
	for _, k := range kernels {
		if err := k.Validate(); err != nil {
			return err
		}
		if _, err := o.function(ctx, k); err != nil {
			return err
		}
	}
	return nil
}

func (d *openDevice) function(ctx context.Context, k *kernel.Kernel) (function kcache.Function, err error) {
	err = d.order.Call(func() error {
		function, err = d.kernels.Function(ctx, k)
		return err
	})
	return function, err
}

// loadWhileIdle runs and counts a load of code. The sync gate does not apply to it.
func (d *openDevice) loadWhileIdle(ctx context.Context, load func() error) error {
	start := time.Now()
	defer func() { d.syncs.addLoad(time.Since(start)) }()
	return d.order.WhileIdle(ctx, func() error { return d.retryWithEmptyCaches(load) })
}

// retryWithEmptyCaches is for a call that takes memory from the driver itself. It needs an idle device.
func (d *openDevice) retryWithEmptyCaches(call func() error) error {
	err := call()
	if !errors.Is(err, ErrOutOfMemory) {
		return err
	}
	if err := d.emptyCaches(); err != nil {
		return err
	}
	return call()
}
