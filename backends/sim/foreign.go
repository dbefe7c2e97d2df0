package sim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/backends/internal/host"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A foreignCall is a foreign function that is running now.
type foreignCall struct {
	device *device
	cmd    *driver.Foreign
	tasks  []task
}

// foreignWork is a library's work on the device. again means that it has to wait, and be run again.
type foreignWork func(reads, writes [][]byte) (again bool)

// Enqueue stands in for a vendor library's launch. A [kernel.Foreign] function
// passes it the Native that it was given, and work later runs in stream order on
// the bytes of the declared tensors.
func (d *Driver) Enqueue(native kernel.Native, work func(reads, writes [][]byte)) error {
	return d.enqueue(native, task{foreign: func(reads, writes [][]byte) bool {
		work(reads, writes)
		return false
	}})
}

func (d *Driver) enqueue(native kernel.Native, t task) error {
	call, err := d.foreignCall(native)
	if err == nil {
		t.cmd = call.cmd
		call.tasks = append(call.tasks, t)
	}
	return err
}

// Synchronize stands in for a vendor library that waits for the whole context. As
// on a GPU, that ruins any open capture, and a strict gate sees it.
func (d *Driver) Synchronize(native kernel.Native) error {
	call, err := d.foreignCall(native)
	if err != nil {
		return err
	}
	dev := call.device
	watcher{d}.saw("Synchronize")
	return dev.call("Driver.Synchronize", func() error {
		if c := dev.capture; c != nil {
			cause := fmt.Errorf("%s synchronised the context", host.Describe(call.cmd))
			if native.Stream != c.handle { // a function that ruins its own capture would do so again
				cause = fmt.Errorf("%w from another stream: %w", driver.ErrCaptureInvalidated, cause)
			}
			c.invalidate(cause)
			return c.invalid
		}
		dev.advance(dev.backlog)
		return dev.lost
	})
}

func (d *Driver) foreignCall(native kernel.Native) (*foreignCall, error) {
	call, ok := d.foreign.Load(native.Stream)
	if !ok {
		return nil, errors.New("sim: that stream is not lent to a foreign function now; " +
			"work on it would be missing from a graph")
	}
	return call.(*foreignCall), nil
}

func (d *device) callForeign(c *driver.Foreign, stream uintptr) ([]task, error) {
	own := &driver.Foreign{Name: c.Name, Reads: slices.Clone(c.Reads), Writes: slices.Clone(c.Writes), Site: c.Site}
	call := &foreignCall{device: d, cmd: own}
	d.driver.foreign.Store(stream, call)
	defer d.driver.foreign.Delete(stream)
	err := c.Call(stream)
	return call.tasks, err
}

func (d *device) runForeign(c *driver.Foreign, work foreignWork) (again bool, _ error) {
	var data [][]byte
	var errs []error
	for r := range c.Ranges() {
		bytes, err := d.memory.Bytes(r.Addr, r.Size)
		data = append(data, bytes)
		errs = append(errs, err)
	}
	err := errors.Join(errs...)
	if err == nil {
		err = host.Guard(func() { again = work(data[:len(c.Reads)], data[len(c.Reads):]) })
	}
	if err != nil {
		return false, &host.FaultError{Command: host.Describe(c), Err: err}
	}
	return again, nil
}
