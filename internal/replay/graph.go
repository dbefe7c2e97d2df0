package replay

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// ErrMismatch means that a graph was captured for other tensors.
var ErrMismatch = errors.New("the tensors differ from those that the graph was captured for, in layout, alignment, overlap or identity")

// A Graph is a recording that can be replayed. It is safe for concurrent use.
type Graph struct {
	pool         *Pool
	rec          *Recording
	site         kernel.Site
	plan         plan.Plan
	functions    []kcache.Function // by node
	set          *order.CapturedSet
	current      atomic.Pointer[lowering]
	element      *list.Element // in its pool, whose lock guards it
	extraEntries int           // of the driver's queue, for each replay
	counter      *counter      // nil if no node reports assertions

	// Each replay has its own storage for every slot: first the groups of
	// inputs, and then the fresh outputs.
	fresh             []ir.Extent // the part of its buffer that each one holds
	slots             map[ir.BufferID]int
	inbound, outbound []move
	outputs           []output
}

// An output is in captured storage, or else in a slot.
type output struct {
	ir.Ref
	captured *order.Storage
	slot     int
}

// Options say how to compile a recording.
type Options struct {
	// FailureBuffer is where asserting nodes report to, or 0 if none does.
	FailureBuffer driver.Addr
	Site          kernel.Site
	// OnStale, if set, is called when the graph goes stale.
	OnStale func()
}

// Compile plans a finished recording and lowers it into the pool.
func (p *Pool) Compile(ctx context.Context, stream *device.Stream, rec *Recording, opts Options) (_ *Graph, err error) {
	g, admitted := &Graph{pool: p, rec: rec, site: opts.Site}, false
	defer func() {
		if !admitted {
			g.close(order.ErrClosed)
		}
	}()
	if opts.FailureBuffer != 0 {
		g.counter, err = count(ctx, stream, rec, opts.FailureBuffer)
		if err != nil {
			return nil, err
		}
	}
	g.functions = make([]kcache.Function, len(rec.Nodes))
	early := make([]bool, len(rec.Nodes))
	for i := range rec.Nodes {
		if k := rec.Nodes[i].Kernel; k != nil {
			g.functions[i], err = p.device.Function(ctx, k)
			if err != nil {
				return nil, err
			}
			early[i] = g.functions[i].EarlyStart
		}
	}
	patchable := func(n *ir.Node) bool { return n.Op == ir.Launch && p.device.Caps.NodeUpdate || g.copiesOnDevice(n) }
	g.plan = plan.New(&rec.Graph, plan.Options{Early: early, Patchable: patchable, MaxLanes: p.device.Caps.MaxLanes, Costs: p.device.Costs})
	usage := rec.Usage()
	g.route(usage)
	g.extraEntries = min(g.countExtraEntries(), p.device.Caps.QueueDepth/4)

	g.set, err = p.device.Order.NewCapturedSet(rec.members(usage), opts.OnStale)
	if err != nil {
		return nil, err
	}
	if err := p.place(ctx, stream, g); err != nil {
		return nil, err
	}
	admitted = true
	return g, nil
}

// countExtraEntries estimates what a replay takes of the driver's queue beyond one entry. A run of kernels takes one,
// and a copy or a fill ends the run.
func (g *Graph) countExtraEntries() (count int) {
	for i := range g.rec.Nodes {
		if n := &g.rec.Nodes[i]; n.Op == ir.Fill || n.Op == ir.Copy && !g.copiesOnDevice(n) {
			count += 2
		}
	}
	return count
}

func (g *Graph) copiesOnDevice(n *ir.Node) bool {
	return n.Op == ir.Copy && !g.rec.Buffers[n.Args[0].Ref.Buffer].Pinned && !g.rec.Buffers[n.Args[1].Ref.Buffer].Pinned
}

// route decides what each replay copies in and out, and where its outputs lie.
func (g *Graph) route(usage []ir.Usage) {
	g.slots = map[ir.BufferID]int{}
	add := func(moves *[]move, buffer ir.BufferID, extent ir.Extent) {
		if extent.Len() > 0 && usage[buffer].Touched.Len() > 0 && !g.plan.Rebound[buffer] {
			*moves = append(*moves, move{buffer, extent})
		}
	}
	touched, written := inputPieces(&g.rec.Graph, g.plan.Rebound)
	for i, group := range g.rec.groups {
		g.slots[group.buffer] = i
		for _, piece := range touched[group.buffer] {
			add(&g.inbound, group.buffer, piece)
		}
		for _, piece := range written[group.buffer] {
			add(&g.outbound, group.buffer, piece)
		}
	}
	storages := map[ir.BufferID]*order.Storage{}
	for storage, c := range g.rec.captured {
		storages[c.buffer] = storage
	}
	for _, ref := range g.rec.Outputs {
		if _, known := g.slots[ref.Buffer]; !known && storages[ref.Buffer] == nil {
			g.slots[ref.Buffer] = len(g.rec.groups) + len(g.fresh)
			held := usage[ref.Buffer].Returned
			add(&g.outbound, ref.Buffer, held)
			if g.plan.Rebound[ref.Buffer] {
				held = held.Hull(usage[ref.Buffer].Touched)
			}
			held.From &^= kernel.MaxAlign - 1
			g.fresh = append(g.fresh, held)
		}
		g.outputs = append(g.outputs, output{ref, storages[ref.Buffer], g.slots[ref.Buffer]})
	}
}

// A move is an extent of a buffer that is copied in or out on every replay.
type move struct {
	buffer ir.BufferID
	extent ir.Extent
}

// Err returns why the graph can no longer be replayed, or nil.
func (g *Graph) Err() error { return g.set.Err() }

// Lanes returns how many chains of nodes run side by side.
func (g *Graph) Lanes() int { return g.plan.Lanes }

// PoolBytes returns what the graph needs of its pool.
func (g *Graph) PoolBytes() int { return g.plan.Size }

// CopyBytes returns what each replay copies in and out.
func (g *Graph) CopyBytes() int {
	total := 0
	for _, moves := range [][]move{g.inbound, g.outbound} {
		for _, m := range moves {
			total += m.extent.Len()
		}
	}
	return total
}

// Close refuses further replays, and releases the graph once the others finish.
func (g *Graph) Close() { g.CloseFor(order.ErrClosed) }

// CloseFor is Close, with the reason that replays will be given.
func (g *Graph) CloseFor(why error) {
	g.close(fmt.Errorf("graph %s: %w", g.rec.Name, why))
	g.pool.remove(g)
}

func (g *Graph) close(why error) {
	if g.set != nil {
		g.set.Close(why)
	}
	g.counter.free()
}
