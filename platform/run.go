package platform

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/order"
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
	return s.run(ctx, step, in)
}

func (s *Stream) run(ctx context.Context, step Step, in []*Tensor) ([]*Tensor, error) {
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
	scope.ctx = scopeContext{ctx, scope}
	scope.owned = scope.ownedRoom[:0]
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

// An inputHandle is a step's handle to one of its inputs. It ends with the step, so it needs no allocation of its own.
type inputHandle struct {
	tensor Tensor
	ref    order.Ref
}

// borrowInputs returns the scope's own handles to the step's inputs.
func (s *Scope) borrowInputs(in []*Tensor) ([]*Tensor, error) {
	handles := s.handleRoom[:]
	if len(in) > len(handles) {
		handles = make([]inputHandle, len(in))
	}
	inputs := s.inputRoom[:0]
	for i, t := range in {
		own := &handles[i].tensor
		if err := s.share(t, own, &handles[i].ref); err != nil {
			return nil, fmt.Errorf("input %d at %v: %w", i, kernel.Here(), err)
		}
		own.isStepInput = true
		inputs = append(inputs, own.ownedBy(s))
	}
	return slices.Clip(inputs), nil
}

// share makes u a handle to t with no owner yet, as by [Tensor.shareWith], if the step can use t.
func (s *Scope) share(t, u *Tensor, room *order.Ref) error {
	if err := s.checkUsable(t); err != nil {
		return err
	}
	return s.sink.resolve(t).shareWith(u, room)
}

// run calls the step, and returns handles to its outputs that have no owner yet.
func (s *Scope) run(step Step, in []*Tensor) ([]*Tensor, error) {
	returned, err := s.callStep(step, in)
	err = joinDistinct(s.Err(), err)
	if err != nil {
		return nil, err
	}
	out := newTensors(len(returned))
	for i, t := range returned {
		if err := s.share(t, out[i], nil); err != nil {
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
	s.ended.Store(true)
	s.mu.Unlock()
	for _, t := range owned {
		t.release()
	}
	clear(s.ownedRoom[:])
	if s.check != nil {
		s.stream.core.PopCheck(s.check)
	}
}
