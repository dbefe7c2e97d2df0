package platform

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/platform/driver"
)

// A Device is one GPU, or the host standing in for one.
type Device struct {
	platform *platform
	index    int
	name     string
	info     driver.Info

	opening sync.Mutex
	// core is nil until the device has a context. It is set on the device of any stream, tensor or graph.
	core atomic.Pointer[device.Device]

	symbolTurn symbolTurn

	recordings    atomic.Int64 // how many there have been
	usesAfterFree atomic.Int64 // of tensors that the application owned
}

// Platform returns the platform that the device belongs to.
func (d *Device) Platform() Platform { return d.platform }

// Index returns the device's index in its platform.
func (d *Device) Index() int { return d.index }

// String returns the backend and the index, as in "cuda:0".
func (d *Device) String() string { return d.name }

// Info describes the device. It creates no context.
func (d *Device) Info() driver.Info { return d.info }

// HasContext reports whether the device has a context in this process, whether Reprise or,
// on CUDA, another library made it. It creates none.
func (d *Device) HasContext() (bool, error) {
	if d.core.Load() != nil && !d.platform.closed.Load() {
		return true, nil
	}
	return d.platform.driver.HasContext(d.index)
}

// DeviceWithContext returns the first device that has a context, or nil if none has. Prefer that device for work that
// could run on any, since each GPU context costs about half a gigabyte.
func DeviceWithContext(p Platform) (*Device, error) {
	for i := range p.DeviceCount() {
		d, err := p.Device(i)
		if err != nil {
			return nil, err
		}
		has, err := d.HasContext()
		if err != nil {
			return nil, err
		}
		if has {
			return d, nil
		}
	}
	return nil, nil
}

// open gives the device its context, if it has none.
func (d *Device) open() (*device.Device, error) {
	if core := d.core.Load(); core != nil {
		return core, core.Err()
	}
	d.opening.Lock()
	defer d.opening.Unlock()
	if core := d.core.Load(); core != nil {
		return core, core.Err()
	}
	if err := d.Health(); err != nil {
		return nil, err
	}
	native, err := d.platform.driver.Open(d.index)
	if err != nil {
		return nil, fmt.Errorf("opening %v: %w", d, err)
	}
	core := device.New(native, d.coreConfig())
	d.core.Store(core)
	return core, nil
}

func (d *Device) coreConfig() device.Config {
	settings := d.platform.cfg
	cfg := device.Config{
		Name:           d.name,
		Info:           d.info,
		Logger:         settings.Logger,
		MemoryLimit:    settings.MemoryLimit,
		CacheDir:       settings.CacheDir,
		LaunchStacks:   settings.Debug.LaunchStacks == On,
		SyncLaunches:   settings.Debug.SyncLaunches == On,
		StoredFailures: settings.Debug.StoredFailures,
		DefaultCheck:   &d.platform.fallback,
		Reporter:       reporter{d},
	}
	if settings.Debug.LaunchLog == On {
		cfg.LaunchLogSize = settings.Debug.LaunchLogSize
	}
	return cfg
}

func (d *Device) close(ctx context.Context) error {
	d.opening.Lock() // an open that began before the platform closed has to finish
	core := d.core.Load()
	d.opening.Unlock()
	if core == nil {
		return nil
	}
	return core.Close(ctx)
}

// Health returns nil while the device can be used. Once it is lost, Health
// returns the first cause. It never calls the driver.
func (d *Device) Health() error {
	if core := d.core.Load(); core != nil {
		return core.Err()
	}
	if d.platform.closed.Load() {
		return fmt.Errorf("%v: %w", d, ErrClosed)
	}
	return nil
}

// Sync waits for the work so far on all of the device's streams. It does not
// wait for other libraries' streams. If assertions have failed that no sync has
// yet reported, the error is an [*AssertionError].
func (d *Device) Sync(ctx context.Context) error {
	core, err := d.open()
	if err != nil {
		return err
	}
	if err := d.hostWait(ctx, device.SyncOp, nil, nil, core.Order.Sync); err != nil {
		return err
	}
	return d.assertionError(core.Asserts.ReportAll())
}

// Do calls f on a locked thread where the device's context is current, for code
// that calls the vendor's libraries itself. It then restores the context that
// was current before.
func (d *Device) Do(f func() error) error {
	core, err := d.open()
	if err != nil {
		return err
	}
	if f == nil {
		return invalid("the function is nil")
	}
	return core.Do(f)
}
