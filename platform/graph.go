package platform

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/comm"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/replay"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/platform/pass"
)

// A Graph is a captured step. It can be replayed on any stream of its device,
// from any number of goroutines.
type Graph struct {
	device    *Device
	graph     *replay.Graph
	segmented *segmented // instead of graph, if the step has breaks
	info      GraphInfo
	spaces    []driver.Space // by output
	consts    []*Tensor
	recorded  *replay.Recording // as it was before the passes; nil unless Recheckable
	entry     *launchlog.Entry  // for each replay
	span      string
	asserting *assert.Graph // nil if no node reports assertions
	members   comm.Members
	// The garbage collector must not free what only the graph still refers to.
	outside map[*Tensor]struct{}
}

// GraphInfo describes a graph.
type GraphInfo struct {
	Name string
	// Nodes counts the operations that it runs, and Lanes the chains of them that run side by side.
	Nodes, Lanes int
	// Breaks counts its calls of [Scope.Break].
	Breaks int
	// PoolBytes is what it needs of its pool.
	PoolBytes int
	// CopyBytes is what each replay copies in from its inputs and out again.
	CopyBytes int
	// Passes lists the passes that rewrote it. The caller must not change it.
	Passes []pass.Timing
}

// include adds a part to the description of a graph with breaks.
func (i *GraphInfo) include(part GraphInfo) {
	i.Nodes += part.Nodes
	i.CopyBytes += part.CopyBytes
	i.Passes = append(i.Passes, part.Passes...)
	i.Lanes = max(i.Lanes, part.Lanes)
	i.PoolBytes = max(i.PoolBytes, part.PoolBytes)
}

// Info describes the graph.
func (g *Graph) Info() GraphInfo { return g.info }

// Err returns nil if the graph can be replayed, and otherwise why not: it is
// stale or closed, or its device is lost.
func (g *Graph) Err() error {
	if g.segmented != nil {
		return cmp.Or(g.device.Health(), g.segmented.err())
	}
	return cmp.Or(g.device.Health(), g.graph.Err())
}

// Close releases the graph. It does not wait: replays already enqueued still run.
func (g *Graph) Close() {
	releaseConsts := func() {
		for _, t := range g.consts {
			t.release()
		}
	}
	if g.segmented != nil {
		g.segmented.close(fmt.Errorf("graph %s: %w", g.info.Name, ErrClosed), releaseConsts)
		return
	}
	g.graph.Close()
	g.members.Forget(g.graph)
	releaseConsts()
}

// Replay enqueues the graph with one launch, or one for each part between breaks, and returns what the step would
// have: outputs that the caller owns, which no later replay changes. An input
// that the step writes is written in the caller's tensor.
//
// The tensors must have the signature of those captured with (see
// [AppendSignature]), and overlap the tensors that the step closed over in the
// same way. If not, the error is [ErrMismatch].
func (g *Graph) Replay(ctx context.Context, s *Stream, inputs, resident []*Tensor) ([]*Tensor, error) {
	operands, err := g.accept(ctx, s, make([]*device.Operand, 0, 2*device.InlineArgs), inputs, resident)
	if err != nil {
		return nil, err
	}
	if g.segmented != nil {
		return g.segmented.replay(ctx, s, slices.Concat(inputs, resident), operands[:len(inputs)], operands[len(inputs):])
	}
	if t := s.core.Device.Caps.Tracer; t != nil {
		defer t.End(t.Begin(g.span))
	}
	parent := scopeOf(ctx)
	given := len(operands)
	call := parent.callOn(s.device)
	out := newTensors(len(g.spaces))
	for i, space := range g.spaces {
		out[i].device = g.device
		out[i].space = space
		operands = append(operands, &out[i].operand)
	}
	launch := func() (order.Fence, error) {
		return g.launch(ctx, s, &call, operands[:len(inputs)], operands[len(inputs):given], operands[given:])
	}
	if err = s.core.Serialize(ctx, g.entry, launch); err != nil {
		_ = Free(out...) // it may have been launched before the wait failed
	}
	runtime.KeepAlive(inputs)
	runtime.KeepAlive(resident)
	if err != nil {
		return nil, err
	}
	for _, t := range out {
		t.call = call
		t.ownedBy(parent)
	}
	parent.involve(g.members...)
	return out, nil
}

