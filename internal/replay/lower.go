package replay

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// A lowering is a graph made executable in one pool block.
type lowering struct {
	block    *order.Ref
	exec     driver.Graph // nil if there is nothing to run
	resource *order.Resource

	// A graph's replays are sent one at a time, so they can share these.
	variable []variableNode
	patches  []driver.Patch
}

// A variableNode has addresses in a replay's own tensors.
type variableNode struct {
	driver.Patch
	addresses []address
	// held says that the executable graph is known to hold the command as it stands.
	held bool
}

// An address is a field of a command that points at an offset in a slot's buffer.
type address struct {
	field        *driver.Addr
	slot, offset int
}

// send launches the graph, patching only the nodes whose addresses have changed.
func (l *lowering) send(r driver.Replay, slots []place) error {
	l.patches = l.patches[:0]
	for i := range l.variable {
		n := &l.variable[i]
		for _, a := range n.addresses {
			at := slots[a.slot]
			if addr := at.storage.Addr + driver.Addr(at.offset+a.offset); *a.field != addr {
				*a.field = addr
				n.held = false
			}
		}
		if !n.held {
			l.patches = append(l.patches, n.Patch)
		}
	}
	r.Patches = l.patches
	err := l.exec.Launch(r)
	for i := range l.variable {
		l.variable[i].held = err == nil
	}
	return err
}

// retire releases the executable graph after its last use. l may be nil.
func (l *lowering) retire(d *order.Device, last order.Fence) {
	if l != nil && l.resource != nil {
		d.Retire(l.resource, last)
	}
}

// ErrDisturbed means that a graph could not be captured or lowered, through no known fault of its own.
var ErrDisturbed = errors.New("the capture was disturbed")

const maxLowerings = 5

// lower captures g natively, with its buffers in block. The caller holds the pool's lock.
//
// A graph that has been lowered before may be lowered for another's sake. Its own faults then only make it stale, so
// that its owner is the one to meet them, on capturing again.
func (g *Graph) lower(block *order.Ref, collectives bool) (*lowering, error) {
	if g.element == nil {
		return g.lowerWithRetries(block, collectives)
	}
	var l *lowering
	var err error = foreignError{errors.New("a foreign function called runtime.Goexit")}
	var wg sync.WaitGroup
	wg.Go(func() { l, err = g.lowerWithRetries(block, collectives) })
	wg.Wait()

	_, foreign := errors.AsType[foreignError](err)
	if (foreign || errors.Is(err, ErrDisturbed)) && g.pool.device.Order.Err() == nil {
		g.set.MakeStale("its pool moved, and it could not follow", err)
		return nil, g.Err()
	}
	return l, err
}

// lowerWithRetries tries again if the capture is invalidated, since another thread's call can do that. One rank cannot
// capture collectives again without the others, so a pool that has any is never [ErrDisturbed].
func (g *Graph) lowerWithRetries(block *order.Ref, collectives bool) (*lowering, error) {
	alwaysForeign := true
	for attempt := 1; ; attempt++ {
		l, err := g.lowerOnce(block)
		if !errors.Is(err, driver.ErrCaptureInvalidated) || g.rec.Collective {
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

func (g *Graph) lowerOnce(block *order.Ref) (*lowering, error) {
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
	}
	for storage, c := range g.rec.captured {
		b.bases[c.buffer] = storage.Addr
	}

	var err error
	l.exec, l.resource, err = g.pool.device.Capture(b.build)
	if err != nil {
		return nil, loweringError{err}
	}
	return l, nil
}

// A foreignError is a failure to capture another library's work.
type foreignError struct{ error }

func (e foreignError) Unwrap() error { return e.error }
