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
	if cfg.Disable, err = settings.Keywords("a pass to disable", cfg.Disable, stages[1:]...); err != nil {
		return nil, err
	}
	what := "a stage to dump"
	if len(cfg.DumpStages) == 0 {
		what, cfg.DumpStages = "a stage in "+settings.DumpStages, strings.Split(settings.Text(settings.DumpStages, ""), ",")
	}
	if cfg.DumpStages, err = settings.Keywords(what, cfg.DumpStages, append(stages, "all")...); err != nil {
		return nil, err
	}
	cfg.DumpDir = settings.Text(settings.DumpDir, cfg.DumpDir)
	if slices.Contains(cfg.DumpStages, "all") || len(cfg.DumpStages) == 0 && cfg.DumpDir != "" {
		cfg.DumpStages = stages
	}
	if cfg.Rank, cfg.WorldSize, err = settings.World(cfg.Rank, cfg.WorldSize); err != nil {
		return nil, err
	}
	cfg.Passes, cfg.DumpDir, cfg.Logger = slices.Clone(cfg.Passes), cmp.Or(cfg.DumpDir, "reprise-dumps"), cmp.Or(cfg.Logger, slog.Default())
	return &Manager{cfg: cfg}, nil
}

func keyword(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// A Timing is one pass's run on one graph.
type Timing struct {
	Pass    string
	Elapsed time.Duration
	// Nodes is how many the graph had afterwards.
	Nodes int
}

// Run rewrites g. After an error, which names the pass, g is of no use.
func (m *Manager) Run(g *ir.Graph, target Target) ([]Timing, error) {
	d := &dumper{cfg: &m.cfg, serial: m.graphs.Add(1)}
	env := Env{Target: target, Config: m.cfg, dump: d.dump}
	if err := g.Verify(); err != nil {
		return nil, fmt.Errorf("before any pass: %w", err)
	}
	promised := contractOf(g)
	d.dumpIfAsked(g, Recorded)

	var timings []Timing
	for _, p := range m.cfg.Passes {
		if d.step++; slices.Contains(m.cfg.Disable, keyword(p.Name())) {
			continue
		}
		start := time.Now()
		if err := guarded(p, g, env); err != nil {
			return nil, fmt.Errorf("pass %s: %w", p.Name(), err)
		}
		t := Timing{p.Name(), time.Since(start), len(g.Nodes)}
		if err := promised.heldBy(g); err != nil {
			return nil, fmt.Errorf("pass %s broke the graph: %w", p.Name(), err)
		}
		timings = append(timings, t)
		m.cfg.Logger.Debug("ran a pass", "graph", g.Name, "pass", t.Pass, "elapsed", t.Elapsed, "nodes", t.Nodes)
		d.dumpIfAsked(g, p.Name())
	}
	return timings, nil
}

func guarded(p Pass, g *ir.Graph, env Env) (err error) {
	if t := env.Tracer; t != nil {
		defer t.End(t.Begin("reprise pass " + p.Name()))
	}
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	return p.Run(g, env)
}
