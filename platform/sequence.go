package platform

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/replay"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A sequence is a graph with breaks: a graph for each part, and a pause between each two.
// The values that cross from one to another are ordinary tensors, which each replay allocates.
type sequence struct {
	whole  *replay.Recording
	watch  *order.Set
	parts  []part
	pauses []pause
	spaces []driver.Space // by output

	mu      sync.Mutex
	running int
	closed  error
	release func() // once it is closed, and none is running
}

type part struct {
	replay.Part
	graph *Graph // nil if it has no work
}

// split compiles each part of a recording that has breaks.
func (r *recording) split(g *Graph, cfg CaptureConfig, inputs []*replay.Operand, site kernel.Site) error {
	watch, err := r.graph.Watch(g.device.order, cfg.OnStale)
	if err != nil {
		return err
	}
	q := &sequence{whole: r.graph, watch: watch, pauses: r.pauses, spaces: g.spaces}
	g.sequence, g.info.Breaks = q, len(q.pauses)
	breaks := make([]int, len(q.pauses))
	for i, p := range q.pauses {
		breaks[i] = p.node
	}
	for _, p := range r.graph.Split(g.device.order, breaks, inputs) {
		var graph *Graph
		if p.Recording != nil {
			graph = &Graph{device: g.device}
			if err := r.compile(graph, p.Recording, cfg, site); err != nil {
				q.close(err, func() {})
				return err
			}
			g.info.include(graph.info)
		}
		q.parts = append(q.parts, part{p, graph})
	}
	return nil
}

func (q *sequence) err() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.errLocked()
}

func (q *sequence) errLocked() error {
	if q.closed != nil {
		return q.closed
	}
	for _, p := range q.parts {
		if p.graph != nil && p.graph.graph.Err() != nil {
			return p.graph.graph.Err()
		}
	}
	return q.watch.Err()
}

// close lets the replays that have begun finish, and then closes the parts and calls then.
func (q *sequence) close(why error, then func()) {
	q.mu.Lock()
	if q.closed != nil {
		q.mu.Unlock()
		return
	}
	q.closed, q.release = why, func() {
		q.watch.Close(why)
		for _, p := range q.parts {
			if p.graph != nil {
				p.graph.Close()
			}
		}
		then()
	}
	q.running++
	q.mu.Unlock()
	q.leave()
}

func (q *sequence) enter() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	err := q.errLocked()
	if err == nil {
		q.running++
	}
	return err
}

func (q *sequence) leave() {
	q.mu.Lock()
	q.running--
	last := q.running == 0 && q.closed != nil
	q.mu.Unlock()
	if last {
		q.release()
	}
}

// replay asks every part first, since nothing can be taken back once one has run.
func (q *sequence) replay(ctx context.Context, s *Stream, tensors []*Tensor, inputs, resident []*replay.Operand) ([]*Tensor, error) {
	if !q.whole.Serves(inputs, resident) || slices.ContainsFunc(q.parts, func(p part) bool { return !p.Serves(inputs) }) {
		return nil, ErrMismatch
	}
	if err := q.enter(); err != nil {
		return nil, err
	}
	defer q.leave()
	for _, p := range q.parts {
		if p.graph == nil {
			continue
		}
		if err := p.graph.graph.Restore(ctx, s.order); err != nil {
			return nil, err
		}
	}
	out, err := s.Run(ctx, func(s *Scope, in []*Tensor) ([]*Tensor, error) {
		p := &passage{sequence: q, scope: s, inputs: in, crossing: map[ir.BufferID]*Tensor{}}
		return p.run()
	}, tensors...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %w", q.whole.Name, ErrInterrupted, err)
	}
	return out, nil
}

// A passage is one replay of a sequence, which is an eager step.
type passage struct {
	*sequence
	scope    *Scope
	inputs   []*Tensor
	operands []*replay.Operand // the same
	crossing map[ir.BufferID]*Tensor
}

func (p *passage) run() ([]*Tensor, error) {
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
		if i < len(p.pauses) {
			p.pause(p.pauses[i])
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

func (p *passage) pause(at pause) {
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
func (p *passage) tensor(ref ir.Ref, space driver.Space) *Tensor {
	if p.scope.Err() != nil {
		return dud(ref.Layout)
	}
	var storage *order.Storage
	base := 0
	if crossing := p.crossing[ref.Buffer]; crossing != nil {
		storage = crossing.operand.Ref.Storage()
	} else {
		storage, base = p.whole.Locate(ref.Buffer, p.operands)
	}
	held, err := storage.Retain()
	if p.scope.Fail(err); err != nil {
		return dud(ref.Layout)
	}
	t := &Tensor{operand: replay.Operand{Ref: held, Layout: ref.Layout}, device: p.scope.stream.device, space: space, call: p.scope.call}
	if ref.Layout.Len() > 0 {
		t.operand.Offset = base + ref.Offset
	}
	return t.ownedBy(p.scope)
}
