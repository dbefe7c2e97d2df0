// Package syncgate catches code that makes the host wait for the device.
//
// One stray download in a serving loop drains the GPU's queue on every request. [Gate.Check] runs a function under the
// gate's mode. Within it, each call that waits for the device (a sync) is logged or refused, with its file and line,
// unless its context comes from [Allow] or [AllowFirst].
//
// The mode travels in the context, so one request's check or allowance never affects another's. While a checked step
// runs, its stream and its tensors enforce the mode too, so using a fresh context does not avoid the check.
package syncgate

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// Config holds a gate's settings. The zero Config is ready to use.
type Config struct {
	// Mode defaults to REPRISE_SYNC_CHECK, and then to off.
	Mode platform.SyncMode
	// Strict also catches the syncs that other libraries make in a checked step, after the fact.
	// It needs CUDA and CUPTI, or sim. Where it cannot work, a checked step fails in error mode,
	// and there is one warning in warn mode. It defaults to REPRISE_SYNC_STRICT, and then to off.
	Strict platform.Switch
	// Logger takes the warnings. It defaults to [slog.Default].
	Logger *slog.Logger
}

// A Gate checks functions for syncs. It does nothing until it is enabled, so that
// warm-up may sync freely. It is safe for concurrent use.
type Gate struct {
	mode    platform.SyncMode
	strict  bool
	ledger  *synccheck.Ledger
	enabled atomic.Bool
}

// New returns a gate that is not yet enabled.
func New(cfg Config) (*Gate, error) {
	mode, err := settings.Keyword(settings.SyncCheck, "the sync mode", cfg.Mode,
		platform.SyncOff, platform.SyncWarn, platform.SyncRefuse)
	if err != nil {
		return nil, err
	}
	strict, err := settings.Switch(settings.SyncStrict, "Strict", cfg.Strict, platform.Off)
	if err != nil {
		return nil, err
	}
	ledger := synccheck.NewLedger(cmp.Or(cfg.Logger, slog.Default()))
	return &Gate{mode: cmp.Or(mode, platform.SyncOff), strict: strict == platform.On, ledger: ledger}, nil
}

// FromEnv returns a gate with the settings that the environment gives.
func FromEnv() (*Gate, error) { return New(Config{}) }

// Mode returns the mode that Check applies once the gate is enabled.
func (g *Gate) Mode() platform.SyncMode { return g.mode }

// Enable makes later checks take effect.
func (g *Gate) Enable() { g.enabled.Store(true) }

// Enabled reports whether Enable has been called.
func (g *Gate) Enabled() bool { return g.enabled.Load() }

// Check calls f with a context that carries the gate's mode, which applies until f returns or panics. An [Allow] in ctx
// does not apply within f.
//
// A gate that is off or not yet enabled passes ctx to f unchanged. Otherwise a nil ctx is an error.
func (g *Gate) Check(ctx context.Context, f func(context.Context) error) error {
	if f == nil {
		return fmt.Errorf("%w: the function to check is nil", platform.ErrInvalid)
	}
	if g.mode == platform.SyncOff || !g.Enabled() {
		return f(ctx)
	}
	if ctx == nil {
		return fmt.Errorf("%w: the context is nil", platform.ErrInvalid)
	}
	level := synccheck.Warn
	if g.mode == platform.SyncRefuse {
		level = synccheck.Error
	}
	ctx, disarm := synccheck.Arm(ctx, level, g.strict, g.ledger)
	defer disarm()
	return f(ctx)
}

// Allow returns a context in which syncs are permitted. If ctx is nil it returns nil, and the call that receives it
// reports the error.
func Allow(ctx context.Context) context.Context {
	if ctx == nil {
		return nil
	}
	return synccheck.Allow(ctx)
}

// AllowFirst is like [Allow] the first time that its line is reached under an active check, and allows nothing after
// that. It suits state that is built lazily.
func AllowFirst(ctx context.Context) context.Context {
	if ctx == nil {
		return nil
	}
	return synccheck.AllowFirst(ctx, kernel.Here())
}
