package pass

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A Manager runs a pipeline. It is safe for concurrent use.
type Manager struct {
	cfg    Config
	graphs atomic.Int64
}

// NewManager checks a config, and fills its defaults in.
func NewManager(cfg Config) (*Manager, error) {
	if cfg.Passes == nil {
		cfg.Passes = Default()
	}
	stages := []string{Recorded}
	for _, p := range cfg.Passes {
		if p == nil || keyword(p.Name()) == "" {
			return nil, fmt.Errorf("%w: a pass is nil, or has no name", kernel.ErrInvalid)
		}
		stages = append(stages, keyword(p.Name()))
	}

	var err error
	cfg.Disable, err = settings.Keywords("a pass to disable", cfg.Disable, stages[1:]...)
	if err != nil {
		return nil, err
	}
	what := "a stage to dump"
	if len(cfg.DumpStages) == 0 {
		what = "a stage in " + settings.DumpStages
		cfg.DumpStages = strings.Split(settings.Text(settings.DumpStages, ""), ",")
	}
	cfg.DumpStages, err = settings.Keywords(what, cfg.DumpStages, append(stages, "all")...)
	if err != nil {
		return nil, err
	}
	cfg.DumpDir = settings.Text(settings.DumpDir, cfg.DumpDir)
	if slices.Contains(cfg.DumpStages, "all") || len(cfg.DumpStages) == 0 && cfg.DumpDir != "" {
		cfg.DumpStages = stages
	}
	cfg.Rank, cfg.WorldSize, err = settings.World(cfg.Rank, cfg.WorldSize)
	if err != nil {
		return nil, err
	}
	cfg.Passes = slices.Clone(cfg.Passes)
	cfg.DumpDir = cmp.Or(cfg.DumpDir, "reprise-dumps")
	if cfg.Logger == nil {
		cfg.Logger = slog.Default()
	}
	return &Manager{cfg: cfg}, nil
}

func keyword(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// A Timing is one pass's run on one graph.
type Timing struct {
	Pass    string
	Elapsed time.Duration
	// Nodes is how many nodes the graph had after the pass.
	Nodes int
}

// Run rewrites g. An error names the pass that failed, and g must not be used after one.
func (m *Manager) Run(g *ir.Graph, target Target) ([]Timing, error) {
	d := &dumper{cfg: &m.cfg, serial: m.graphs.Add(1)}
	env := Env{Target: target, Config: m.cfg, dump: d.dump}
	if err := g.Verify(); err != nil {
		return nil, fmt.Errorf("before any pass: %w", err)
	}
	recorded := contractOf(g)
	d.dumpIfAsked(g, Recorded)

	var timings []Timing
	for _, p := range m.cfg.Passes {
		d.step++
		if slices.Contains(m.cfg.Disable, keyword(p.Name())) {
			continue
		}
		start := time.Now()
		if err := runPass(p, g, env); err != nil {
			return nil, fmt.Errorf("pass %s: %w", p.Name(), err)
		}
		t := Timing{p.Name(), time.Since(start), len(g.Nodes)}
		if err := recorded.heldBy(g); err != nil {
			return nil, fmt.Errorf("pass %s broke the graph: %w", p.Name(), err)
		}
		timings = append(timings, t)
		m.cfg.Logger.Debug("ran a pass", "graph", g.Name, "pass", t.Pass, "elapsed", t.Elapsed, "nodes", t.Nodes)
		d.dumpIfAsked(g, p.Name())
	}
	return timings, nil
}

// runPass runs one pass within its profiler span, and turns a panic into an error.
func runPass(p Pass, g *ir.Graph, env Env) (err error) {
	if t := env.Tracer; t != nil {
		span := t.Begin("reprise pass " + p.Name())
		defer t.End(span)
	}
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	return p.Run(g, env)
}
