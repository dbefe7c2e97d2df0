package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
)

// MaxConcurrency is the limit of [CaptureConfig.Concurrency].
const MaxConcurrency = 256

// CaptureConfig says what to capture.
type CaptureConfig struct {
	// Name labels the graph in errors.
	Name string
	// Step is given placeholders for Inputs, followed by those for Resident.
	Step Step
	// Inputs are examples of the tensors that change from replay to replay.
	// Their contents are neither read nor written.
	Inputs []*Tensor
	// Resident tensors, such as a cache, are used in place on every replay.
	Resident []*Tensor
	// Pool defaults to the global pool, which a step with collectives cannot use.
	Pool *Pool
	// Concurrency is how many replays may be on the device at once, counted across the pool's graphs that have at least
	// this concurrency. It defaults to 1, and is at most [MaxConcurrency]. See [Pool].
	Concurrency int
	// Pipeline defaults to that of the zero [pass.Config].
	Pipeline *pass.Manager
	// Recheckable keeps what [Graph.Recheck] needs.
	Recheckable bool
	// OnStale, if set, is called at least once if the graph goes stale, perhaps before Capture returns. It is for code
	// that keeps its own cache of graphs. It runs inside a call such as [Free], and must neither block nor call
	// Reprise.
	OnStale func()
}

func (p *platform) Capture(ctx context.Context, s *Stream, cfg CaptureConfig) (*Graph, error) {
	if rec := recorderOf(ctx, slices.Concat(cfg.Inputs, cfg.Resident)...); rec != nil {
		return nil, rec.fail(uncapturable(kernel.Here(), "began another capture"))
	}
	if err := p.completeCaptureConfig(ctx, s, &cfg); err != nil {
		return nil, err
	}
	if tracer := s.core.Device.Caps.Tracer; tracer != nil {
		span := tracer.Begin("reprise capture " + cfg.Name)
		defer tracer.End(span)
	}

	rec := s.newRecorder(ctx)
	rec.lockstep = callctx.HadCollective(ctx) || cfg.Pool.on(s.device).HasCollectives()
	if !rec.lockstep {
		rec.internal = synccheck.Allow(callctx.Unshield(ctx))
	}
	g, err := rec.capture(ctx, cfg)
	if err != nil {
		rec.freeConstants()
		return nil, fmt.Errorf("capturing %s: %w", cfg.Name, rec.markDisturbed(err))
	}
	return g, nil
}

// completeCaptureConfig checks the arguments of a capture, and fills in the defaults.
func (p *platform) completeCaptureConfig(ctx context.Context, s *Stream, cfg *CaptureConfig) (err error) {
	cfg.Name = cmp.Or(cfg.Name, "a step")
	cfg.Pool = cmp.Or(cfg.Pool, p.global)
	switch {
	case !s.valid():
		return errNoStream
	case ctx == nil:
		return errNilContext
	case cfg.Step == nil:
		return invalid("the step is nil")
	case cfg.Concurrency < 0 || cfg.Concurrency > MaxConcurrency:
		return invalid("Concurrency is %d; it must be from 0 to %d", cfg.Concurrency, MaxConcurrency)
	case !p.global.Serves(s.Device()) || !cfg.Pool.Serves(s.Device()):
		return invalid("the stream and the pool must belong to the platform that captures")
	case s.core.Device.Caps.Graphs == nil:
		return fmt.Errorf("%w: %s has no graphs", ErrUnsupported, p.Name())
	}
	if cfg.Pipeline == nil {
		cfg.Pipeline, err = pass.NewManager(pass.Config{Logger: p.cfg.Logger})
	}
	return err
}

// capture records the step, and compiles the recording.
func (r *recorder) capture(ctx context.Context, cfg CaptureConfig) (g *Graph, err error) {
	inputs, resident, err := r.stream.appendOperands(nil, nil, cfg.Inputs, cfg.Resident)
	if err != nil {
		return nil, err
	}
	if err := r.stream.checkReady(ctx); err != nil {
		return nil, err
	}
	site := kernel.Here()
	err = isolate(func() error {
		lastStorage := r.stream.core.Device.Order.LastStorageID()
		spaces, err := r.record(ctx, cfg, inputs, resident)
		if err != nil {
			return err
		}
		if err := r.checkCapturable(cfg, lastStorage); err != nil {
			return err
		}
		g = &Graph{device: r.stream.device, spaces: spaces, breaks: r.breaks, outside: r.outside}
		if cfg.Recheckable {
			g.recorded = r.recording.Snapshot()
		}
		g.executable, err = exec.Compile(r.internal, r.stream.core, r.recording, exec.Options{
			Pool:        cfg.Pool.on(g.device),
			Passes:      cfg.Pipeline,
			Concurrency: cfg.Concurrency,
			Inputs:      inputs,
			Members:     r.members,
			Site:        site,
			OnStale:     cfg.OnStale,
		})
		return err
	})
	return g, err
}

// checkCapturable refuses a finished recording that could never be replayed. lastStorage is the ID of the newest
// storage from before the step ran.
func (r *recorder) checkCapturable(cfg CaptureConfig, lastStorage uint64) error {
	for t := range r.outside {
		if t.freed.Load() && t.operand.Ref.Storage().ID > lastStorage {
			return fmt.Errorf("%w: it made a tensor outside its scope, used it and freed it", ErrUncapturable)
		}
	}
	if len(r.members) > 0 && cfg.Pool == r.stream.device.platform.global {
		return invalid("a step with collectives needs a Pool of its own, from NewPool, or its ranks could diverge")
	}
	return nil
}

// markDisturbed adds [ErrDisturbed] to a capture's error, unless the fault is the step's or the vendor's.
func (r *recorder) markDisturbed(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lockstep || len(r.members) > 0 || r.stream.device.Health() != nil || errors.Is(err, ErrUncapturable) {
		return err
	}
	// A step that meets a closed stream or a freed tensor may go on to fail in any way.
	err = joinDistinct(r.stream.core.Order.Err(), err)
	if r.stream.device.usesAfterFree.Load() != r.usesAfterFree {
		err = joinDistinct(ErrFreed, err)
	}
	transient := []error{ErrClosed, ErrFreed, ErrStale, ErrOutOfMemory, context.Canceled, context.DeadlineExceeded}
	if slices.ContainsFunc(transient, func(kind error) bool { return errors.Is(err, kind) }) {
		return fmt.Errorf("%w: %w", ErrDisturbed, err)
	}
	return err
}

// isolate runs f on a goroutine of its own, where even runtime.Goexit is only an
// error.
func isolate(f func() error) error {
	result := make(chan error)
	go func() {
		var err error
		returned := false
		defer func() {
			if !returned {
				err = &PanicError{Value: recover(), Stack: debug.Stack()}
			}
			result <- err
		}()
		err = f()
		returned = true
	}()
	return <-result
}
