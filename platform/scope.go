package platform

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/comm"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/driver"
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
	ctx     scopeContext
	stream  *Stream
	sink    sink
	check   *synccheck.Check // nil unless the step is being checked
	watcher driver.Watcher   // nil unless the check is strict
	call    assert.Call      // shared with the steps nested in it
	// collectives holds those that the step has enqueued eagerly.
	collectives comm.Step

	// failedOnce and ended are set under mu. Reading them needs no lock.
	failedOnce, ended atomic.Bool

	mu    sync.Mutex
	err   error
	owned []*Tensor

	// A small step's lists need no allocations of their own.
	handleRoom [2]inputHandle
	inputRoom  [4]*Tensor
	ownedRoom  [8]*Tensor
}

// A scopeContext is what [context.WithValue] would return, in a form that a Scope can hold by value.
type scopeContext struct {
	context.Context
	scope *Scope
}

func (c *scopeContext) Value(key any) any {
	if key == (scopeKey{}) {
		return c.scope
	}
	return c.Context.Value(key)
}

type scopeKey struct{}

// scopeOf returns the running step that ctx comes from, or nil.
func scopeOf(ctx context.Context) *Scope {
	if ctx == nil {
		return nil
	}
	s, _ := ctx.Value(scopeKey{}).(*Scope)
	if s == nil || s.ended.Load() {
		return nil
	}
	return s
}

// recorder returns the scope's sink if that is a recorder, and otherwise nil. s may be nil.
func (s *Scope) recorder() *recorder {
	if s == nil {
		return nil
	}
	rec, _ := s.sink.(*recorder)
	return rec
}

// commStep returns the collectives of s, or nil if s is nil.
func (s *Scope) commStep() *comm.Step {
	if s == nil {
		return nil
	}
	return &s.collectives
}

// adopt takes charge of t, unless the step has ended.
func (s *Scope) adopt(t *Tensor) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended.Load() {
		return false
	}
	t.scope = s
	s.owned = append(s.owned, t)
	return true
}

// Context returns the context for calls that the step makes. It carries the
// step's sync mode and its recording.
func (s *Scope) Context() context.Context { return &s.ctx }

// waitContext returns the context for the waits that the step's operations may have to make.
func (s *Scope) waitContext() context.Context { return s.collectives.WaitContext(s.Context()) }

// Stream returns the stream that the step is on.
func (s *Scope) Stream() *Stream { return s.stream }

// Err returns the scope's first error.
func (s *Scope) Err() error {
	switch {
	case s.failedOnce.Load():
		return s.err // it never changes again
	case s.ended.Load():
		return fmt.Errorf("the scope of a step that has returned: %w", ErrClosed)
	}
	return nil
}

// Fail gives the scope an error, unless it has one or err is nil.
func (s *Scope) Fail(err error) {
	if err == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
		s.failedOnce.Store(true)
	}
}

// failed gives the scope err, if it is not nil, along with the application's line.
func (s *Scope) failed(op string, err error) {
	if err != nil {
		s.Fail(fmt.Errorf("%s at %v: %w", op, kernel.Here(), err))
	}
}

// checkUsable returns why the step cannot use t, or nil.
func (s *Scope) checkUsable(t *Tensor) error {
	if rec := t.recorder(); rec != nil && rec != s.recorder() {
		return rec.fail(uncapturable(kernel.Here(),
			"sent its tensor to other work on %v while %v was being captured", s.stream, rec.stream))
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
	s.failed("Empty", err)
	if s.Err() != nil {
		return invalidTensor(layout)
	}
	t, err := s.sink.newTensor(s, layout)
	if err != nil {
		s.failed("Empty", err)
		return invalidTensor(layout)
	}
	t.call = s.call
	return t.ownedBy(s)
}

// View returns a view of t, through each of views in turn.
func (s *Scope) View(t *Tensor, views ...View) *Tensor {
	if s.Err() == nil {
		view, err := s.view(t, views)
		if err == nil {
			return view.ownedBy(s)
		}
		s.failed("View", err)
	}
	view, _ := invalidTensor(t.Layout()).view(views) // the scope already has an error
	return view
}

// view returns a handle with no owner yet.
func (s *Scope) view(t *Tensor, views []View) (*Tensor, error) {
	if err := s.checkUsable(t); err != nil {
		return nil, err
	}
	return s.sink.resolve(t).view(views)
}

// Keep returns a handle to t that outlives the step, for the caller to free. A replay could not return such a handle,
// so Keep fails a recording.
func (s *Scope) Keep(t *Tensor) *Tensor {
	if s.Err() != nil {
		return nil
	}
	return s.sink.keep(s, t)
}
