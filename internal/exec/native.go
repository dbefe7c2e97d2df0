package exec

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/comm"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
)

// A native is a recording with no breaks, which runs as one of the driver's graphs.
type native struct {
	device       *device.Device
	pool         *Pool
	rec          *record.Recording
	info         Info
	site         kernel.Site
	members      comm.Members
	plan         plan.Plan
	bindingTable bindingTable
	functions    []kcache.Function // by node

	// arenas is the pool's, unless the graph needs no block.
	arenas      *arenaSet
	concurrency int // how many of the arenas it may use
	first       *instance
	instances   []*instance // by arena, with gaps; guarded by arenas.mu
	warnOnce    sync.Once

	// lastFixed is the fixedSet of the latest replay.
	lastFixed         atomic.Uint32
	warnOfCopyingOnce sync.Once

	logEntry     launchlog.Entry // for each replay
	spanName     string          // for a profiler
	extraEntries int             // of the driver's queue, for each replay
	// asserting is nil if no node reports assertions. Otherwise countBuffer holds the count of an instance's replays.
	asserting   *assert.GraphLaunches
	countBuffer ir.BufferID
}

func compileNative(ctx context.Context, stream *device.Stream, rec *record.Recording, opts Options) (*native, error) {
	d := stream.Device
	timings, err := opts.Passes.Run(&rec.Graph, pass.Target{
		Device:  d.Info(),
		Load:    func(k *kernel.Kernel) error { return d.LoadGenerated(ctx, k) },
		LoadAll: func(kernels []*kernel.Kernel) error { return d.LoadGenerated(ctx, kernels...) },
		Tracer:  d.Caps.Tracer,
	})
	if err != nil {
		return nil, err
	}
	g := &native{
		device:    d,
		pool:      opts.Pool,
		rec:       rec,
		info:      Info{Name: rec.Name, Nodes: len(rec.Nodes), Passes: timings},
		site:      opts.Site,
		members:   opts.Members,
		logEntry:  replayLogEntry(&rec.Graph, opts.Site),
		spanName:  "reprise replay " + rec.Name,
		asserting: assertingLaunches(d, &rec.Graph),
	}
	err = opts.Members.Register(g, func() error { return g.build(ctx, stream, opts) })
	if err != nil {
		return nil, err
	}
	return g, nil
}

// build plans the graph, and lowers it into its pool.
func (g *native) build(ctx context.Context, stream *device.Stream, opts Options) error {
	if g.asserting != nil {
		g.countBuffer = addCountNode(g.rec)
	}
	if err := g.loadFunctions(ctx); err != nil {
		return err
	}
	g.makePlan()

	g.arenas = g.pool.arenas
	if g.plan.Size == 0 && !g.hasCollectives() {
		g.arenas = newArenaSet(g.device)
	}
	g.concurrency = 1
	if opts.Concurrency > 1 && !g.hasForeignNodes() {
		g.concurrency = opts.Concurrency
		g.arenas.concurrent.Store(true)
	}
	g.first = &instance{native: g, arena: g.arenas.first}
	g.instances = []*instance{g.first}
	return g.first.build(ctx, stream, opts.OnStale)
}

func (g *native) loadFunctions(ctx context.Context) (err error) {
	if err := g.device.Load(ctx, g.kernels()...); err != nil {
		return err
	}
	g.functions = make([]kcache.Function, len(g.rec.Nodes))
	for i := range g.rec.Nodes {
		k := g.rec.Nodes[i].Kernel
		if k == nil {
			continue
		}
		g.functions[i], err = g.device.Function(ctx, k)
		if err != nil {
			return err
		}
	}
	return nil
}

// kernels lists the graph's kernels, once each.
func (g *native) kernels() (list []*kernel.Kernel) {
	seen := map[*kernel.Kernel]bool{}
	for i := range g.rec.Nodes {
		k := g.rec.Nodes[i].Kernel
		if k != nil && !seen[k] {
			seen[k] = true
			list = append(list, k)
		}
	}
	return list
}

func (g *native) makePlan() {
	d := g.device
	early := make([]bool, len(g.functions))
	for i, function := range g.functions {
		early[i] = function.EarlyStart
	}
	opts := plan.Options{Early: early, Patchable: g.patchable, MaxLanes: d.Caps.MaxLanes, Costs: d.Costs}
	if g.hasCollectives() {
		opts.MaxLanes = 1 // a collective's kernel waits for other ranks, so every rank runs the same simple order
	}
	g.plan = plan.New(&g.rec.Graph, opts)
	g.bindingTable = newBindingTable(g.rec, &g.plan)
	g.extraEntries = min(g.countExtraEntries(), d.Caps.QueueDepth/4)
	g.info.Lanes = g.plan.Lanes
	g.info.PoolBytes = g.plan.Size
}

// patchable reports whether a node's addresses can be changed from one replay to the next.
func (g *native) patchable(n *ir.Node) bool {
	return n.Op == ir.Launch && g.device.Caps.NodeUpdate || g.copiesOnDevice(n)
}

func (g *native) copiesOnDevice(n *ir.Node) bool {
	pinned := func(arg ir.Arg) bool { return g.rec.Buffers[arg.Ref.Buffer].Pinned }
	return n.Op == ir.Copy && !slices.ContainsFunc(n.Args, pinned)
}

// countExtraEntries estimates what a replay takes of the driver's queue beyond one entry. A run of kernels takes one,
// and a copy or a fill ends the run.
func (g *native) countExtraEntries() (count int) {
	for i := range g.rec.Nodes {
		n := &g.rec.Nodes[i]
		if n.Op == ir.Fill || n.Op == ir.Copy && !g.copiesOnDevice(n) {
			count += 2
		}
	}
	return count
}

func (g *native) hasCollectives() bool { return len(g.members) > 0 }

// hasForeignNodes reports whether the graph may have effects that it does not declare. Collectives are such nodes.
func (g *native) hasForeignNodes() bool {
	return slices.ContainsFunc(g.rec.Nodes, func(n ir.Node) bool { return n.External() && n.Anchored() })
}

func (g *native) Err() error { return g.first.captured.Err() }

func (g *native) Info() Info {
	info := g.info
	info.CopyBytes = g.bindingTable.copyBytes(fixedSet(g.lastFixed.Load()))
	return info
}

func (g *native) Close() {
	g.CloseFor(order.ErrClosed)
	g.members.Forget(g)
	g.rec.FreeConstants()
}

// CloseFor takes the graph out of its pool, and has replays fail with that reason.
func (g *native) CloseFor(why error) {
	why = fmt.Errorf("graph %s: %w", g.rec.Name, why)
	g.first.close(why)
	for _, in := range g.spares() {
		in.close(why)
	}
}

// makeStale has every instance refuse replays. They stay in their arenas until the graph is closed.
func (g *native) makeStale(reason string, cause error) {
	g.first.captured.MakeStale(reason, cause)
	for _, in := range g.spares() {
		in.captured.MakeStale(reason, cause)
	}
}
