package platform

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/replay"
	"github.com/reprise/reprise/platform/driver"
)

// A Device is one GPU, or the host standing in for one.
type Device struct {
	platform *platform
	index    int
	name     string
	info     driver.Info

	opening sync.Mutex
	opened  atomic.Pointer[openDevice]
	syncs   syncCounts
}

// An openDevice is a device that has a context.
type openDevice struct {
	*Device
	native     driver.Device
	caps       driver.Capabilities
	order      *order.Device
	heaps      [2]*heap // by driver.Space
	kernels    *kcache.Cache
	engine     replay.Engine
	log        *launchlog.Log // nil if it is off
	asserts    *assert.Tracker
	serializer *launchSerializer // nil unless launches are synced

	unfusable           sync.Once // for the warning of each
	unreported          sync.Once
	streams, recordings atomic.Int64 // how many there have been
	usesAfterFree       atomic.Int64 // of tensors that their callers owned
}

// Index returns the device's index in its platform.
func (d *Device) Index() int { return d.index }

// String returns the backend and the index, as in "cuda:0".
func (d *Device) String() string { return d.name }

// Info describes the device. It creates no context.
func (d *Device) Info() driver.Info { return d.info }

// HasContext reports whether the device has a context in this process, whether Reprise or,
// on CUDA, another library made it. It creates none.
func (d *Device) HasContext() (bool, error) {
	if d.opened.Load() != nil && !d.platform.closed.Load() {
		return true, nil
	}
	return d.platform.driver.HasContext(d.index)
}

// DeviceWithContext returns the first device that has a context, or nil if none has. Work
// that could go anywhere belongs there, since each context costs about half a gigabyte.
func DeviceWithContext(p Platform) (*Device, error) {
	for i := range p.DeviceCount() {
		d, err := p.Device(i)
		if err != nil {
			return nil, err
		}
		if has, err := d.HasContext(); err != nil {
			return nil, err
		} else if has {
			return d, nil
		}
	}
	return nil, nil
}

// open gives the device its context, if it has none.
func (d *Device) open() (*openDevice, error) {
	if o := d.opened.Load(); o != nil {
		return o, o.order.Err()
	}
	d.opening.Lock()
	defer d.opening.Unlock()
	if o := d.opened.Load(); o != nil {
		return o, o.order.Err()
	}
	if err := d.Health(); err != nil {
		return nil, err
	}
	native, err := d.platform.driver.Open(d.index)
	if err != nil {
		return nil, fmt.Errorf("opening %v: %w", d, err)
	}

	o := &openDevice{Device: d, native: native, caps: native.Capabilities()}
	o.order = order.NewDevice(d.name, native, o.explainLoss)
	if d.Debug().LaunchLog == On {
		o.log = launchlog.New(d.Debug().LaunchLogSize)
	}
	if d.Debug().SyncLaunches == On {
		o.serializer = &launchSerializer{turn: make(chan struct{}, 1)}
	}
	o.asserts = o.newTracker()
	o.heaps = [...]*heap{o.newHeap(driver.DeviceSpace), o.newHeap(driver.PinnedSpace)}
	o.kernels = kcache.New(kcache.Config{
		Device:    native,
		WhileIdle: o.loadWhileIdle,
		Dir:       d.platform.cfg.CacheDir,
		Logger:    d.platform.cfg.Logger,
	})
	o.order.Own(o.kernels)
	o.engine = replay.Engine{
		Device:      o.order,
		Caps:        o.caps,
		Function:    o.function,
		Alloc:       o.heaps[driver.DeviceSpace].alloc,
		TryAlloc:    o.heaps[driver.DeviceSpace].tryAlloc,
		AllocPinned: o.heaps[driver.PinnedSpace].alloc,
		Trim:        o.trim,
	}
	d.opened.Store(o)
	return o, nil
}

func (d *Device) close(ctx context.Context) error {
	d.opening.Lock() // an open that began before the platform closed has to finish
	o := d.opened.Load()
	d.opening.Unlock()
	if o != nil {
		return o.order.Close(ctx, o.closeHeaps)
	}
	return nil
}

// Health returns nil while the device can be used. Once it is lost, Health
// returns the first cause. It never calls the driver.
func (d *Device) Health() error {
	if o := d.opened.Load(); o != nil {
		return o.order.Err()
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
	o, err := d.open()
	if err != nil {
		return err
	}
	if err := o.hostWait(ctx, deviceSync, nil, nil, o.order.Sync); err != nil {
		return err
	}
	return o.failure(o.asserts.ReportAll())
}

// Do calls f on a locked thread where the device's context is current, for code
// that calls the vendor's libraries itself. It then restores the context that
// was current before.
func (d *Device) Do(f func() error) error {
	o, err := d.open()
	switch {
	case err != nil:
		return err
	case f == nil:
		return invalid("the function is nil")
	case o.caps.Binder == nil:
		return f()
	}
	return o.order.Call(func() error { return o.caps.Binder.Do(f) })
}
