// Package device is the state of one open device: its memory and what to do when that runs short, its loaded kernels,
// its streams, and the one path each by which eager work is submitted and the host waits.
//
// It works on storage and addresses. Tensors, scopes and the checking of the application's arguments belong to package
// platform, and graphs to package exec.
package device

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/driver"
)

// Config holds a device's settings, with none left to a default.
type Config struct {
	// Name is what errors call the device.
	Name   string
	Info   driver.Info
	Logger *slog.Logger
	// MemoryLimit bounds the bytes of device memory that are held, unless it is 0.
	MemoryLimit int
	// CacheDir is the folder for compiled kernels, or "".
	CacheDir string
	// LaunchLogSize is how many launches are remembered. With 0 the log is off.
	LaunchLogSize int
	// LaunchStacks keeps each launch's whole stack in the log.
	LaunchStacks bool
	// SyncLaunches runs one launch at a time, and waits for it.
	SyncLaunches bool
	// StoredFailures is how many failed assertions a report holds whole.
	StoredFailures int
	// DefaultCheck applies to a wait whose context carries no sync check. The platform's devices share it.
	DefaultCheck *atomic.Pointer[synccheck.Check]
	Reporter     Reporter
}

// A Device is a driver's device that has a context. It is safe for concurrent use.
type Device struct {
	Caps driver.Capabilities
	// Costs is the planner's model of the device.
	Costs   plan.Costs
	Order   *order.Device
	Asserts *assert.Tracker
	// Log is nil if it is off.
	Log *launchlog.Log

	cfg        Config
	native     driver.Device
	heaps      [2]*heap // by driver.Space
	pools      poolSet
	kernels    *kcache.Cache
	serializer *launchSerializer // nil unless launches are synced
	syncs      syncCounts
	sharing    sharing
	streams    atomic.Int64 // how many there have been
	// captureMu is held during a native capture, and while memory is freed, which would invalidate a capture.
	captureMu sync.Mutex

	warnUnfusable, warnUnreported sync.Once
}

// New takes charge of a driver's device.
func New(native driver.Device, cfg Config) *Device {
	d := &Device{Caps: native.Capabilities(), Costs: plan.DefaultCosts(), cfg: cfg, native: native}
	d.Order = order.NewDevice(cfg.Name, native, d.explainLoss)
	if cfg.LaunchLogSize > 0 {
		d.Log = launchlog.New(cfg.LaunchLogSize)
	}
	if cfg.SyncLaunches {
		d.serializer = &launchSerializer{mu: order.NewMutex()}
	}
	d.Asserts = assert.New(assert.Config{
		Device:  d.Order,
		Native:  native,
		Log:     d.Log,
		Stored:  cfg.StoredFailures,
		OnFirst: d.logFirstFailure,
	})
	d.heaps = [...]*heap{d.newHeap(driver.DeviceSpace), d.newHeap(driver.PinnedSpace)}
	d.kernels = kcache.New(kcache.Config{
		Device:    native,
		WhileIdle: d.loadWhileIdle,
		Dir:       cfg.CacheDir,
		Logger:    cfg.Logger,
	})
	d.Order.Own(d.kernels)
	return d
}

// Info describes the device.
func (d *Device) Info() driver.Info { return d.cfg.Info }

// Logger returns the application's logger.
func (d *Device) Logger() *slog.Logger { return d.cfg.Logger }

// Err returns why the device cannot be used, or nil.
func (d *Device) Err() error { return d.Order.Err() }

// Do calls f with the device's context current.
func (d *Device) Do(f func() error) error {
	if d.Caps.Binder == nil {
		return f()
	}
	return d.Order.Call(func() error { return d.Caps.Binder.Do(f) })
}

// Close refuses new work, waits for the rest, and releases everything. If ctx ends first, or tensors are still lent,
// nothing is released, and Close may be called again.
func (d *Device) Close(ctx context.Context) error {
	if err := d.endLending(ctx); err != nil {
		return err
	}
	return d.Order.Close(ctx, d.closeHeaps)
}
