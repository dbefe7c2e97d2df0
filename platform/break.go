package platform

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/internal/callctx"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/platform/driver"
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
	default:
		s.sink.addBreak(s, breakOp{name: name, f: f}, tensors)
	}
}

// A breakOp is one call of [Scope.Break].
type breakOp struct {
	name   string
	f      func(*Scope, []*Tensor) error
	spaces []driver.Space // by tensor, in a recording
}

// run runs the break as a step that is nested in s.
func (b breakOp) run(s *Scope, tensors []*Tensor) error {
	step := func(s *Scope, in []*Tensor) ([]*Tensor, error) { return nil, b.f(s, in) }
	_, err := s.stream.Run(callctx.SuspendPriming(s.Context()), step, tensors...)
	switch {
	case errors.Is(err, ErrFreed):
		return fmt.Errorf("%s: %w (a break can use only those of the step's tensors that were passed to Break)",
			b.name, err)
	case err != nil:
		return fmt.Errorf("%s: %w", b.name, err)
	}
	return nil
}

// replay runs a recorded break on the tensors of one replay, whose step is s.
func (b breakOp) replay(s *Scope, operands []device.Operand) error {
	tensors := make([]*Tensor, len(operands))
	for i, operand := range operands {
		tensors[i] = &Tensor{operand: operand, device: s.stream.device, space: b.spaces[i], call: s.call}
	}
	return b.run(s, tensors)
}
