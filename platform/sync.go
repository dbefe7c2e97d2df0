package platform

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/kernel"
)

// A SyncMode says what happens when a call would block the host on the device.
// The empty mode is unset.
type SyncMode string

// The sync modes.
const (
	SyncOff    SyncMode = "off"
	SyncWarn   SyncMode = "warn"  // the sync happens, and each site is logged once
	SyncRefuse SyncMode = "error" // the call returns a [*SyncError] instead
)

// syncModes is indexed by level.
var syncModes = [...]SyncMode{synccheck.Off: SyncOff, synccheck.Warn: SyncWarn, synccheck.Error: SyncRefuse}

func (p *platform) SyncDebugMode() SyncMode { return syncModes[p.fallback.Load().Level] }

func (p *platform) SetSyncDebugMode(mode SyncMode) error {
	mode, err := settings.Parse("the sync mode", mode, syncModes[:]...)
	if err != nil {
		return err
	}
	level := synccheck.Level(max(slices.Index(syncModes[:], mode), 0))
	p.fallback.Store(&synccheck.Check{Level: level, Ledger: p.ledger})
	return nil
}

// A SyncTrace tells [Config.OnSync] of a sync that has happened.
type SyncTrace struct {
	Device *Device
	// Op names the call, as a [SyncError] would.
	Op     string
	Site   kernel.Site
	Waited time.Duration
	// Err is what the call returned.
	Err error
}

// SyncStats counts the times that the host has waited for a device.
type SyncStats struct {
	// All covers every kind of sync, and Device the calls of [Device.Sync] among them.
	All, Device SyncCount
	// Loads counts the loads of code, each of which waits for the whole device. They are no part of All, and the gate
	// allows them. After warm-up the count should stand still.
	Loads SyncCount
}

// A SyncCount is a number of syncs, and their total time.
type SyncCount struct {
	Count  int
	Waited time.Duration
}

const deviceSync = "device sync"

type syncCounts struct {
	mu    sync.Mutex
	stats SyncStats
}

func (c *syncCounts) add(op string, waited time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats.All = SyncCount{c.stats.All.Count + 1, c.stats.All.Waited + waited}
	if op == deviceSync {
		c.stats.Device = SyncCount{c.stats.Device.Count + 1, c.stats.Device.Waited + waited}
	}
}

func (c *syncCounts) addLoad(waited time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats.Loads.Count++
	c.stats.Loads.Waited += waited
}

// SyncStats returns the counts so far. Those of syncs stay zero where work is done at once.
func (d *Device) SyncStats() SyncStats {
	d.syncs.mu.Lock()
	defer d.syncs.mu.Unlock()
	return d.syncs.stats
}

// hostWait is the one way to make the host wait for the device: it checks the sync, and then
// times wait, whose context permits the syncs that it is made of. s and t are what it
// waits on, and may be nil.
func (d *openDevice) hostWait(ctx context.Context, op string, s *Stream, t *Tensor, wait func(context.Context) error) error {
	if ctx == nil {
		return errNilContext
	}
	site := kernel.Here()
	if rec := recordingOf(ctx, t); rec != nil {
		return rec.fail(uncapturable(site, "made the host wait for the device (%s)", op))
	}
	if err := d.order.Err(); err != nil {
		return err
	}
	if !d.caps.Async {
		return wait(ctx)
	}
	imposed := s.currentChecks()
	if t != nil && t.scope != nil {
		imposed = append(imposed, t.scope.check)
	}
	decision := synccheck.Decide(ctx, op, site, d.platform.fallback.Load(), imposed...)
	if decision.Refused {
		return &SyncError{Op: op, Site: site}
	}

	start := time.Now()
	err := wait(synccheck.Allow(ctx))
	waited := time.Since(start)
	decision.Waited(waited)
	d.syncs.add(op, waited)
	if trace := d.platform.cfg.OnSync; trace != nil {
		trace(SyncTrace{Device: d.Device, Op: op, Site: site, Waited: waited, Err: err})
	}
	return err
}
