package replay

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// Serves reports whether the graph can be replayed on the tensors.
func (g *Graph) Serves(inputs, resident []*device.Operand) bool {
	return g.rec.Serves(inputs, resident)
}

// Replay runs the graph on inputs that it serves, and fills in outputs, which the caller owns. Its
// failed assertions are counted under the ticket.
func (g *Graph) Replay(
	ctx context.Context, stream *device.Stream, inputs, outputs []*device.Operand, slot int,
) (order.Fence, error) {
	fence, err := g.replay(ctx, stream, inputs, outputs, slot)
	if err != nil {
		for _, out := range outputs {
			if out.Ref != nil {
				out.Ref.Free()
			}
		}
	}
	return fence, err
}

func (g *Graph) replay(
	ctx context.Context, stream *device.Stream, inputs, outputs []*device.Operand, slot int,
) (order.Fence, error) {
	// The first touch is left for the pool's block.
	accesses := make([]order.Access, 1, 1+2*device.InlineArgs)
	for i, in := range inputs {
		accesses = append(accesses, order.Access{Ref: in.Ref, Write: g.rec.groups[g.rec.groupOf[i]].written.Len() > 0})
	}
	slots := make([]place, 0, 2*device.InlineArgs)
	for i := range g.rec.groups {
		slots = append(slots, g.rec.groups[i].place(inputs))
	}

	for i := range g.outputs {
		out, at := &g.outputs[i], place{storage: g.outputs[i].captured}
		var ref *order.Ref
		var err error
		switch {
		case at.storage != nil:
			ref, err = at.storage.Retain()
			if err != nil {
				err = order.ErrCapturedFreed
			}
		case out.slot < len(slots):
			at = slots[out.slot]
			ref, err = at.storage.Retain()
		default: // the first output in a fresh slot
			extent := g.fresh[out.slot-len(g.rec.groups)]
			ref, err = stream.Alloc(ctx, driver.DeviceSpace, extent.Len())
			if err == nil {
				at = place{ref.Storage(), -extent.From}
				slots = append(slots, at)
				accesses = append(accesses, order.Access{Ref: ref, Write: true})
			}
		}
		if err != nil {
			return order.Fence{}, err
		}
		outputs[i].Ref = ref
		outputs[i].Layout = out.Layout
		if out.Layout.Len() > 0 {
			outputs[i].Offset = at.offset + out.Offset
		}
	}
	return g.launch(ctx, stream, accesses, slots, slot)
}

// Restore lowers the graph again, if its pool has been vacated. If there is no room, the error is [ErrDisturbed] too.
func (g *Graph) Restore(ctx context.Context, stream *device.Stream) error {
	if g.current.Load() != nil {
		return nil
	}
	if err := g.Err(); err != nil {
		return err
	}
	err := g.pool.place(ctx, stream, g)
	if errors.Is(err, driver.ErrOutOfMemory) {
		return fmt.Errorf("%w: the pool of %s gave its memory up, and cannot get it back: %w",
			ErrDisturbed, g.rec.Name, err)
	}
	return err
}

func (g *Graph) launch(
	ctx context.Context, stream *device.Stream, accesses []order.Access, slots []place, slot int,
) (fence order.Fence, err error) {
	for {
		l := g.current.Load()
		if l == nil {
			if err := g.Restore(ctx, stream); err != nil {
				return order.Fence{}, err
			}
			continue
		}
		accesses[0] = order.Access{Ref: l.block, Write: true}
		job := order.Job{Captured: g.set, ExtraEntries: g.extraEntries}
		if l.exec == nil {
			fence, err = stream.Order.Submit(ctx, job, nil, accesses...)
		} else {
			fence, err = stream.Order.Launch(ctx, job, func(r driver.Replay) error { return g.send(l, r, slots, slot) }, accesses...)
		}
		// A freed block means that the pool has just moved.
		if !errors.Is(err, order.ErrFreed) || g.current.Load() == l {
			return fence, err
		}
	}
}

func (g *Graph) send(l *lowering, r driver.Replay, slots []place, slot int) error {
	if g.counter == nil {
		return l.send(r, slots)
	}
	if g.counter.desynced {
		return g.Err()
	}
	g.counter.announce(slot)
	err := l.send(r, slots)
	g.counter.desynced = err != nil
	if g.counter.desynced {
		g.set.MakeStale("a replay failed, and may not have been counted", err)
	}
	return err
}
