package dlpack

import (
	"context"
	"sync"
)

// deleters is the process's, as Python's GIL is.
var deleters deleterQueue

// A deleterQueue calls deleters in order, on a goroutine of its own. Reprise releases memory with locks held, and
// PyTorch's deleter waits for the GIL, whose holder may be waiting for those locks.
type deleterQueue struct {
	mu   sync.Mutex
	last chan struct{} // closed once the latest deleter has returned; nil before the first
}

func (q *deleterQueue) add(m Managed) {
	done := make(chan struct{})
	q.mu.Lock()
	previous := q.last
	q.last = done
	q.mu.Unlock()
	go func() {
		if previous != nil {
			<-previous
		}
		m.Delete()
		close(done)
	}()
}

// WaitForDeleters returns once the deleters that are due have returned. After [platform.Device.Sync] those are the ones
// of all freed tensors, and after closing a platform all of that platform's. Call it before their producer shuts down,
// and not while holding Python's GIL.
func WaitForDeleters(ctx context.Context) error {
	if ctx == nil {
		return invalid("the context is nil")
	}
	deleters.mu.Lock()
	last := deleters.last
	deleters.mu.Unlock()
	if last == nil {
		return nil
	}
	select {
	case <-last:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
