package device

import (
	"runtime"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// A Reporter puts what happens on a device in the application's terms. The types that the application sees are a part
// of package platform's API, so that package supplies it.
type Reporter interface {
	LostError(Loss) error
	OutOfMemoryError(Shortage) error
	// SyncError returns the error for a wait that the sync gate refused.
	SyncError(op string, site kernel.Site) error
	// Synced is called after each wait.
	Synced(op string, site kernel.Site, waited time.Duration, err error)
}

// A Loss is what is known when a device is lost.
type Loss struct {
	Cause error
	// Launches holds the last few, oldest first.
	Launches []launchlog.Entry
	// InFlight is the launch that was running alone, if launches are synced, and otherwise nil.
	InFlight *launchlog.Entry
}

// A Shortage is a failed allocation. Sizes are in bytes.
type Shortage struct {
	Cause                          error
	Requested, Free, InUse, Cached int
}

func (d *Device) explainLoss(cause error) error {
	const shown = 8
	loss := Loss{Cause: cause, Launches: d.Log.Last(shown)}
	if d.serializer != nil {
		loss.InFlight = d.serializer.inFlight.Load()
	}
	return d.cfg.Reporter.LostError(loss)
}

func (d *Device) logFirstFailure(f assert.Failure) {
	d.cfg.Logger.Warn("an assertion failed on the device; later ones are not logged",
		"message", f.Message, "kernel", f.Launch.Name, "stream", f.Launch.Stream, "site", f.Launch.Site.String())
}

// ReportsAssertions says whether the node has assertions that can reach the host. It warns once if the bus is what
// stops them.
func (d *Device) ReportsAssertions(n *ir.Node) bool {
	if !n.Asserts() || !d.Caps.MappedMemory {
		return false
	}
	if d.Caps.NoMappedAtomics {
		d.warnUnreported.Do(func() {
			d.cfg.Logger.Warn("the device has no PCIe atomics, so failed assertions will not be reported",
				"device", d.cfg.Name, "kernel", n.Label())
		})
	}
	return !d.Caps.NoMappedAtomics
}

// CallStack returns the caller's stack, if the launch log keeps stacks.
func (d *Device) CallStack() []uintptr {
	if d.Log == nil || !d.cfg.LaunchStacks {
		return nil
	}
	pcs := make([]uintptr, 64)
	count := runtime.Callers(2, pcs)
	return slices.Clone(pcs[:count])
}

// LogEntry returns a node's entry for the launch log, with no stream yet.
func LogEntry(n *ir.Node) launchlog.Entry {
	return launchlog.Entry{Name: n.Label(), Site: n.Site, Stack: n.Stack, Origins: n.Origins}
}
