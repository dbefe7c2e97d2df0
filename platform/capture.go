package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/replay"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
)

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
	// Pipeline defaults to that of the zero [pass.Config].
	Pipeline *pass.Manager
	// Recheckable keeps what [Graph.Recheck] needs.
	Recheckable bool
	// OnStale, if set, is called at least once if the graph goes stale, perhaps before Capture returns. It is for those
	// who keep a table of graphs. It runs inside a call such as [Free], and must neither block nor call Reprise.
	OnStale func()
}

func (p *platform) Capture(ctx context.Context, s *Stream, cfg CaptureConfig) (*Graph, error) {
	if rec := recordingOf(ctx, slices.Concat(cfg.Inputs, cfg.Resident)...); rec != nil {
		return nil, rec.fail(uncapturable(kernel.Here(), "began another capture"))
	}
	cfg.Pool = cmp.Or(cfg.Pool, p.global)
	switch {
	case !s.valid():
		return nil, errNoStream
	case ctx == nil:
		return nil, errNilContext
	case cfg.Step == nil:
		return nil, invalid("the step is nil")
	case !p.global.Serves(s.Device()) || !cfg.Pool.Serves(s.Device()):
		return nil, invalid("the stream and the pool must belong to the platform that captures")
	case s.core.Device.Caps.Graphs == nil:
		return nil, fmt.Errorf("%w: %s has no graphs", ErrUnsupported, p.Name())
	}

	if cfg.Pipeline == nil {
		var err error
		cfg.Pipeline, err = pass.NewManager(pass.Config{Logger: p.cfg.Logger})
		if err != nil {
			return nil, err
		}
	}

	cfg.Name = cmp.Or(cfg.Name, "a step")
	if t := s.core.Device.Caps.Tracer; t != nil {
		defer t.End(t.Begin("reprise capture " + cfg.Name))
	}
	rec := s.newRecording(ctx)
	rec.lockstep = callctx.HadCollective(ctx) || cfg.Pool.on(s.device).HasCollectives()
	if !rec.lockstep {
		rec.internal = synccheck.Allow(callctx.Unshield(ctx))
	}
	site := kernel.Here()
	var g *Graph
	operands, err := s.operands(nil, cfg.Inputs, cfg.Resident)
	if err == nil {
		err = s.checkReady(ctx)
	}
	if err == nil {
		err = isolate(func() (err error) {
			g, err = rec.capture(ctx, cfg, operands, site)
			return err
		})
	}
	if err != nil {
		rec.releaseConsts()
		return nil, fmt.Errorf("capturing %s: %w", cfg.Name, rec.markDisturbed(err))
	}
	return g, nil
}

// markDisturbed adds [ErrDisturbed] to a capture's error, unless the fault is the step's or the vendor's.
func (r *recording) markDisturbed(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lockstep || len(r.members) > 0 || r.stream.core.Device.Order.Err() != nil || errors.Is(err, ErrUncapturable) {
		return err
	}
	// A step that meets a closed stream or a freed tensor may go on to fail in any way.
	err = joinDistinct(r.stream.core.Order.Err(), err)
	if r.stream.device.usesAfterFree.Load() != r.usesAfterFree {
		err = joinDistinct(ErrFreed, err)
	}
	passing := []error{ErrClosed, ErrFreed, ErrStale, ErrOutOfMemory, context.Canceled, context.DeadlineExceeded}
	if slices.ContainsFunc(passing, func(kind error) bool { return errors.Is(err, kind) }) {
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

func (r *recording) capture(
	ctx context.Context, cfg CaptureConfig, operands []*device.Operand, site kernel.Site,
) (*Graph, error) {
	older := r.stream.core.Device.Order.LastStorageID()
	spaces, err := r.record(ctx, cfg, operands)
	if err != nil {
		return nil, err
	}
	for t := range r.outside {
		if t.freed.Load() && t.operand.Ref.Storage().ID > older {
			return nil, fmt.Errorf("%w: it made a tensor outside its scope, used it and freed it", ErrUncapturable)
		}
	}
	if len(r.members) > 0 && cfg.Pool == r.stream.device.platform.global {
		return nil, invalid("a step with collectives needs a Pool of its own, from NewPool, or its ranks could diverge")
	}
	g := &Graph{device: r.stream.device, spaces: spaces, consts: r.consts, outside: r.outside}
	if cfg.Recheckable {
		g.recorded = r.graph.Snapshot()
	}
	g.info.Name = cfg.Name
	if len(r.breaks) == 0 {
		err = r.compile(g, r.graph, cfg, site)
	} else {
		err = r.split(g, cfg, operands[:len(cfg.Inputs)], site)
	}
	if err != nil {
		return nil, err
	}
	return g, nil
}

// compile runs the passes on the recording, or on a part of it, and lowers that into g.
func (r *recording) compile(g *Graph, rec *replay.Recording, cfg CaptureConfig, site kernel.Site) error {
	d := r.stream.core.Device
	load := func(k *kernel.Kernel) error { return d.LoadGenerated(r.internal, k) }
	timings, err := cfg.Pipeline.Run(&rec.Graph, pass.Target{Device: d.Info(), Load: load, Tracer: d.Caps.Tracer})
	if err != nil {
		return err
	}
	g.info = GraphInfo{Name: rec.Name, Nodes: len(rec.Nodes), Passes: timings}
	g.entry = replayEntry(&rec.Graph, site)
	g.span = "reprise replay " + rec.Name
	var failureBuffer driver.Addr
	g.asserting = assertingLaunches(d, &rec.Graph)
	if g.asserting != nil {
		failureBuffer, err = d.Asserts.Start()
		if err != nil {
			return err
		}
	}
	g.members = r.members
	rec.Collective = len(r.members) > 0
	g.graph, err = r.members.Compile(func() (*replay.Graph, error) {
		opts := replay.Options{FailureBuffer: failureBuffer, Site: site, OnStale: cfg.OnStale}
		return cfg.Pool.on(g.device).Compile(r.internal, r.stream.core, rec, opts)
	})
	if err != nil {
		return err
	}
	g.info.Lanes = g.graph.Lanes()
	g.info.PoolBytes = g.graph.PoolBytes()
	g.info.CopyBytes = g.graph.CopyBytes()
	return nil
}

// record makes the finished recording, and returns where each output lies.
func (r *recording) record(
	ctx context.Context, cfg CaptureConfig, operands []*device.Operand,
) (spaces []driver.Space, _ error) {
	var refs []ir.Ref
	r.graph, refs = replay.NewRecording(cfg.Name, operands[:len(cfg.Inputs)], operands[len(cfg.Inputs):])
	out, err := r.run(ctx, cfg, refs)
	if err != nil {
		return nil, err
	}
	outputs := make([]ir.Ref, len(out))
	for i, t := range out {
		outputs[i] = r.refer(t)
		spaces = append(spaces, t.space)
	}
	r.graph.Finish(outputs)
	return spaces, nil
}

// run runs the step on placeholders, and returns placeholders.
func (r *recording) run(ctx context.Context, cfg CaptureConfig, refs []ir.Ref) ([]*Tensor, error) {
	r.root = r.stream.newScope(ctx, r)
	defer r.root.end()
	in := slices.Concat(cfg.Inputs, cfg.Resident)
	for i, t := range in {
		in[i] = r.placeholder(refs[i], t.space).ownedBy(r.root)
		in[i].isStepInput = true
	}
	out, err := r.root.run(cfg.Step, in)
	r.mu.Lock()
	defer r.mu.Unlock()
	return out, joinDistinct(r.err, err)
}
