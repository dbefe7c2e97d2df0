package platform

import (
	"github.com/reprise/reprise/internal/comm"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A sink is where a scope's work goes, once its arguments have been checked. The [eager] sink enqueues it on the
// stream, and a [recorder] adds it to a recording. Nothing else differs between the two ways to run a step.
type sink interface {
	// newTensor returns a tensor with undefined contents, and no owner yet.
	newTensor(s *Scope, layout kernel.Layout) (*Tensor, error)
	// resolve returns what the step's own handles to t are to be made from.
	resolve(t *Tensor) *Tensor
	// add takes one operation. It does not keep op.
	add(s *Scope, op *operation) error
	// setConstant fills dst with values from Go.
	setConstant(s *Scope, dst *Tensor, data []byte) error
	// addCollective notes that the next operation is a collective of the member's.
	addCollective(s *Scope, member *comm.Member)
	// addBreak and keep do the work of [Scope.Break] and [Scope.Keep], and give the scope any error.
	addBreak(s *Scope, b breakOp, tensors []*Tensor)
	keep(s *Scope, t *Tensor) *Tensor
}

// eager is the sink that enqueues work at once.
type eager struct{}

func (eager) newTensor(s *Scope, layout kernel.Layout) (*Tensor, error) {
	return s.stream.newTensor(s.waitContext(), driver.DeviceSpace, layout)
}

func (eager) resolve(t *Tensor) *Tensor { return t }

func (eager) add(s *Scope, op *operation) error {
	op.Call = s.call
	return s.stream.core.Submit(s.waitContext(), &op.Operation)
}

func (eager) setConstant(s *Scope, dst *Tensor, data []byte) error {
	staged, err := s.stream.stage(s.waitContext(), dst.Layout(), data)
	if err != nil {
		return err
	}
	defer staged.release()
	return s.copy(dst, staged)
}

func (eager) addCollective(s *Scope, member *comm.Member) { s.collectives.Add(member) }

func (eager) addBreak(s *Scope, b breakOp, tensors []*Tensor) { s.Fail(b.run(s, tensors)) }

func (eager) keep(s *Scope, t *Tensor) *Tensor {
	kept, err := s.view(t, nil)
	if err != nil {
		s.failed("Keep", err)
		return nil
	}
	return kept.ownedBy(nil)
}
