package device

import (
	"context"
	"errors"
	"time"

	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// Validate is [kernel.Kernel.Validate], but skips a kernel that was launched lately, which cannot have changed.
func (d *Device) Validate(k *kernel.Kernel) error {
	if _, known := d.kernels.Recent(k); known {
		return nil
	}
	return k.Validate()
}

// Function returns the entry point of a valid kernel, which it compiles and loads if need be.
func (d *Device) Function(ctx context.Context, k *kernel.Kernel) (function kcache.Function, err error) {
	if function, known := d.kernels.Recent(k); known {
		return function, d.Err()
	}
	err = d.Order.Call(func() error {
		function, err = d.kernels.Function(ctx, k)
		return err
	})
	return function, err
}

// Load checks kernels, and readies them ahead of their first launch, in as few modules as it can.
func (d *Device) Load(ctx context.Context, kernels ...*kernel.Kernel) error {
	for _, k := range kernels {
		if err := k.Validate(); err != nil {
			return err
		}
	}
	return d.Order.Call(func() error { return d.kernels.LoadAll(ctx, kernels) })
}

// LoadGenerated is Load for kernels that a pass has made. It warns once if the device cannot load such kernels.
func (d *Device) LoadGenerated(ctx context.Context, kernels ...*kernel.Kernel) error {
	err := d.Load(ctx, kernels...)
	if errors.Is(err, driver.ErrUnsupported) {
		d.warnUnfusable.Do(func() {
			d.cfg.Logger.Warn("generated kernels cannot be loaded, so graphs will not be fused",
				"device", d.cfg.Name, "error", err)
		})
	}
	return err
}

// loadWhileIdle runs and counts a load of code. The sync gate does not apply to it.
func (d *Device) loadWhileIdle(ctx context.Context, load func() error) error {
	start := time.Now()
	defer func() { d.syncs.addLoad(time.Since(start)) }()
	return d.Order.WhileIdle(ctx, func() error { return retryIfShort(load, d.emptyIdleCaches) })
}
