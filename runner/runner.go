// Package runner runs steps through graphs. The first call with a new key runs
// eagerly and is then captured; later calls with that key replay it with one launch.
//
// A step is a [platform.Step], and [Call] says what its key is. Whatever a step closes over, Go values and tensors
// alike, is fixed at capture: what changes must come through [Call.Inputs] or [Call.Constants]. A new key runs the
// step's Go code twice, once eagerly and once to record it, unless [Config.RecordFirst] is set. A replay does not run
// it at all.
package runner

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/pass"
)

var (
	// ErrCaptureFailed marks the call whose capture failed. Its step did run, once, so its writes remain. The error
	// wraps the cause too.
	ErrCaptureFailed = errors.New("capture failed")
	// ErrRefused marks a call to a runner that has failed. Its step did not run.
	// The error wraps the first cause too.
	ErrRefused = errors.New("refused after a failed capture")
)

// DefaultMaxGraphs is the default of [Config.MaxGraphs].
const DefaultMaxGraphs = 32

// Config holds a runner's settings. The zero Config is ready to use.
type Config struct {
	// Name is the component's name in logs and errors.
	Name string
	// Capture defaults to REPRISE_CAPTURE, and then to on.
	Capture platform.Switch
	// MaxGraphs bounds the graphs that are kept. Further keys run eagerly.
	MaxGraphs int
	// Evict lets a new key evict the least recently used graph from a full runner, after N requests with no hit on that
	// graph. N starts at 2, and grows if graphs are evicted before they repay their capture.
	Evict bool
	// Pool defaults to the platform's global pool. Steps with collectives need a different pool, and cannot use Evict
	// or FallBackToEager.
	Pool *platform.Pool
	// OwnPool gives the runner a new pool instead, for a config that is written before there is a platform.
	OwnPool bool
	// Concurrency is how many replays may be on the device at once, of one key or of several, if they come from
	// different streams. It defaults to 1. Each overlapping replay needs its own block of temporaries, which is
	// allocated on first need. If memory is short, callers take turns instead. Replays that write one tensor stay in
	// order, and so do graphs with foreign functions or collectives.
	Concurrency int
	// RecordFirst skips a new key's eager run: the step is recorded, and its graph serves even the first call. That
	// needs only the pool's memory, and runs the step's Go code once. It does not suit a step that sets something up on
	// its first run.
	RecordFirst bool
	// Passes says how recordings are rewritten and dumped. Its logger defaults to Logger.
	Passes pass.Config
	// FallBackToEager keeps the runner working after a failed capture, and runs that key eagerly from then on. Without
	// it, or if the device was lost, the runner refuses every later call.
	FallBackToEager bool
	// RecheckEvery, if set, records the step again before every nth hit on a graph, and fails
	// the call with a [*platform.DriftError] if it differs. Set it to 1 in tests.
	RecheckEvery int
	// Hint is added to the error and the log of a failed capture. It should say how to turn capture off in this
	// application.
	Hint string
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", platform.ErrInvalid, fmt.Sprintf(format, args...))
}

// A Runner keeps the graphs of one component. It is safe for concurrent use.
type Runner struct {
	platform    platform.Platform
	cfg         Config
	log         *slog.Logger
	passes      *pass.Manager
	divergences map[Reason]error

	calls sync.WaitGroup

	mu      sync.Mutex
	table   table
	stats   Stats
	refusal error // what every call gets, once the runner has failed or closed
	evictor evictor
	frozen  bool
	// disturbances counts the captures that have been disturbed. Only the first is a warning.
	disturbances int
}

// New returns a runner with no graphs.
func New(p platform.Platform, cfg Config) (*Runner, error) {
	if p == nil {
		return nil, invalid("the platform is nil")
	}
	if cfg.MaxGraphs < 0 || cfg.RecheckEvery < 0 {
		return nil, invalid("MaxGraphs is %d and RecheckEvery is %d; neither can be negative",
			cfg.MaxGraphs, cfg.RecheckEvery)
	}
	if cfg.Concurrency < 0 || cfg.Concurrency > platform.MaxConcurrency {
		return nil, invalid("Concurrency is %d; it must be from 0 to %d", cfg.Concurrency, platform.MaxConcurrency)
	}
	if cfg.OwnPool && cfg.Pool != nil {
		return nil, invalid("both Pool and OwnPool are set")
	}
	if cfg.OwnPool {
		cfg.Pool = p.NewPool()
	}
	var err error
	cfg.Capture, err = settings.Switch(settings.Capture, "capture", cfg.Capture, platform.On)
	if err != nil {
		return nil, err
	}
	cfg.Name = cmp.Or(cfg.Name, "runner")
	cfg.MaxGraphs = cmp.Or(cfg.MaxGraphs, DefaultMaxGraphs)
	cfg.Pool = cmp.Or(cfg.Pool, p.GlobalPool())
	cfg.Hint = cmp.Or(cfg.Hint, "set "+settings.Capture+"=off to run without graphs")
	log := cmp.Or(cfg.Logger, slog.Default()).With("runner", cfg.Name)
	cfg.Passes.Logger = cmp.Or(cfg.Passes.Logger, log)
	passes, err := pass.NewManager(cfg.Passes)
	if err != nil {
		return nil, err
	}
	return &Runner{
		platform:    p,
		cfg:         cfg,
		log:         log,
		passes:      passes,
		divergences: divergences(cfg, p.GlobalPool()),
		table:       table{keys: map[key]*keyState{}, shortages: shortages{}},
		evictor:     evictor{patience: leastPatience, waiting: map[key]*list.Element{}},
		stats:       Stats{Eager: map[Reason]int{}, PassTimes: map[string]time.Duration{}},
	}, nil
}

// Name returns the component's name.
func (r *Runner) Name() string { return r.cfg.Name }

// Pool returns the pool that the runner captures into.
func (r *Runner) Pool() *platform.Pool { return r.cfg.Pool }

// Err returns what every call gets once the runner has failed or closed, and nil
// until then.
func (r *Runner) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refusal
}

// Close refuses new calls, waits for those under way, and closes the graphs. It
// does not wait for the device, and outputs stay valid. If ctx ends first, the
// graphs are closed when the last call returns.
func (r *Runner) Close(ctx context.Context) error {
	if ctx == nil {
		return invalid("the context is nil")
	}
	r.mu.Lock()
	r.refusal = fmt.Errorf("%s: %w", r.cfg.Name, platform.ErrClosed)
	r.mu.Unlock()

	closed := make(chan struct{})
	go func() {
		defer close(closed)
		r.calls.Wait()
		r.discard((*table).removeAll)
	}()
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("closing %s: %w", r.cfg.Name, ctx.Err())
	}
}
