package platform

import (
	"context"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/ir"
)

// FailedAssertions returns how many assertions have failed on the device so far. It neither
// syncs nor calls the driver, and sees a failure even while its kernel is still running.
func (d *Device) FailedAssertions() int {
	if o := d.opened.Load(); o != nil {
		return o.asserts.All().Total
	}
	return 0
}

func (p *platform) Assertions() error {
	p.mu.Lock()
	devices := p.listed
	p.mu.Unlock()
	report := &AssertionError{debug: p.cfg.Debug}
	for _, d := range devices {
		if o := d.opened.Load(); o != nil {
			report.add(d, o.asserts.All())
		}
	}
	return report.orNil()
}

func (d *openDevice) newTracker() *assert.Tracker {
	return assert.New(assert.Config{
		Device: d.order, Native: d.native, Log: d.log, Stored: d.Debug().StoredFailures,
		OnFirst: func(f assert.Failure) {
			d.platform.cfg.Logger.Warn("an assertion failed on the device; later ones are not logged",
				"message", f.Message, "kernel", f.Launch.Name, "stream", f.Launch.Stream, "site", f.Launch.Site.String())
		},
	})
}

// failure returns the error for a tally, or nil if it is empty.
func (d *openDevice) failure(failures assert.Failures) error {
	if failures.Total == 0 {
		return nil
	}
	report := &AssertionError{debug: d.Debug()}
	report.add(d.Device, failures)
	return report
}

// assertionErr returns the failures so far of the call that made t.
func (t *Tensor) assertionErr() error { return t.device.failure(t.device.asserts.Of(t.call)) }

// follow holds the stream back until the assertions of the call that made t have run. Some
// may come after t was written.
func (s *Stream) follow(ctx context.Context, t *Tensor) error {
	for _, end := range s.device.asserts.LastFences(t.call) {
		if _, err := s.order.Submit(ctx, order.Job{After: end}, nil); err != nil {
			return err
		}
	}
	return nil
}

// reports says whether the node has assertions that can reach the host. It warns once if the bus is what stops them.
func (d *openDevice) reports(n *ir.Node) bool {
	if !n.Asserts() || !d.caps.MappedMemory {
		return false
	}
	if d.caps.NoMappedAtomics {
		d.unreported.Do(func() {
			d.platform.cfg.Logger.Warn("the device has no PCIe atomics, so failed assertions will not be reported",
				"device", d.name, "kernel", n.Label())
		})
	}
	return !d.caps.NoMappedAtomics
}

// submitAsserting submits a launch under a ticket of its own.
func (s *Stream) submitAsserting(ctx context.Context, origin assert.Origin, cmd *driver.Launch, accesses []order.Access) (fence order.Fence, err error) {
	tracker := s.device.asserts
	_, err = tracker.Start()
	if err != nil {
		return fence, err
	}
	slot, err := tracker.Acquire(ctx, &origin)
	if err != nil {
		return fence, err
	}
	cmd.Asserts.Route = tracker.Route(slot)
	fence, err = s.order.Submit(ctx, jobFor(cmd), cmd, accesses...)
	tracker.Submitted(slot, fence)
	return fence, err
}

// assertingLaunches returns the entries that a graph keeps, or nil if it has no assertion to report.
func (d *openDevice) assertingLaunches(g *ir.Graph) *assert.Graph {
	launches := map[int]launchlog.Entry{}
	for i := range g.Nodes {
		switch n := &g.Nodes[i]; {
		case !d.reports(n):
		case d.log == nil:
			launches[i] = launchlog.Entry{Name: n.Label()}
		default:
			launches[i] = entryOf(n)
		}
	}
	if len(launches) == 0 {
		return nil
	}
	return &assert.Graph{Name: g.Name, Launches: launches}
}

// callOn returns the call that the step's work on a device is a part of, if any. s may be nil.
func (s *Scope) callOn(d *openDevice) assert.Call {
	if s == nil || s.stream.device != d {
		return assert.Call{}
	}
	return s.call
}
