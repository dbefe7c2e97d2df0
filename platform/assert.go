package platform

import (
	"github.com/reprise/reprise/internal/assert"
)

// FailedAssertions returns how many assertions have failed on the device so far. It neither
// syncs nor calls the driver, and sees a failure even while its kernel is still running.
func (d *Device) FailedAssertions() int {
	if core := d.core.Load(); core != nil {
		return core.Asserts.All().Total
	}
	return 0
}

func (p *platform) Assertions() error {
	p.mu.Lock()
	devices := p.listed
	p.mu.Unlock()
	report := &AssertionError{debug: p.cfg.Debug}
	for _, d := range devices {
		if core := d.core.Load(); core != nil {
			report.add(d, core.Asserts.All())
		}
	}
	return report.orNil()
}

// assertionError returns the error for the failures, or nil if there are none.
func (d *Device) assertionError(failures assert.Failures) error {
	if failures.Total == 0 {
		return nil
	}
	report := &AssertionError{debug: d.Debug()}
	report.add(d, failures)
	return report
}

// assertionErr returns the failures so far of the call that made t.
func (t *Tensor) assertionErr() error {
	failures := t.device.core.Load().Asserts.Of(t.call)
	return t.device.assertionError(failures)
}

// callOn returns the call that the step's work on a device is a part of, if any. s may be nil.
func (s *Scope) callOn(d *Device) assert.Call {
	if s == nil || s.stream.device != d {
		return assert.Call{}
	}
	return s.call
}
