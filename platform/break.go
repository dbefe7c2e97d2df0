package platform

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// Break runs f eagerly, even when the step is replayed: the work before it and after it become
// separate graphs. f may sync, decide things on the host, and do whatever else a graph cannot.
//
// f gets a scope of its own and real handles to the tensors, which are its only way to the
// step's values. It leaves its results in them. A recording does not call f, but keeps it for every
// replay to call, under that replay's context, with no lock held, and perhaps concurrently.
func (s *Scope) Break(name string, f func(s *Scope, tensors []*Tensor) error, tensors ...*Tensor) {
	switch {
	case s.Err() != nil:
	case f == nil:
		s.failed("Break", invalid("the function for %s is nil", name))
	case s.rec == nil:
		s.Fail(breakOp{name: name, f: f}.run(s, tensors))
	default:
		s.failed("Break", s.recordBreak(breakOp{name: name, f: f}, tensors))
	}
}

// A breakOp is a break in a recording.
type breakOp struct {
	name   string
	f      func(*Scope, []*Tensor) error
	node   int
	spaces []driver.Space // by tensor
}

func (p breakOp) run(s *Scope, tensors []*Tensor) error {
	_, err := s.stream.Run(callctx.SuspendPriming(s.ctx), func(s *Scope, in []*Tensor) ([]*Tensor, error) { return nil, p.f(s, in) }, tensors...)
	switch {
	case errors.Is(err, ErrFreed):
		return fmt.Errorf("%s: %w (a break can use only those of the step's tensors that were passed to Break)",
			p.name, err)
	case err != nil:
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return nil
}

// recordBreak adds a node that stands for the break until the recording is split, before any pass.
func (s *Scope) recordBreak(p breakOp, tensors []*Tensor) error {
	op := newOperation(ir.Node{Op: ir.Foreign, Name: "the break " + p.name, Site: kernel.Here()}, len(tensors))
	for i, t := range tensors {
		if err := s.use(op, t, kernel.Read); err != nil {
			return fmt.Errorf("%s: tensor %d: %w", p.name, i, err)
		}
		p.spaces = append(p.spaces, t.space)
	}
	s.rec.mu.Lock()
	defer s.rec.mu.Unlock()
	for _, arg := range op.node.Tensors() {
		s.rec.versions[arg.Ref.Buffer]++ // a break may write whatever it is given
	}
	p.node = len(s.rec.graph.Nodes)
	s.rec.breaks = append(s.rec.breaks, p)
	return s.rec.graph.Add(op.node)
}
