package device

import (
	"errors"
	"runtime"

	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
)

// Capture makes a graph in one native capture, to which build adds the nodes. The device owns the graph, as resource.
func (d *Device) Capture(build func(driver.Capture) error) (graph driver.Graph, resource *order.Resource, err error) {
	err = d.Order.Call(func() error {
		graph, err = d.capture(build)
		if err != nil {
			return err
		}
		resource = d.Order.Own(graph)
		return nil
	})
	return graph, resource, err
}

// capture ends the capture exactly once, however build ends.
func (d *Device) capture(build func(driver.Capture) error) (_ driver.Graph, err error) {
	d.captureMu.Lock()
	defer d.captureMu.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	capture, err := d.Caps.Graphs.BeginCapture()
	if err != nil {
		return nil, err
	}
	built := false
	defer func() {
		if !built {
			err = errors.Join(err, capture.Abort())
		}
	}()
	if err := build(capture); err != nil {
		return nil, err
	}
	built = true
	return capture.End()
}

// LockOutCaptures waits for any native capture to end, and keeps others from beginning until unlock is called. It is
// for a call that frees memory.
func (d *Device) LockOutCaptures() (unlock func()) {
	d.captureMu.Lock()
	return d.captureMu.Unlock
}
