package platform

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/kernel"
)

var errUnfinished = errors.New("it panicked, or exited its goroutine")

// Run runs a step eagerly: its work is enqueued as it goes, and Run does not wait
// for it. A panic in the step passes on to the caller.
//
// Given a [Scope.Context], Run is a part of that step, which owns the outputs.
// If that step is being recorded, so is this one.
func (s *Stream) Run(ctx context.Context, step Step, in ...*Tensor) ([]*Tensor, error) {
	if err := s.checkReady(ctx); err != nil {
		return nil, err
	}
	if step == nil {
		return nil, invalid("the step is nil")
	}
	parent, sink, err := s.findParent(ctx, in)
	if err != nil {
		return nil, err
	}
	scope := s.newScope(ctx, sink)
	defer scope.end()
	if err := scope.nestIn(parent); err != nil {
		return nil, err
	}
	inputs, err := scope.borrowInputs(in)
	if err != nil {
		return nil, err
	}

	err = errUnfinished
	defer func() { scope.collectives.End(parent.commStep(), err) }()
	out, err := scope.run(step, inputs)
	for _, t := range out {
		t.ownedBy(parent)
	}
	return out, err
}

// findParent returns the running step that a new one is a part of, if any, and where the new one's work goes.
func (s *Stream) findParent(ctx context.Context, in []*Tensor) (*Scope, sink, error) {
	parent := scopeOf(ctx)
	rec := recorderOf(ctx, in...)
	if rec == nil {
		return parent, eager{}, nil
	}
	if rec.stream != s {
		err := uncapturable(kernel.Here(), "sent work to %v while %v was being captured", s, rec.stream)
		return nil, nil, rec.fail(err)
	}
	if parent.recorder() != rec {
		parent = rec.root // the step passed its tensors on, but not its context
	}
	return parent, rec, nil
}

func (s *Stream) newScope(ctx context.Context, sink sink) *Scope {
	scope := &Scope{stream: s, sink: sink, check: synccheck.Enforced(ctx)}
	scope.ctx = context.WithValue(ctx, scopeKey{}, scope)
	if scope.check != nil {
		s.core.PushCheck(scope.check)
	}
	return scope
}

// nestIn has the scope share its parent's collectives, assertions and watcher. parent may be nil.
func (s *Scope) nestIn(parent *Scope) error {
	s.collectives.Begin(parent.commStep())
	s.call = parent.callOn(s.stream.device)
	if s.call.IsZero() {
		s.call = assert.NewStep()
	}
	return s.startWatching(parent)
}

// borrowInputs returns the scope's own handles to the step's inputs.
func (s *Scope) borrowInputs(in []*Tensor) ([]*Tensor, error) {
	inputs := make([]*Tensor, len(in))
	for i, t := range in {
		own, err := s.view(t, nil)
		if err != nil {
			return nil, fmt.Errorf("input %d at %v: %w", i, kernel.Here(), err)
		}
		own.isStepInput = true
		inputs[i] = own.ownedBy(s)
	}
	return inputs, nil
}

// run calls the step, and returns handles to its outputs that have no owner yet.
func (s *Scope) run(step Step, in []*Tensor) ([]*Tensor, error) {
	returned, err := s.callStep(step, in)
	err = joinDistinct(s.Err(), err)
	if err != nil {
		return nil, err
	}
	out := make([]*Tensor, len(returned))
	for i, t := range returned {
		out[i], err = s.view(t, nil)
		if err != nil {
			for _, made := range out[:i] {
				made.release()
			}
			return nil, fmt.Errorf("output %d: %w", i, err)
		}
		out[i].call = s.call
	}
	return out, nil
}

func (s *Scope) callStep(step Step, in []*Tensor) ([]*Tensor, error) {
	if s.watcher == nil {
		return step(s, in)
	}
	var returned []*Tensor
	var err error
	refused := s.watch("a library that the step called", kernel.Here(), func() { returned, err = step(s, in) })
	s.Fail(refused)
	return returned, err
}

// end frees the scope's tensors.
func (s *Scope) end() {
	s.mu.Lock()
	owned := s.owned
	s.owned = nil
	s.ended = true
	s.mu.Unlock()
	for _, t := range owned {
		t.release()
	}
	if s.check != nil {
		s.stream.core.PopCheck(s.check)
	}
}
