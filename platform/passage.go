package platform

import (
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// A segmentedRun is one replay of a sequence, which is an eager step.
type segmentedRun struct {
	*segmented
	scope    *Scope
	inputs   []*Tensor
	operands []*device.Operand // the same
	crossing map[ir.BufferID]*Tensor
}

func (p *segmentedRun) run() ([]*Tensor, error) {
	s := p.scope
	for _, in := range p.inputs {
		p.operands = append(p.operands, &in.operand)
	}
	for i, part := range p.parts {
		for _, id := range part.Born {
			p.crossing[id] = s.Empty(Uint8, p.whole.Buffers[id].Size)
		}
		if s.Err() == nil && part.graph != nil {
			in := make([]*Tensor, 0, len(part.Inputs)+len(part.Crossing))
			for _, i := range part.Inputs {
				in = append(in, p.inputs[i])
			}
			for _, id := range part.Crossing {
				in = append(in, p.crossing[id])
			}
			_, err := part.graph.Replay(s.ctx, s.stream, in, nil)
			s.Fail(err)
		}
		if i < len(p.breaks) {
			p.runBreak(p.breaks[i])
		}
		for _, id := range part.Dead {
			p.crossing[id].release()
		}
	}
	out := make([]*Tensor, len(p.spaces))
	for i, ref := range p.whole.Outputs {
		out[i] = p.tensor(ref, p.spaces[i])
	}
	return out, nil
}

func (p *segmentedRun) runBreak(at breakOp) {
	tensors := make([]*Tensor, len(at.spaces))
	for i, arg := range p.whole.Nodes[at.node].Args {
		tensors[i] = p.tensor(arg.Ref, at.spaces[i])
		defer tensors[i].release()
	}
	if p.scope.Err() == nil {
		p.scope.Fail(at.run(p.scope, tensors))
	}
}

// tensor returns a real handle, which the scope owns, to a tensor of the recording.
func (p *segmentedRun) tensor(ref ir.Ref, space driver.Space) *Tensor {
	if p.scope.Err() != nil {
		return invalidTensor(ref.Layout)
	}
	var storage *order.Storage
	base := 0
	if crossing := p.crossing[ref.Buffer]; crossing != nil {
		storage = crossing.operand.Ref.Storage()
	} else {
		storage, base = p.whole.Locate(ref.Buffer, p.operands)
	}
	held, err := storage.Retain()
	p.scope.Fail(err)
	if err != nil {
		return invalidTensor(ref.Layout)
	}
	t := &Tensor{device: p.scope.stream.device, space: space, call: p.scope.call}
	t.operand = device.Operand{Ref: held, Layout: ref.Layout}
	if ref.Layout.Len() > 0 {
		t.operand.Offset = base + ref.Offset
	}
	return t.ownedBy(p.scope)
}
