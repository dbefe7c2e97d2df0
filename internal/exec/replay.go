package exec

import (
	"context"
	"errors"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

func (g *native) Replay(ctx context.Context, call *Call) error {
	if !g.rec.Serves(call.Inputs, call.Resident) {
		return ErrMismatch
	}
	if tracer := g.device.Caps.Tracer; tracer != nil {
		span := tracer.Begin(g.spanName)
		defer tracer.End(span)
	}
	err := g.bind(ctx, call)
	switch {
	case err != nil:
	case g.asserting == nil && !g.device.SyncsLaunches():
		_, err = g.launch(ctx, call, 0)
	default:
		err = call.Stream.Serialize(ctx, &g.logEntry, func() (order.Fence, error) { return g.launchInSlot(ctx, call) })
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
	for i, in := range call.Inputs {
		call.accesses = append(call.accesses, order.Access{Ref: in.Ref, Write: g.rec.WritesInput(i)})
	}
	for id := range ir.BufferID(g.rec.InputBuffers()) {
		call.bindings = append(call.bindings, g.rec.Locate(id, call.Inputs))
	}
	for i := range g.bindingTable.outputs {
		out := &g.bindingTable.outputs[i]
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
	held := g.bindingTable.fresh[out.binding-g.rec.InputBuffers()]
	ref, err := call.Stream.Alloc(ctx, driver.DeviceSpace, held.Len())
	if err != nil {
		return nil, 0, err
	}
	call.bindings = append(call.bindings, record.Place{Storage: ref.Storage(), Offset: -held.From})
	call.accesses = append(call.accesses, order.Access{Ref: ref, Write: true})
	return ref, -held.From, nil
}

// launchInSlot is launch under an assertion slot, if the graph needs one.
func (g *native) launchInSlot(ctx context.Context, call *Call) (order.Fence, error) {
	d := g.device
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

// launch logs the replay, chooses its instance, orders it after whatever it conflicts with, and sends it to the driver.
// It patches only the nodes whose addresses have changed.
func (g *native) launch(ctx context.Context, call *Call, slot int) (fence order.Fence, _ error) {
	g.device.Log.AddReplay(&g.logEntry, call.Stream.Name)
	in := g.first
	if g.arenas.concurrent.Load() {
		claimed := g.arenas.claim(g, call.Stream)
		defer func() { g.arenas.release(claimed, in.arena, fence) }()
		in = g.instanceFor(ctx, call.Stream, claimed)
	}
	if len(g.bindingTable.fixable) > 0 {
		in.prepareVariant(ctx, call.bindings)
	}
	in, l, sub, err := in.begin(ctx, call)
	if err != nil {
		return order.Fence{}, err
	}
	defer sub.End()
	if l.graph == nil {
		return sub.Fence, sub.Send(nil)
	}
	if in.counter != nil {
		if in.counter.desynced {
			return sub.Fence, sub.Sent(g.Err())
		}
		in.counter.announce(slot)
	}

	chosen, variant := g.choose(l, call.bindings)
	sub.Replay.Patches = chosen.patches.update(call.bindings)
	err = chosen.graph.Launch(sub.Replay)
	chosen.patches.noteLaunch(err)
	if err != nil && variant != nil {
		l.variants.giveUp(variant)
	}
	if err != nil && in.counter != nil {
		in.counter.desynced = true
		g.makeStale("a replay failed, and may not have been counted", err)
	}
	return sub.Fence, sub.Sent(err)
}

// choose returns what to launch: the variant of l that serves the bindings best, or else l and no variant.
func (g *native) choose(l *lowering, bindings []record.Place) (*lowering, *variant) {
	if l.variants == nil {
		return l, nil
	}
	chosen := l
	variant := l.variants.choose(bindings)
	if variant != nil {
		chosen = variant.lowering
	}
	g.lastFixed.Store(uint32(chosen.fixed))
	return chosen, variant
}

// begin gives the replay its place in the order, and returns the instance and the lowering that it is to use. That is
// the first instance if a spare one has just been vacated.
func (in *instance) begin(ctx context.Context, call *Call) (*instance, *lowering, *order.Submission, error) {
	own := len(call.accesses)
	for {
		l := in.lowering.Load()
		if l == nil {
			in = in.first
			if err := in.restore(ctx, call.Stream); err != nil {
				return in, nil, nil, err
			}
			continue
		}
		call.accesses = append(call.accesses[:own], l.exclusive...)
		job := order.Job{Captured: in.captured, ExtraEntries: in.extraEntries}
		sub, err := call.Stream.Order.Begin(ctx, job, call.accesses)
		arenaMoved := err != nil && errors.Is(err, order.ErrFreed) && in.lowering.Load() != l
		if !arenaMoved {
			return in, l, sub, err
		}
	}
}
