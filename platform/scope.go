package platform

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/comm"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A Step is a piece of device work, written as straight-line Go. The same step
// runs eagerly and under capture. Its caller gets new handles to the tensors that
// it returns, and owns them.
type Step func(s *Scope, in []*Tensor) ([]*Tensor, error)

// A Scope is one run of a step on one stream.
//
// It keeps its first error, after which its operations do nothing, and the step's
// caller gets that error. When the step returns, the scope frees every tensor
// that was made through it.
type Scope struct {
	ctx     context.Context
	stream  *Stream
	check   *synccheck.Check // nil unless the step is being checked
	rec     *recording       // nil when eager
	call    assert.Call      // shared with the steps nested in it
	watcher driver.Watcher   // nil unless the check is strict

	// committed says that a collective has been enqueued, so that the other ranks rely on the step's finishing.
	committed atomic.Bool

	mu      sync.Mutex
	err     error
	owned   []*Tensor
	members comm.Members // whose collectives it has made eagerly
	ended   bool
}

var errUnfinished = errors.New("it panicked, or exited its goroutine")

type scopeKey struct{}

// scopeOf returns the running step that ctx comes from, or nil.
func scopeOf(ctx context.Context) *Scope {
	if ctx == nil {
		return nil
	}
	s, _ := ctx.Value(scopeKey{}).(*Scope)
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return nil
	}
	return s
}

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
	parent := scopeOf(ctx)
	rec := recordingOf(ctx, in...)
	if rec != nil {
		if rec.stream != s {
			return nil, rec.fail(uncapturable(kernel.Here(), "sent work to %v while %v was being captured",
				s, rec.stream))
		}
		if parent == nil || parent.rec != rec {
			parent = rec.root
		}
	}

	scope := s.newScope(ctx, rec)
	defer scope.end()
	scope.committed.Store(parent != nil && parent.committed.Load())
	scope.call = parent.callOn(s.device)
	if scope.call.IsZero() {
		scope.call = assert.NewStep()
	}
	if err := scope.startWatching(parent); err != nil {
		return nil, err
	}
	inputs := make([]*Tensor, len(in))
	for i, t := range in {
		u, err := scope.view(t, nil)
		if err != nil {
			return nil, fmt.Errorf("input %d at %v: %w", i, kernel.Here(), err)
		}
		u.isStepInput = true
		inputs[i] = u.ownedBy(scope)
	}
	err := errUnfinished
	defer func() { scope.keepInStep(parent, err) }()
	out, err := scope.run(step, inputs)
	for _, t := range out {
		t.ownedBy(parent)
	}
	return out, err
}

func (s *Stream) newScope(ctx context.Context, rec *recording) *Scope {
	scope := &Scope{stream: s, rec: rec, check: synccheck.Enforced(ctx)}
	scope.ctx = context.WithValue(ctx, scopeKey{}, scope)
	if scope.check != nil {
		s.core.PushCheck(scope.check)
	}
	return scope
}

// run calls the step, and returns handles to its outputs that have no owner yet.
func (s *Scope) run(step Step, in []*Tensor) ([]*Tensor, error) {
	var returned []*Tensor
	var err error
	if s.watcher == nil {
		returned, err = step(s, in)
	} else {
		s.Fail(s.watch("a library that the step called", kernel.Here(), func() { returned, err = step(s, in) }))
	}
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

// adopt takes charge of t, unless the step has ended.
func (s *Scope) adopt(t *Tensor) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		t.scope = s
		s.owned = append(s.owned, t)
	}
	return !s.ended
}

// Context returns the context for calls that the step makes. It carries the
// step's sync mode and its recording.
func (s *Scope) Context() context.Context { return s.ctx }

// waitContext returns the context for the waits that the step's operations may have to make. Giving up after a
// collective would lose the device.
func (s *Scope) waitContext() context.Context {
	if s.committed.Load() {
		return context.WithoutCancel(s.ctx)
	}
	return s.ctx
}

// Stream returns the stream that the step is on.
func (s *Scope) Stream() *Stream { return s.stream }

// Err returns the scope's first error.
func (s *Scope) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && s.ended {
		return fmt.Errorf("the scope of a step that has returned: %w", ErrClosed)
	}
	return s.err
}

// Fail gives the scope an error, unless it has one or err is nil.
func (s *Scope) Fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
}

// failed gives the scope err, if it is not nil, along with the user's line.
func (s *Scope) failed(op string, err error) bool {
	if err != nil {
		s.Fail(fmt.Errorf("%s at %v: %w", op, kernel.Here(), err))
	}
	return err != nil
}

// checkUsable reports why the step cannot use t.
func (s *Scope) checkUsable(t *Tensor) error {
	if rec := t.recording(); rec != nil && rec != s.rec {
		return rec.fail(uncapturable(kernel.Here(), "sent its tensor to other work on %v while %v was being captured",
			s.stream, rec.stream))
	}
	return t.checkUsableOn(s.stream)
}

// invalidTensor returns what a failed scope gives for a tensor: a layout, so that the step
// can go on computing shapes, and nothing else.
func invalidTensor(layout kernel.Layout) *Tensor {
	t := new(Tensor)
	t.operand.Layout = layout
	return t
}

// Empty returns a tensor with undefined contents.
func (s *Scope) Empty(dtype DType, shape ...int) *Tensor {
	layout, err := s.stream.newLayout(dtype, shape)
	if s.Err() != nil || s.failed("Empty", err) {
		return invalidTensor(layout)
	}
	if s.rec != nil {
		return s.rec.placeholder(ir.Ref{Buffer: s.rec.temporary(layout.Span()), Layout: layout}, driver.DeviceSpace).ownedBy(s)
	}
	t, err := s.stream.newTensor(s.waitContext(), driver.DeviceSpace, layout)
	if s.failed("Empty", err) {
		return invalidTensor(layout)
	}
	t.call = s.call
	return t.ownedBy(s)
}

// View returns a view of t, through each of views in turn.
func (s *Scope) View(t *Tensor, views ...View) *Tensor {
	if s.Err() == nil {
		if u, err := s.view(t, views); !s.failed("View", err) {
			return u.ownedBy(s)
		}
	}
	u, _ := invalidTensor(t.Layout()).view(views)
	return u
}

func (s *Scope) view(t *Tensor, views []View) (*Tensor, error) {
	if err := s.checkUsable(t); err != nil {
		return nil, err
	}
	if s.rec != nil {
		t = s.rec.placeholder(s.rec.refer(t), t.space)
	}
	return t.view(views)
}

// Keep returns a handle to t that outlives the step, for the caller to free. A
// graph could not hand it over, so Keep fails a recording.
func (s *Scope) Keep(t *Tensor) *Tensor {
	if s.Err() != nil {
		return nil
	}
	if s.rec != nil {
		s.Fail(s.rec.fail(uncapturable(kernel.Here(), "kept a tensor; return it instead")))
		return nil
	}
	u, err := s.view(t, nil)
	if s.failed("Keep", err) {
		return nil
	}
	return u.ownedBy(nil)
}
