package replay

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// Usual is how many tensors a call can have before its bookkeeping spills from
// the stack to the heap.
const Usual = 16

// Serves reports whether the graph can be replayed on the tensors.
func (g *Graph) Serves(inputs, resident []*Operand) bool { return g.rec.Serves(inputs, resident) }

// Replay runs the graph on inputs that it serves, and fills in outputs, which the caller owns. Its
// failed assertions are counted under the ticket.
func (g *Graph) Replay(ctx context.Context, stream *order.Stream, inputs, outputs []*Operand, ticket int) (order.Use, error) {
	use, err := g.replay(ctx, stream, inputs, outputs, ticket)
	if err != nil {
		for _, out := range outputs {
			if out.Ref != nil {
				out.Ref.Free()
			}
		}
	}
	return use, err
}

func (g *Graph) replay(ctx context.Context, stream *order.Stream, inputs, outputs []*Operand, ticket int) (order.Use, error) {
	// The first touch is left for the pool's block.
	touches := make([]order.Touch, 1, 1+2*Usual)
	for i, in := range inputs {
		touches = append(touches, order.Touch{Ref: in.Ref, Write: g.rec.groups[g.rec.groupOf[i]].written.Len() > 0})
	}
	slots := make([]place, 0, 2*Usual)
	for i := range g.rec.groups {
		slots = append(slots, g.rec.groups[i].place(inputs))
	}

	for i := range g.outputs {
		out, at := &g.outputs[i], place{storage: g.outputs[i].captured}
		var ref *order.Ref
		var err error
		switch {
		case at.storage != nil:
			if ref, err = at.storage.Retain(); err != nil {
				err = order.ErrCapturedFreed
			}
		case out.slot < len(slots):
			at = slots[out.slot]
			ref, err = at.storage.Retain()
		default: // the first output in a fresh slot
			extent := g.fresh[out.slot-len(g.rec.groups)]
			if ref, err = g.pool.engine.Alloc(ctx, stream, extent.Len()); err == nil {
				at = place{ref.Storage(), -extent.From}
				slots, touches = append(slots, at), append(touches, order.Touch{Ref: ref, Write: true})
			}
		}
		if err != nil {
			return order.Use{}, err
		}
		outputs[i].Ref, outputs[i].Layout = ref, out.Layout
		if out.Layout.Len() > 0 {
			outputs[i].Offset = at.offset + out.Offset
		}
	}
	return g.launch(ctx, stream, touches, slots, ticket)
}

// Restore lowers the graph again, if its pool has been vacated. If there is no room, the error is [ErrDisturbed] too.
func (g *Graph) Restore(ctx context.Context, stream *order.Stream) error {
	if g.current.Load() != nil {
		return nil
	}
	if err := g.Err(); err != nil {
		return err
	}
	err := g.pool.place(ctx, stream, g)
	if errors.Is(err, driver.ErrOutOfMemory) {
		return fmt.Errorf("%w: the pool of %s gave its memory up, and cannot get it back: %w", ErrDisturbed, g.rec.Name, err)
	}
	return err
}

func (g *Graph) launch(
	ctx context.Context, stream *order.Stream, touches []order.Touch, slots []place, ticket int,
) (use order.Use, err error) {
	for {
		l := g.current.Load()
		if l == nil {
			if err := g.Restore(ctx, stream); err != nil {
				return order.Use{}, err
			}
			continue
		}
		touches[0] = order.Touch{Ref: l.block, Write: true}
		job := order.Job{Set: g.set, ExtraEntries: g.extraEntries}
		if l.exec == nil {
			use, err = stream.Submit(ctx, job, nil, touches...)
		} else {
			use, err = stream.Launch(ctx, job, func(r driver.Replay) error { return g.send(l, r, slots, ticket) }, touches...)
		}
		// A freed block means that the pool has just moved.
		if !errors.Is(err, order.ErrFreed) || g.current.Load() == l {
			return use, err
		}
	}
}

func (g *Graph) send(l *lowering, r driver.Replay, slots []place, ticket int) error {
	if g.counter == nil {
		return l.send(r, slots)
	}
	if g.counter.astray {
		return g.Err()
	}
	g.counter.announce(ticket)
	err := l.send(r, slots)
	if g.counter.astray = err != nil; g.counter.astray {
		g.set.MakeStale("a replay failed, and may not have been counted", err)
	}
	return err
}
