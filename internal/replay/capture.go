package replay

import (
	"errors"
	"runtime"

	"github.com/reprise/reprise/platform/driver"
)

// capture runs one native capture, and ends it exactly once however build ends.
func (e *Engine) capture(build func(driver.Capture) error) (exec driver.Graph, err error) {
	e.Capturing.Lock()
	defer e.Capturing.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	capture, err := e.Caps.Graphs.BeginCapture()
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
