package exec

import (
	"context"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/record"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// A segmentedRun is one replay of a recording with breaks.
type segmentedRun struct {
	*segmented
	call *Call
	// crossing holds the temporaries that cross from one segment to another, while they are needed.
	crossing map[ir.BufferID]*device.Operand
}

func (r *segmentedRun) run(ctx context.Context) error {
	defer func() {
		for _, o := range r.crossing {
			o.Ref.Free()
		}
	}()
	for i := range r.segments {
		if err := r.runSegment(ctx, i); err != nil {
			return err
		}
	}
	for i, ref := range r.whole.Outputs {
		if err := r.retain(r.call.Outputs[i], ref); err != nil {
			return err
		}
	}
	return nil
}

// runSegment replays the i-th segment, and then runs the break that follows it.
func (r *segmentedRun) runSegment(ctx context.Context, i int) error {
	part := &r.segments[i]
	for _, id := range part.Born {
		layout := device.BytesLayout(r.whole.Buffers[id].Size)
		o, err := r.call.Stream.NewOperand(r.call.Step.WaitContext(ctx), driver.DeviceSpace, layout)
		if err != nil {
			return err
		}
		r.crossing[id] = &o
	}
	if part.graph != nil {
		if err := r.replaySegment(ctx, part); err != nil {
			return err
		}
	}
	if i < len(r.whole.Breaks) {
		if err := r.runBreak(i); err != nil {
			return err
		}
	}
	for _, id := range part.Dead {
		r.crossing[id].Ref.Free()
		delete(r.crossing, id)
	}
	return nil
}

func (r *segmentedRun) replaySegment(ctx context.Context, part *segment) error {
	if err := r.call.Stream.CheckReady(ctx); err != nil {
		return err
	}
	call := NewCall(r.call.Stream)
	defer call.Release()
	call.Assertions = r.call.Assertions
	call.Step = r.call.Step
	for _, i := range part.Inputs {
		call.Inputs = append(call.Inputs, r.call.Inputs[i])
	}
	for _, id := range part.Crossing {
		call.Inputs = append(call.Inputs, r.crossing[id])
	}
	return part.graph.Replay(ctx, call)
}

func (r *segmentedRun) runBreak(i int) error {
	node := &r.whole.Nodes[r.whole.Breaks[i]]
	tensors := make([]device.Operand, len(node.Args))
	for a, arg := range node.Args {
		if err := r.retain(&tensors[a], arg.Ref); err != nil {
			return err
		}
		defer tensors[a].Ref.Free()
	}
	return r.call.RunBreak(i, tensors)
}

// retain points out at a tensor of the recording, through a new reference to its real storage.
func (r *segmentedRun) retain(out *device.Operand, tensor ir.Ref) error {
	place := r.whole.Locate(tensor.Buffer, r.call.Inputs)
	if crossing := r.crossing[tensor.Buffer]; crossing != nil {
		place = record.Place{Storage: crossing.Ref.Storage()}
	}
	ref, err := place.Storage.Retain()
	if err != nil {
		return err
	}
	setOutput(out, ref, place.Offset, tensor)
	return nil
}
