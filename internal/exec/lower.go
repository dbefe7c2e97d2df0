package exec

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// A lowering is an instance that has been handed to the driver, with its buffers in one block.
type lowering struct {
	graph    driver.Graph // nil if there is nothing to run
	resource *order.Resource
	patches  patchTable
	// exclusive is what each replay writes besides its own tensors: the block, and the token that it takes turns by.
	exclusive []order.Access
	// variants is nil unless the graph has fixable buffers. A variant has none itself, and only it has fixed buffers.
	variants *variantCache
	fixed    fixedSet
}

// retire releases the driver's graph and its variants after their last use. l may be nil.
func (l *lowering) retire(d *order.Device, last order.Fence) {
	if l == nil || l.resource == nil {
		return
	}
	d.Retire(l.resource, last)
	for _, v := range l.variants.all() {
		v.retire(d, last)
	}
}

const maxLowerings = 5

// lower hands the instance to the driver, with its buffers in block. The caller holds the arena's lock.
//
// Only the first lowering of the first instance is a part of the graph's capture. Any other happens in some replay or
// capture that is not to blame for the graph's faults. It therefore runs on a goroutine of its own, which foreign
// functions may exit. A fault then makes the first instance stale, so that its owner meets it on capturing again.
func (in *instance) lower(block *order.Ref, inLockstep bool) (*lowering, error) {
	if in.element == nil && !in.arena.Spare() {
		return in.lowerWithRetries(block, inLockstep)
	}
	var l *lowering
	err := shielded(func() (err error) {
		l, err = in.lowerWithRetries(block, inLockstep)
		return err
	})

	_, foreign := errors.AsType[foreignError](err)
	if (foreign || errors.Is(err, ErrDisturbed)) && !in.arena.Spare() && in.device.Err() == nil {
		in.makeStale("its pool moved, and it could not follow", err)
		return nil, in.captured.Err()
	}
	return l, err
}

// shielded calls lower on a goroutine of its own, so that a foreign function cannot end the caller's.
func shielded(lower func() error) error {
	var err error = foreignError{errors.New("a foreign function called runtime.Goexit")}
	var wg sync.WaitGroup
	wg.Go(func() { err = lower() })
	wg.Wait()
	return err
}

// lowerWithRetries tries again if the capture is invalidated, since another thread's call can do that. One rank cannot
// capture collectives again without the others, so a pool that has any is never [ErrDisturbed].
func (in *instance) lowerWithRetries(block *order.Ref, inLockstep bool) (*lowering, error) {
	alwaysForeign := true
	for attempt := 1; ; attempt++ {
		l, err := in.lowerOnce(block, 0, nil)
		if !errors.Is(err, driver.ErrCaptureInvalidated) || in.hasCollectives() {
			return l, err
		}
		if _, foreign := errors.AsType[foreignError](err); !foreign {
			alwaysForeign = false
		}
		switch {
		case attempt < maxLowerings:
			time.Sleep(time.Millisecond << (attempt - 1))
		case alwaysForeign || inLockstep:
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

// lowerOnce makes a variant, with those buffers in their bindings, or else the ordinary lowering if none is fixed.
func (in *instance) lowerOnce(block *order.Ref, fixed fixedSet, bindings []record.Place) (*lowering, error) {
	if err := in.captured.Err(); err != nil {
		return nil, err
	}
	l := &lowering{exclusive: in.exclusiveAccesses(block), fixed: fixed}
	if len(in.rec.Nodes) == 0 {
		return l, nil
	}
	b := builder{g: in, l: l, bases: in.bufferAddresses(block)}
	if fixed == 0 {
		l.variants = newVariantCache(in.native)
	} else {
		b.fix(fixed, bindings)
	}
	var err error
	l.graph, l.resource, err = in.device.Capture(b.build)
	if err != nil {
		return nil, loweringError{err}
	}
	return l, nil
}

// exclusiveAccesses makes a graph take turns with others if it shares their block, or if it has foreign nodes, which
// may share anything.
func (in *instance) exclusiveAccesses(block *order.Ref) []order.Access {
	switch {
	case block != nil:
		return []order.Access{{Ref: block, Write: true}, {Ref: in.arena.token, Write: true}}
	case in.hasForeignNodes():
		return []order.Access{{Ref: in.pool.arenas.first.token, Write: true}}
	}
	return nil
}

// bufferAddresses returns where each buffer begins. That of a rebound one means nothing, and is patched before it runs.
func (in *instance) bufferAddresses(block *order.Ref) []driver.Addr {
	bases := make([]driver.Addr, len(in.rec.Buffers))
	for id, offset := range in.plan.Offsets {
		if storage := in.rec.CapturedStorage(ir.BufferID(id)); storage != nil {
			bases[id] = storage.Addr
		} else if block != nil {
			bases[id] = block.Storage().Addr + driver.Addr(offset)
		}
	}
	if in.counter != nil {
		bases[in.countBuffer] = in.counter.replays.Storage().Addr
	}
	return bases
}

// A foreignError is a failure to capture another library's work.
type foreignError struct{ error }

func (e foreignError) Unwrap() error { return e.error }