// launch logs a replay and enqueues it, under a ticket if it asserts. Outside a step, that sets call.
func (g *Graph) launch(
	ctx context.Context, s *Stream, call *assert.Call, inputs, resident, outputs []*device.Operand,
) (order.Fence, error) {
	if !g.graph.Serves(inputs, resident) {
		return order.Fence{}, ErrMismatch
	}
	s.core.Device.Log.AddReplay(g.entry, s.core.Name)
	if g.asserting == nil {
		return g.graph.Replay(ctx, s.core, inputs, outputs, 0)
	}
	slot, err := s.core.Device.Asserts.Acquire(ctx, &assert.Origin{Call: *call, Stream: &s.core.Failures, Graph: g.asserting})
	if err != nil {
		return order.Fence{}, err
	}
	*call = slot.Call()
	fence, err := g.graph.Replay(ctx, s.core, inputs, outputs, slot.Number)
	s.core.Device.Asserts.Submitted(slot, fence)
	return fence, err
}

// accept checks a call of the graph, and appends its tensors to list.
func (g *Graph) accept(
	ctx context.Context, s *Stream, list []*device.Operand, inputs, resident []*Tensor,
) ([]*device.Operand, error) {
	if err := s.checkNotRecording(ctx, "replayed a graph", inputs...); err != nil {
		return nil, err
	}
	if s.device != g.device {
		return nil, invalid("the graph is on %v, but the work is on %v", g.device, s)
	}
	return s.operands(list, inputs, resident)
}

// newTensors makes the usual single output and its slice with one allocation. Several outputs
// get one each, so that the garbage collector can find any that is forgotten.
func newTensors(n int) []*Tensor {
	if n == 1 {
		one := new(struct {
			list   [1]*Tensor
			tensor Tensor
		})
		one.list[0] = &one.tensor
		return one.list[:]
	}
	list := make([]*Tensor, n)
	for i := range list {
		list[i] = new(Tensor)
	}
	return list
}

// AppendSignature is for those who keep a table of graphs, as package runner does. It appends to b
// what a graph captured on s requires of its tensors:
// the device; each input's type, shape, strides, alignment, and overlap with the
// other inputs; and the identity of each resident. The bytes are for comparing
// within one platform, and have no other meaning.
func AppendSignature(b []byte, s *Stream, inputs, resident []*Tensor) ([]byte, error) {
	if !s.valid() {
		return nil, errNoStream
	}
	operands, err := s.operands(make([]*device.Operand, 0, device.InlineArgs), inputs, resident)
	if err != nil {
		return nil, err
	}
	b = binary.AppendUvarint(b, uint64(s.device.index))
	return replay.AppendSignature(b, operands[:len(inputs)], operands[len(inputs):]), nil
}

// operands appends the inputs and residents of a graph on s to list.
func (s *Stream) operands(list []*device.Operand, inputs, resident []*Tensor) ([]*device.Operand, error) {
	for kind, tensors := range [...][]*Tensor{inputs, resident} {
		for i, t := range tensors {
			err := t.checkUsableOn(s)
			switch {
			case err != nil:
			case t.operand.Ref == nil:
				err = invalid("it is a placeholder in a recording")
			case kind == 0 && t.IsPinned():
				err = invalid("a graph's inputs must be on the device, not %v", t)
			}
			if err != nil {
				return nil, fmt.Errorf("%s %d at %v: %w", [...]string{"input", "resident"}[kind], i, kernel.Here(), err)
			}
			list = append(list, &t.operand)
		}
	}
	return list, nil
}
