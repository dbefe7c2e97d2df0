package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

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
	pool      *Pool
	rec       *Recording
	site      kernel.Site
	plan      plan.Plan
	functions []kcache.Function // by node
	set       *order.Set
	current   atomic.Pointer[lowering]
	board     driver.Addr // 0 if no node reports assertions
	ticket    ir.BufferID

	// Each replay has its own storage for every slot: first the groups of
	// inputs, then any ticket, and then the fresh outputs.
	given             int         // the slots before the fresh ones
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

// Compile plans a finished recording and lowers it into the pool. Its asserting nodes report
// to board, unless that is 0.
func (p *Pool) Compile(ctx context.Context, stream *order.Stream, rec *Recording, board driver.Addr, site kernel.Site) (*Graph, error) {
	g := &Graph{pool: p, rec: rec, board: board, site: site, functions: make([]kcache.Function, len(rec.Nodes))}
	if board != 0 {
		g.addTicket()
	}
	early := make([]bool, len(rec.Nodes))
	var err error
	for i := range rec.Nodes {
		if k := rec.Nodes[i].Kernel; k != nil {
			if g.functions[i], err = p.engine.Function(k); err != nil {
				return nil, err
			}
			early[i] = g.functions[i].EarlyStart
		}
	}
	g.plan = plan.New(&rec.Graph, plan.Options{Early: early, Patchable: func(n *ir.Node) bool {
		return n.Op == ir.Launch && p.engine.Caps.NodeUpdate || g.copiesOnDevice(n)
	}})
	usage := rec.Usage()
	g.route(usage)

	members := make([]order.Member, 0, len(rec.captured))
	for storage, c := range rec.captured {
		members = append(members, order.Member{Storage: storage, Write: usage[c.buffer].Written.Len() > 0, Through: c.through})
	}
	if g.set, err = p.engine.Device.NewSet(members); err != nil {
		return nil, err
	}
	admitted := false
	defer func() {
		if !admitted {
			g.set.Close(order.ErrClosed)
		}
	}()
	if err := p.admit(ctx, stream, g); err != nil {
		return nil, err
	}
	admitted = true
	return g, nil
}

// addTicket adds the input that tells replays apart, and has each asserting node read it
// through an argument beyond its kernel's own.
func (g *Graph) addTicket() {
	layout, _ := kernel.NewLayout(kernel.Int32)
	g.ticket = g.rec.NewBuffer(ir.Input, layout.Span())
	for i := range g.rec.Nodes {
		if n := &g.rec.Nodes[i]; n.Asserts() {
			n.Args = append(slices.Clip(n.Args), ir.Arg{Access: kernel.Read, Ref: ir.Ref{Buffer: g.ticket, Layout: layout}})
		}
	}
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
	for i, group := range g.rec.groups {
		g.slots[group.buffer] = i
		add(&g.inbound, group.buffer, usage[group.buffer].Touched)
		add(&g.outbound, group.buffer, usage[group.buffer].Written)
	}
	if g.board != 0 {
		g.slots[g.ticket] = len(g.slots)
		add(&g.inbound, g.ticket, usage[g.ticket].Touched)
	}
	g.given = len(g.slots)
	storages := map[ir.BufferID]*order.Storage{}
	for storage, c := range g.rec.captured {
		storages[c.buffer] = storage
	}
	for _, ref := range g.rec.Outputs {
		if _, known := g.slots[ref.Buffer]; !known && storages[ref.Buffer] == nil {
			g.slots[ref.Buffer] = g.given + len(g.fresh)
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

// Nodes returns the number of recorded operations.
func (g *Graph) Nodes() int { return len(g.rec.Nodes) }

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
func (g *Graph) Close() {
	g.set.Close(fmt.Errorf("graph %s: %w", g.rec.Name, order.ErrClosed))
	g.pool.remove(g)
}
