package onnx

import (
	"context"
	"fmt"
	"sync"

	"github.com/reprise/reprise/platform"
)

type phase int

const (
	created phase = iota
	opening
	opened
	closed
)

var errSessionClosed = fmt.Errorf("the session: %w", platform.ErrClosed)

// A lifecycle admits calls while a session is open, and lets Close wait for them. Opening counts as a call.
type lifecycle struct {
	mu    sync.Mutex
	phase phase
	calls sync.WaitGroup
}

// beginOpening must be followed by leave, unless it fails.
func (l *lifecycle) beginOpening() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch l.phase {
	case created:
		l.phase = opening
		l.calls.Add(1)
		return nil
	case closed:
		return errSessionClosed
	default:
		return invalid("the session has been opened already")
	}
}

func (l *lifecycle) finishOpening() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.phase == closed {
		return errSessionClosed
	}
	l.phase = opened
	return nil
}

// enter must be followed by leave, unless it fails.
func (l *lifecycle) enter() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch l.phase {
	case opened:
		l.calls.Add(1)
		return nil
	case closed:
		return errSessionClosed
	default:
		return invalid("the session is not open yet")
	}
}

func (l *lifecycle) leave() { l.calls.Done() }

// close refuses new calls, and waits for those under way.
func (l *lifecycle) close(ctx context.Context) error {
	l.mu.Lock()
	l.phase = closed
	l.mu.Unlock()

	idle := make(chan struct{})
	go func() {
		l.calls.Wait()
		close(idle)
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the session's calls: %w", ctx.Err())
	}
}
