//go:build cgo && (cuda || rocm)

package gpu

import (
	"sync"
	"time"
)

// patience is how long a caller waits for a destruction. That usually takes much less, and the wait keeps a program
// that closes things in a loop from running ahead of it.
const patience = 10 * time.Millisecond

// A disposal destroys a vendor's objects, in the order in which it is given them. See [Vendor.DestroyWaits].
type disposal struct {
	// inBackground has it use a goroutine of its own, so that no caller waits for long.
	inBackground bool

	mu      sync.Mutex
	pending []func() error
	// drained is closed when nothing is left. It is nil while no goroutine is running.
	drained chan struct{}
}

// dispose calls destroy, now or soon. In the background its error is dropped: it fails only if the device has failed,
// which the device's other work reports.
func (d *disposal) dispose(destroy func() error) error {
	if !d.inBackground {
		return destroy()
	}
	select {
	case <-d.enqueue(destroy):
	case <-time.After(patience):
	}
	return nil
}

func (d *disposal) enqueue(destroy func() error) (drained <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending = append(d.pending, destroy)
	if d.drained == nil {
		d.drained = make(chan struct{})
		go d.run()
	}
	return d.drained
}

func (d *disposal) run() {
	for {
		batch := d.take()
		if len(batch) == 0 {
			return
		}
		for _, destroy := range batch {
			_ = destroy()
		}
	}
}

// take returns all that is pending. If that is nothing, the goroutine must end.
func (d *disposal) take() []func() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	batch := d.pending
	d.pending = nil
	if len(batch) == 0 {
		close(d.drained)
		d.drained = nil
	}
	return batch
}

// wait returns once all that it has been given is destroyed.
func (d *disposal) wait() {
	d.mu.Lock()
	drained := d.drained
	d.mu.Unlock()
	if drained != nil {
		<-drained
	}
}
