package exec

import (
	"container/list"
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/alloc"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// A Pool is one block of memory that its graphs take turns in. Every replay
// writes the block, which is what orders them.
//
// A graph's addresses are fixed when it is lowered, so the pool grows by
// lowering all its graphs again into a larger block. Replays go on in the old
// block meanwhile. The block holds nothing between replays, so when memory is
// short the pool is vacated, and each graph is lowered again at its next replay.
type Pool struct {
	device      *device.Device
	size        atomic.Int64
	collectives atomic.Int64 // how many of its graphs have any

	mu     sync.Mutex // never held while waiting for the device
	block  *order.Ref
	graphs list.List
}

// NewPool returns an empty pool.
func NewPool(d *device.Device) *Pool { return &Pool{device: d} }

// Bytes returns the size of the block.
func (p *Pool) Bytes() int { return int(p.size.Load()) }

// HasCollectives reports whether other ranks lower graphs whenever this pool does, so that it must do nothing for this
// rank's own reasons.
func (p *Pool) HasCollectives() bool { return p.collectives.Load() > 0 }

func granules(size int) int { return alloc.RoundUp(max(size, 1), alloc.Granule) }

// live yields the graphs that can be replayed. The caller holds p.mu.
func (p *Pool) live() iter.Seq[*native] {
	return func(yield func(*native) bool) {
		for e := p.graphs.Front(); e != nil; e = e.Next() {
			if g := e.Value.(*native); g.Err() == nil && !yield(g) {
				return
			}
		}
	}
}

func (p *Pool) largestNeed() (size int) {
	for g := range p.live() {
		size = max(size, g.plan.Size)
	}
	return size
}

// place lowers g into the pool, which grows if need be. If that fails, the other graphs are unharmed.
func (p *Pool) place(ctx context.Context, stream *device.Stream, g *native) error {
	err := p.tryPlace(ctx, stream, g)
	_, inLowering := errors.AsType[loweringError](err)
	if !inLowering || !errors.Is(err, driver.ErrOutOfMemory) || g.inLockstep() {
		return err
	}
	// The vendor takes a graph's own memory from what the caches have left.
	if err := p.device.EmptyCaches(ctx); err != nil {
		return err
	}
	return p.tryPlace(ctx, stream, g)
}

func (p *Pool) tryPlace(ctx context.Context, stream *device.Stream, g *native) error {
	size, err := p.placeIfRoom(ctx, g)
	if size == 0 {
		return err
	}
	block, size, err := p.allocate(ctx, stream, g, size)
	if err != nil {
		return err
	}
	endMove := p.device.BeginPoolMove(size)
	defer endMove()

	unlock, err := p.lockToLower(ctx)
	if err != nil {
		block.Free()
		return err
	}
	defer unlock()
	if p.hasRoomFor(g) { // another graph has grown it meanwhile
		block.Free()
		return p.lowerInPlace(g)
	}
	return p.move(block, size, g)
}

// lockToLower takes p.mu, after any other graph's lowering or any pause of the device.
func (p *Pool) lockToLower(ctx context.Context) (unlock func(), _ error) {
	allowPauses, err := p.device.Order.LockOutPauses(ctx)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	return func() {
		p.mu.Unlock()
		allowPauses()
	}, nil
}

// placeIfRoom returns the size that the pool should grow to, or 0 if it has room.
func (p *Pool) placeIfRoom(ctx context.Context, g *native) (size int, _ error) {
	unlock, err := p.lockToLower(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	if p.hasRoomFor(g) {
		return 0, p.lowerInPlace(g)
	}
	if p.getsCollectives(g) {
		return p.exactSize(g), nil
	}
	// Growing by at least an eighth bounds the work of a long rising series.
	return granules(max(g.plan.Size, p.largestNeed(), p.Bytes()+p.Bytes()/8)), nil
}

func (p *Pool) hasRoomFor(g *native) bool {
	if p.getsCollectives(g) {
		return p.Bytes() == p.exactSize(g)
	}
	return p.block != nil && g.plan.Size <= p.Bytes()
}

// getsCollectives reports whether g is the pool's first graph with any. The pool then takes a size that owes nothing
// to this rank's shortages or trims, so that from then on every rank's pool moves at the same time.
func (p *Pool) getsCollectives(g *native) bool { return g.hasCollectives() && !p.HasCollectives() }

func (p *Pool) exactSize(g *native) int { return granules(max(g.plan.Size, p.largestNeed())) }

// allocate returns a block of the preferred size if that is easy to get, and otherwise insists on just what g needs.
func (p *Pool) allocate(ctx context.Context, stream *device.Stream, g *native, preferred int) (*order.Ref, int, error) {
	if g.inLockstep() { // every rank must grow alike
		block, err := stream.Alloc(ctx, driver.DeviceSpace, preferred)
		return block, preferred, err
	}
	block, err := p.device.TryAlloc(stream.Order, preferred)
	if !errors.Is(err, driver.ErrOutOfMemory) {
		return block, preferred, err
	}
	least := max(g.plan.Size, 1)
	block, err = stream.Alloc(ctx, driver.DeviceSpace, least)
	return block, least, err
}

func (p *Pool) lowerInPlace(g *native) error {
	if g.lowering.Load() != nil { // another replay has restored it
		return nil
	}
	l, err := g.lower(p.block, p.HasCollectives())
	if err != nil {
		return err
	}
	g.lowering.Store(l)
	p.list(g)
	return nil
}

func (p *Pool) list(g *native) {
	if g.element != nil {
		return
	}
	g.element = p.graphs.PushBack(g)
	if g.hasCollectives() {
		p.collectives.Add(1)
	}
}

// move takes charge of a new block, and lowers into it the graphs that are in the old one, and first the newcomer if
// there is one. If it fails, nothing has changed.
func (p *Pool) move(block *order.Ref, size int, newcomer *native) error {
	var graphs []*native
	collectives := p.HasCollectives()
	if newcomer != nil {
		graphs = append(graphs, newcomer)
		collectives = collectives || newcomer.hasCollectives()
	}
	for g := range p.live() {
		if g.lowering.Load() != nil {
			graphs = append(graphs, g)
		}
	}

	lowered := map[*native]*lowering{}
	adopted := false
	defer func() {
		if !adopted {
			for _, l := range lowered {
				l.retire(p.device.Order, order.Fence{})
			}
			block.Free()
		}
	}()
	for _, g := range graphs {
		l, err := g.lower(block, collectives)
		// Another graph that has gone stale is left without a lowering; it never runs again.
		if err != nil && (g == newcomer || g.Err() == nil) {
			return err
		}
		lowered[g] = l
	}

	adopted = true
	if newcomer != nil {
		p.list(newcomer)
	}
	p.adopt(block, size, lowered)
	return nil
}

// adopt replaces the block and every graph's lowering. block and lowered may be nil.
func (p *Pool) adopt(block *order.Ref, size int, lowered map[*native]*lowering) {
	old := map[*native]*lowering{}
	for e := p.graphs.Front(); e != nil; e = e.Next() {
		g := e.Value.(*native)
		old[g] = g.lowering.Swap(lowered[g])
	}
	if p.block != nil {
		p.block.Free() // from now on no replay can begin in it
	}
	p.block = block
	p.size.Store(int64(size))
	if block != nil {
		p.device.AddPool(p)
	} else {
		p.device.RemovePool(p)
	}
	for g, l := range old {
		l.retire(p.device.Order, g.captured.Last())
	}
}

// remove takes a closed graph out, and gives the block up with the last of them.
func (p *Pool) remove(g *native) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if g.element == nil {
		return
	}
	p.graphs.Remove(g.element)
	g.element = nil
	if g.hasCollectives() {
		p.collectives.Add(-1)
	}
	old := g.lowering.Swap(nil)
	old.retire(p.device.Order, g.captured.Last())
	if p.graphs.Len() == 0 {
		p.adopt(nil, 0, nil)
	}
}

// Shrink moves the pool to a smaller block, if it is much larger than its graphs need. With no room for both
// blocks, it is vacated.
func (p *Pool) Shrink(ctx context.Context) (shrunk bool, _ error) {
	unlock, err := p.lockToLower(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	need := p.largestNeed()
	if p.HasCollectives() || p.Bytes() <= granules(need+need/8) {
		return false, nil
	}
	block, err := p.device.TryAlloc(nil, granules(need))
	if errors.Is(err, driver.ErrOutOfMemory) {
		p.adopt(nil, 0, nil)
		return true, nil
	}
	if err != nil {
		return false, err
	}
	return true, p.move(block, granules(need), nil)
}

// Movable reports whether the pool may give its block up.
func (p *Pool) Movable() bool { return !p.HasCollectives() }

// Vacate frees the block. Each graph is lowered again at its next replay.
func (p *Pool) Vacate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.HasCollectives() {
		p.adopt(nil, 0, nil)
	}
}
