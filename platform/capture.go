package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/reprise/reprise/internal/replay"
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
}

func (p *platform) Capture(ctx context.Context, s *Stream, cfg CaptureConfig) (*Graph, error) {
	if err := s.direct(ctx, "began another capture", slices.Concat(cfg.Inputs, cfg.Resident)...); err != nil {
		return nil, err
	}
	cfg.Pool = cmp.Or(cfg.Pool, p.global)
	switch {
	case cfg.Step == nil:
		return nil, invalid("the step is nil")
	case !p.global.Serves(s.Device()) || !cfg.Pool.Serves(s.Device()):
		return nil, invalid("the stream and the pool must belong to the platform that captures")
	case s.device.caps.Graphs == nil:
		return nil, fmt.Errorf("%w: %s has no graphs", ErrUnsupported, p.Name())
	}

	if cfg.Pipeline == nil {
		var err error
		if cfg.Pipeline, err = pass.NewManager(pass.Config{Logger: p.cfg.Logger}); err != nil {
			return nil, err
		}
	}

	cfg.Name = cmp.Or(cfg.Name, "a step")
	if t := s.device.caps.Tracer; t != nil {
		defer t.End(t.Begin("reprise capture " + cfg.Name))
	}
	rec := s.newRecording(ctx)
	site := kernel.Here()
	var g *Graph
	err := isolate(func() (err error) {
		g, err = rec.capture(ctx, cfg, site)
		return err
	})
	if err != nil {
		rec.releaseConsts()
		return nil, fmt.Errorf("capturing %s: %w", cfg.Name, err)
	}
	return g, nil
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

func (r *recording) capture(ctx context.Context, cfg CaptureConfig, site kernel.Site) (*Graph, error) {
	spaces, err := r.record(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if len(r.members) > 0 && cfg.Pool == r.stream.device.platform.global {
		return nil, invalid("a step with collectives needs a Pool of its own, from NewPool, or its ranks could diverge")
	}
	g := &Graph{device: r.stream.device, spaces: spaces, consts: r.consts, outside: r.outside}
	if cfg.Recheckable {
		g.recorded = r.graph.Snapshot()
	}
	if g.info.Name = cfg.Name; len(r.pauses) == 0 {
		err = r.compile(g, r.graph, cfg, site)
	} else {
		err = r.split(g, cfg, site)
	}
	if errors.Is(err, ErrStale) {
		return nil, fmt.Errorf("%w: an outside tensor that it uses was freed while it was recorded: %w", ErrUncapturable, err)
	} else if err != nil {
		return nil, err
	}
	return g, nil
}

// compile runs the passes on the recording, or on a part of it, and lowers that into g.
func (r *recording) compile(g *Graph, rec *replay.Recording, cfg CaptureConfig, site kernel.Site) error {
	d := g.device
	timings, err := cfg.Pipeline.Run(&rec.Graph, pass.Target{Device: d.info, Load: d.loadGenerated, Tracer: d.caps.Tracer})
	if err != nil {
		return err
	}
	g.info = GraphInfo{Name: rec.Name, Nodes: len(rec.Nodes), Passes: timings}
	g.entry, g.span = replayEntry(&rec.Graph, site), "reprise replay "+rec.Name
	var board driver.Addr
	if g.asserting = d.assertingLaunches(&rec.Graph); g.asserting != nil {
		if board, err = d.asserts.Start(); err != nil {
			return err
		}
	}
	g.members, rec.Collective = r.members, len(r.members) > 0
	g.graph, err = r.members.Compile(func() (*replay.Graph, error) {
		return cfg.Pool.on(d).Compile(r.internal, r.stream.order, rec, board, site)
	})
	if err != nil {
		return err
	}
	g.info.Lanes, g.info.PoolBytes, g.info.CopyBytes = g.graph.Lanes(), g.graph.PoolBytes(), g.graph.CopyBytes()
	return nil
}

// loadGenerated loads a kernel that a pass has made, and says once if the device cannot.
func (d *openDevice) loadGenerated(k *kernel.Kernel) error {
	err := d.Load(k)
	if errors.Is(err, ErrUnsupported) {
		d.unfusable.Do(func() {
			d.platform.cfg.Logger.Warn("generated kernels cannot be loaded, so graphs will not be fused", "device", d.name, "error", err)
		})
	}
	return err
}

// record makes the finished recording, and returns where each output lies.
func (r *recording) record(ctx context.Context, cfg CaptureConfig) (spaces []driver.Space, _ error) {
	operands, err := r.stream.operands(nil, cfg.Inputs, cfg.Resident)
	if err != nil {
		return nil, err
	}
	var refs []ir.Ref
	r.graph, refs = replay.NewRecording(cfg.Name, operands[:len(cfg.Inputs)], operands[len(cfg.Inputs):])
	out, err := r.run(ctx, cfg, refs)
	if err != nil {
		return nil, err
	}
	outputs := make([]ir.Ref, len(out))
	for i, t := range out {
		outputs[i], spaces = r.refer(t), append(spaces, t.space)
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
		in[i].lent = true
	}
	out, err := r.root.run(cfg.Step, in)
	r.mu.Lock()
	defer r.mu.Unlock()
	return out, including(r.err, err)
}
