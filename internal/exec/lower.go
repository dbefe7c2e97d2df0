package exec

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// A lowering is a graph that has been handed to the driver, with its buffers in one pool block.
type lowering struct {
	block    *order.Ref
	graph    driver.Graph // nil if there is nothing to run
	resource *order.Resource
	patches  patchTable
}

// retire releases the driver's graph after its last use. l may be nil.
func (l *lowering) retire(d *order.Device, last order.Fence) {
	if l != nil && l.resource != nil {
		d.Retire(l.resource, last)
	}
}

const maxLowerings = 5

// lower hands g to the driver, with its buffers in block. The caller holds the pool's lock. collectives says that the
// pool has any, or is about to.
//
// A graph that is already in the pool is being lowered for another graph's sake. A fault of its own then only makes it
// stale, so that its owner meets the fault on capturing again. For the same reason it runs on a goroutine of its own,
// which its foreign functions may exit.
func (g *native) lower(block *order.Ref, collectives bool) (*lowering, error) {
	if g.element == nil {
		return g.lowerWithRetries(block, collectives)
	}
	var l *lowering
	var err error = foreignError{errors.New("a foreign function called runtime.Goexit")}
	var wg sync.WaitGroup
	wg.Go(func() { l, err = g.lowerWithRetries(block, collectives) })
	wg.Wait()

	_, foreign := errors.AsType[foreignError](err)
	if (foreign || errors.Is(err, ErrDisturbed)) && g.pool.device.Err() == nil {
		g.captured.MakeStale("its pool moved, and it could not follow", err)
		return nil, g.Err()
	}
	return l, err
}

// lowerWithRetries tries again if the capture is invalidated, since another thread's call can do that. One rank cannot
// capture collectives again without the others, so a pool that has any is never [ErrDisturbed].
func (g *native) lowerWithRetries(block *order.Ref, collectives bool) (*lowering, error) {
	alwaysForeign := true
	for attempt := 1; ; attempt++ {
		l, err := g.lowerOnce(block)
		if !errors.Is(err, driver.ErrCaptureInvalidated) || g.hasCollectives() {
			return l, err
		}
		if _, foreign := errors.AsType[foreignError](err); !foreign {
			alwaysForeign = false
		}
		switch {
		case attempt < maxLowerings:
			time.Sleep(time.Millisecond << (attempt - 1))
		case alwaysForeign || collectives:
			return nil, err
		default:
			return nil, disturbedError{err}
		}
	}
}

// A disturbedError hides any foreignError in its cause, which would lay the blame on the graph.
type disturbedError struct{ cause error }

func (e disturbedError) Error() string {
	return fmt.Sprintf("%v: something kept syncing the whole device: %v", ErrDisturbed, e.cause)
}

func (e disturbedError) Unwrap() []error {
	kinds := []error{ErrDisturbed, driver.ErrCaptureInvalidated}
	if vendors, ok := errors.AsType[*driver.Error](e.cause); ok {
		return append(kinds, vendors)
	}
	return kinds
}

// A loweringError is a failure of a native capture, and not of an allocation for it.
type loweringError struct{ error }

func (e loweringError) Unwrap() error { return e.error }

func (g *native) lowerOnce(block *order.Ref) (*lowering, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	l := &lowering{block: block}
	if len(g.rec.Nodes) == 0 {
		return l, nil
	}
	// A rebound buffer is given the block's own address, which is patched before it ever runs.
	b := builder{g: g, l: l, bases: make([]driver.Addr, len(g.rec.Buffers))}
	for id, offset := range g.plan.Offsets {
		b.bases[id] = block.Storage().Addr + driver.Addr(offset)
		if storage := g.rec.CapturedStorage(ir.BufferID(id)); storage != nil {
			b.bases[id] = storage.Addr
		}
	}

	var err error
	l.graph, l.resource, err = g.pool.device.Capture(b.build)
	if err != nil {
		return nil, loweringError{err}
	}
	return l, nil
}

// A foreignError is a failure to capture another library's work.
type foreignError struct{ error }

func (e foreignError) Unwrap() error { return e.error }
