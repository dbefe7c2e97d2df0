package device

import (
	"context"
	"errors"
	"fmt"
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

// CheckSupport refuses a flat kernel that needs an ability which the driver does not declare. A Go body needs none,
// since it does the whole launch's work.
func (d *Device) CheckSupport(k *kernel.Kernel) error {
	var lacking string
	switch {
	case d.Caps.GoBodies && k.Body != nil:
		return nil
	case k.Cooperative && !d.Caps.Cooperative:
		lacking = "cooperative launches"
	case k.Cluster.Count() > 1 && !d.Caps.Clusters:
		lacking = "thread block clusters"
	case k.ArgOffsets() != nil && !d.Caps.FlattenedKernels:
		lacking = "structs, tables, symbols, or optional or indirect tensors as arguments"
	default:
		return nil
	}
	return fmt.Errorf("%w: kernel %s: %s does not have %s", driver.ErrUnsupported, k.Name, d.cfg.Name, lacking)
}

// Occupancy returns how many blocks of a valid, flat kernel fit on one multiprocessor.
func (d *Device) Occupancy(ctx context.Context, k *kernel.Kernel, threads, sharedBytes int) (blocks int, _ error) {
	function, err := d.Function(ctx, k)
	switch {
	case err != nil:
		return 0, err
	case d.Caps.Occupancy == nil && d.Caps.GoBodies:
		return 1, nil
	case d.Caps.Occupancy == nil:
		return 0, fmt.Errorf("%w: %s does not report occupancy", driver.ErrUnsupported, d.cfg.Name)
	}
	err = d.Order.Call(func() error {
		blocks, err = d.Caps.Occupancy.BlocksPerMultiprocessor(function.Function, threads, sharedBytes)
		return err
	})
	return blocks, err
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
		if err := d.CheckSupport(k); err != nil {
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
