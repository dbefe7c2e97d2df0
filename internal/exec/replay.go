package exec

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

func (g *native) Replay(ctx context.Context, call *Call) error {
	if !g.rec.Serves(call.Inputs, call.Resident) {
		return ErrMismatch
	}
	if tracer := g.pool.device.Caps.Tracer; tracer != nil {
		span := tracer.Begin(g.spanName)
		defer tracer.End(span)
	}
	err := g.bind(ctx, call)
	if err == nil {
		err = call.Stream.Serialize(ctx, &g.logEntry, func() (order.Fence, error) { return g.submit(ctx, call) })
	}
	if err != nil {
		call.freeOutputs()
		return err
	}
	call.Step.Add(g.members...)
	return nil
}

// bind lists the call's bindings and accesses, and allocates its outputs.
func (g *native) bind(ctx context.Context, call *Call) error {
	call.accesses = append(call.accesses, order.Access{}) // for the pool's block, which may yet move
	for i, in := range call.Inputs {
		call.accesses = append(call.accesses, order.Access{Ref: in.Ref, Write: g.rec.WritesInput(i)})
	}
	for id := range ir.BufferID(g.rec.InputBuffers()) {
		call.bindings = append(call.bindings, g.rec.Locate(id, call.Inputs))
	}
	for i := range g.routes.outputs {
		out := &g.routes.outputs[i]
		ref, offset, err := g.outputStorage(ctx, call, out)
		if err != nil {
			return err
		}
		setOutput(call.Outputs[i], ref, offset, out.Ref)
	}
	return nil
}

// outputStorage returns a new reference to an output's storage, and where in it the output's buffer begins.
func (g *native) outputStorage(ctx context.Context, call *Call, out *output) (_ *order.Ref, offset int, _ error) {
	if out.captured != nil {
		ref, err := out.captured.Retain()
		if err != nil {
			return nil, 0, order.ErrCapturedFreed
		}
		return ref, 0, nil
	}
	if out.binding < len(call.bindings) {
		place := call.bindings[out.binding]
		ref, err := place.Storage.Retain()
		return ref, place.Offset, err
	}

	// This is the first output in its buffer.
	held := g.routes.fresh[out.binding-g.rec.InputBuffers()]
	ref, err := call.Stream.Alloc(ctx, driver.DeviceSpace, held.Len())
	if err != nil {
		return nil, 0, err
	}
	call.bindings = append(call.bindings, record.Place{Storage: ref.Storage(), Offset: -held.From})
	call.accesses = append(call.accesses, order.Access{Ref: ref, Write: true})
	return ref, -held.From, nil
}

// submit logs the replay and launches it, under an assertion slot if it needs one.
func (g *native) submit(ctx context.Context, call *Call) (order.Fence, error) {
	d := g.pool.device
	d.Log.AddReplay(&g.logEntry, call.Stream.Name)
	if g.asserting == nil {
		return g.launch(ctx, call, 0)
	}
	origin := assert.Origin{Call: call.Assertions, Stream: &call.Stream.Failures, Graph: g.asserting}
	slot, err := d.Asserts.Acquire(ctx, &origin)
	if err != nil {
		return order.Fence{}, err
	}
	call.Assertions = slot.Call()
	fence, err := g.launch(ctx, call, slot.Number)
	d.Asserts.Submitted(slot, fence)
	return fence, err
}

// launch orders the replay after whatever it conflicts with, and sends it to the driver.
func (g *native) launch(ctx context.Context, call *Call, slot int) (order.Fence, error) {
	job := order.Job{Captured: g.captured, ExtraEntries: g.extraEntries}
	for {
		l := g.lowering.Load()
		if l == nil {
			if err := g.restore(ctx, call.Stream); err != nil {
				return order.Fence{}, err
			}
			continue
		}
		call.accesses[0] = order.Access{Ref: l.block, Write: true}
		var fence order.Fence
		var err error
		if l.graph == nil {
			fence, err = call.Stream.Order.Submit(ctx, job, nil, call.accesses...)
		} else {
			send := func(r driver.Replay) error { return g.send(l, r, call.bindings, slot) }
			fence, err = call.Stream.Order.Launch(ctx, job, send, call.accesses...)
		}
		poolMoved := errors.Is(err, order.ErrFreed) && g.lowering.Load() != l
		if !poolMoved {
			return fence, err
		}
	}
}

// send keeps the count of an asserting graph's replays in step with the device's. Calls for one graph never overlap.
func (g *native) send(l *lowering, r driver.Replay, bindings []record.Place, slot int) error {
	if g.counter == nil {
		return l.launch(r, bindings)
	}
	if g.counter.desynced {
		return g.Err()
	}
	g.counter.announce(slot)
	err := l.launch(r, bindings)
	if err != nil {
		g.counter.desynced = true
		g.captured.MakeStale("a replay failed, and may not have been counted", err)
	}
	return err
}

// restore lowers the graph again, if its pool has been vacated. If there is no room, the error is [ErrDisturbed] too.
func (g *native) restore(ctx context.Context, stream *device.Stream) error {
	if g.lowering.Load() != nil {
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
