package platform

import (
	"time"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/platform/kernel"
)

// A reporter turns what happens on a device into this package's types.
type reporter struct{ device *Device }

func (r reporter) LostError(loss device.Loss) error {
	e := &LostError{Device: r.device.name, Cause: loss.Cause, debug: r.device.Debug()}
	for _, entry := range loss.Launches {
		e.Launches = append(e.Launches, newLaunch(entry))
	}
	if loss.InFlight != nil {
		e.Guilty = new(newLaunch(*loss.InFlight))
	}
	return e
}

func (r reporter) OutOfMemoryError(s device.Shortage) error {
	return &OutOfMemoryError{
		Device:    r.device.name,
		Requested: s.Requested,
		Free:      s.Free,
		InUse:     s.InUse,
		Cached:    s.Cached,
		Err:       s.Cause,
	}
}

func (reporter) SyncError(op string, site kernel.Site) error { return &SyncError{Op: op, Site: site} }

func (r reporter) Synced(op string, site kernel.Site, waited time.Duration, err error) {
	if trace := r.device.platform.cfg.OnSync; trace != nil {
		trace(SyncTrace{Device: r.device, Op: op, Site: site, Waited: waited, Err: err})
	}
}
