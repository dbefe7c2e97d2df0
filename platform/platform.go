// Package platform is Reprise's core: devices, streams, tensors, kernel launches,
// sync-debug modes, and the capture and replay of graphs, the same on every
// backend.
//
// Work is written as a [Step], a function of a [Scope]. [Stream.Run] runs a step
// eagerly. [Platform.Capture] records it as a [Graph], which replays it with one
// launch. Most applications leave that choice to package runner.
//
// Everything may be called from any goroutine, and there is no current device.
// Work that touches the same tensor is ordered, whichever streams it is on.
package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/driver"
)

// A Platform is one backend and its devices. It never gains methods, so an application may wrap one.
type Platform interface {
	// Name returns the backend's name.
	Name() string
	// DeviceCount returns the number of devices. It is cached, creates no
	// context and never fails: on a broken machine it is 0, and Device says why.
	DeviceCount() int
	// Probe asks the driver for its devices again. It returns their number or, if there are none, an error that says
	// why. Devices that it finds can then be used.
	Probe() (int, error)
	// Device returns the device at index. It gets a context at its first use.
	Device(index int) (*Device, error)

	// SyncDebugMode returns the mode for contexts that carry none.
	SyncDebugMode() SyncMode
	// SetSyncDebugMode sets the mode for contexts that carry none.
	SetSyncDebugMode(SyncMode) error

	// Capture records a step and makes a graph of it. None of the step's work
	// runs. Whatever the step closes over is fixed in the graph. If the step
	// fails, panics or exits its goroutine, that is the error.
	Capture(context.Context, *Stream, CaptureConfig) (*Graph, error)
	// GlobalPool returns the pool that a graph uses by default.
	GlobalPool() *Pool
	// NewPool returns a pool whose graphs can replay beside those of others.
	NewPool() *Pool

	// Assertions returns an [*AssertionError] for all the assertions that have failed so far,
	// on every device, or nil if none has. It never syncs.
	Assertions() error

	// Close refuses new work, waits for the rest, and releases all that the
	// platform made. The sync gate does not apply to it. If ctx ends first,
	// or a [Loan] has not been returned, Close may be called again.
	Close(context.Context) error
}

// Config holds a platform's settings. The zero Config is ready to use.
type Config struct {
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// MemoryLimit bounds the bytes held on each device. Zero means no bound.
	MemoryLimit int
	// CacheDir is the folder for compiled kernels. It defaults to
	// REPRISE_CACHE_DIR, and then to "reprise" in the user's cache folder.
	CacheDir string
	// OnSync, if set, is called after each sync, on the goroutine that waited.
	OnSync func(SyncTrace)
	Debug  Debug
}

type platform struct {
	driver   driver.Driver
	cfg      Config
	global   *Pool
	ledger   *synccheck.Ledger
	fallback atomic.Pointer[synccheck.Check]
	closed   atomic.Bool

	mu      sync.Mutex
	listed  []*Device
	absence error // why listed is empty, once the driver has been asked
}

// New returns a platform over a driver. It touches no device.
func New(d driver.Driver, cfg Config) (Platform, error) {
	switch {
	case d == nil:
		return nil, invalid("the driver is nil")
	case cfg.MemoryLimit < 0:
		return nil, invalid("the memory limit is %d", cfg.MemoryLimit)
	}
	var err error
	cfg.Debug, err = cfg.Debug.resolve()
	if err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.CacheDir = settings.Text(settings.CacheDir, cfg.CacheDir)
	if cfg.CacheDir == "" {
		if dir, err := os.UserCacheDir(); err == nil {
			cfg.CacheDir = filepath.Join(dir, "reprise")
		}
	}
	p := &platform{driver: d, cfg: cfg, ledger: synccheck.NewLedger(cfg.Logger)}
	p.global = p.NewPool()
	p.fallback.Store(&synccheck.Check{})
	return p, nil
}

func (p *platform) devices() ([]*Device, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listed == nil && p.absence == nil {
		if _, err := p.list(); err != nil {
			p.cfg.Logger.Warn("the backend has no device", "backend", p.Name(), "error", err)
		}
	}
	return p.listed, p.absence
}

func (p *platform) Probe() (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.list()
}

// list asks the driver. Devices that have been listed stay, since they may be in use.
func (p *platform) list() (int, error) {
	infos, err := p.driver.Devices()
	if err == nil && len(infos) == 0 {
		err = &driver.UnavailableError{Backend: p.Name(), State: driver.NoDevice, Advice: "its driver lists none"}
	}
	if err != nil {
		if p.listed == nil {
			p.absence = err
		}
		return 0, err
	}
	for i := len(p.listed); i < len(infos); i++ {
		p.listed = append(p.listed, &Device{platform: p, index: i, name: fmt.Sprintf("%s:%d",
			p.Name(), i), info: infos[i]})
	}
	p.absence = nil
	return len(infos), nil
}

func (p *platform) Name() string { return p.driver.Name() }

func (p *platform) DeviceCount() int {
	devices, _ := p.devices()
	return len(devices)
}

func (p *platform) Device(index int) (*Device, error) {
	devices, err := p.devices()
	switch {
	case err != nil:
		return nil, err
	case p.closed.Load():
		return nil, fmt.Errorf("%s: %w", p.Name(), ErrClosed)
	case index < 0 || index >= len(devices):
		return nil, invalid("there is no device %d; %s has %d", index, p.Name(), len(devices))
	}
	return devices[index], nil
}

func (p *platform) GlobalPool() *Pool { return p.global }

func (p *platform) NewPool() *Pool {
	return &Pool{platform: p, devices: map[*Device]*exec.Pool{}}
}

func (p *platform) Close(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	p.closed.Store(true)
	p.mu.Lock()
	devices := p.listed
	p.mu.Unlock()
	errs := make([]error, len(devices))
	for i, d := range devices {
		errs[i] = d.close(ctx)
	}
	return errors.Join(errs...)
}
