package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/alloc"
	"github.com/reprise/reprise/internal/kcache"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// An Engine is what graphs need from their device.
type Engine struct {
	Device *order.Device
	Caps   driver.Capabilities
	// Function loads a kernel.
	Function func(*kernel.Kernel) (kcache.Function, error)
	// Alloc returns device memory for work on a stream, or on any if that is nil.
	Alloc func(ctx context.Context, stream *order.Stream, size int) (*order.Ref, error)
	// AllocPinned is the same for pinned memory.
	AllocPinned func(ctx context.Context, stream *order.Stream, size int) (*order.Ref, error)
	// Capturing is held for each native capture. The driver's frees take it too.
	Capturing sync.Mutex

	occupied sync.Map // the pools that have a block, as keys
}

// A Pool is one block of memory that its graphs take turns in. Every replay
// writes the block, which is what orders them.
//
// A graph's addresses are fixed when it is lowered, so the pool grows by
// lowering all its graphs again into a larger block. Replays go on in the old
// block meanwhile, and never take the pool's lock.
type Pool struct {
	engine *Engine
	size   atomic.Int64

	mu     sync.Mutex
	block  *order.Ref
	graphs []*Graph
}

// NewPool returns an empty pool.
func NewPool(e *Engine) *Pool { return &Pool{engine: e} }

// Bytes returns the size of the block.
func (p *Pool) Bytes() int { return int(p.size.Load()) }

func granules(size int) int { return alloc.RoundUp(max(size, 1), alloc.Granule) }

// admit lowers g into the pool. If it fails, nothing has changed.
func (p *Pool) admit(ctx context.Context, stream *order.Stream, g *Graph) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.block == nil || g.plan.Size > p.Bytes() {
		// Growing by at least an eighth bounds the work of a long rising series.
		return p.move(ctx, stream, granules(max(g.plan.Size, p.Bytes()+p.Bytes()/8)), g)
	}
	l, err := g.lower(p.block, p.hasCollectives())
	if err != nil {
		return err
	}
	g.current.Store(l)
	p.graphs = append(p.graphs, g)
	return nil
}

func (p *Pool) hasCollectives() bool {
	return slices.ContainsFunc(p.graphs, func(g *Graph) bool { return g.rec.Collective })
}

// Shrink moves each pool that is much larger than its graphs need to a smaller block,
// unless it has collectives, and reports whether there was one.
func (e *Engine) Shrink(ctx context.Context) (shrunk bool, err error) {
	e.occupied.Range(func(key, _ any) bool {
		p := key.(*Pool)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.hasCollectives() {
			return true
		}
		need := 0
		for _, g := range p.graphs {
			if g.Err() == nil {
				need = max(need, g.plan.Size)
			}
		}
		if p.Bytes() > granules(need+need/8) {
			if err = p.move(ctx, nil, granules(need), nil); errors.Is(err, driver.ErrOutOfMemory) {
				err = nil // there is no room for both blocks, so the pool stays as it is
			}
			shrunk = true
		}
		return err == nil
	})
	return shrunk, err
}

// move lowers the pool's graphs, and the newcomer if there is one, into a new block.
func (p *Pool) move(ctx context.Context, stream *order.Stream, size int, newcomer *Graph) error {
	block, err := p.engine.Alloc(ctx, stream, size)
	if err != nil {
		return err
	}
	graphs := p.graphs
	if newcomer != nil {
		graphs = append([]*Graph{newcomer}, graphs...)
	}
	lowered := make([]*lowering, len(graphs))
	adopted := false
	defer func() {
		if !adopted {
			for _, l := range lowered {
				l.retire(p.engine.Device, order.Use{})
			}
			block.Free()
		}
	}()
	collectives := p.hasCollectives() || newcomer != nil && newcomer.rec.Collective
	for i, g := range graphs {
		lowered[i], err = g.lower(block, collectives)
		_, foreign := errors.AsType[foreignError](err)
		if own := foreign || errors.Is(err, ErrDisturbed); own && g != newcomer && p.engine.Device.Err() == nil {
			// The fault is that graph's, so its owner is the one to meet it, on capturing again.
			g.set.Close(fmt.Errorf("%w, or its pool moved and it could not follow: %w", order.ErrStale, err))
		}
		// A stale pool-mate is left without an executable; it never runs again.
		if err != nil && (g == newcomer || g.Err() == nil) {
			return err
		}
	}

	adopted = true
	for i, g := range graphs {
		lowered[i] = g.current.Swap(lowered[i])
	}
	p.adopt(block, size)
	for i, g := range graphs {
		lowered[i].retire(p.engine.Device, g.set.Last())
	}
	p.graphs = graphs
	return nil
}

// adopt replaces the block. From then on no replay can begin in the old one.
func (p *Pool) adopt(block *order.Ref, size int) {
	if p.block != nil {
		p.block.Free()
	}
	if p.block = block; block != nil {
		p.engine.occupied.Store(p, nil)
	} else {
		p.engine.occupied.Delete(p)
	}
	p.size.Store(int64(size))
}

// remove takes a closed graph out, and gives the block up with the last of them.
func (p *Pool) remove(g *Graph) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.graphs = slices.DeleteFunc(p.graphs, func(other *Graph) bool { return other == g })
	g.current.Swap(nil).retire(p.engine.Device, g.set.Last())
	if len(p.graphs) == 0 {
		p.adopt(nil, 0)
	}
}
