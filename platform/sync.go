package platform

import (
	"context"
	"slices"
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
	// Loads counts the loads of code, each of which waits for the whole device. They are not included in All, and the
	// gate allows them. After warm-up the count should not rise.
	Loads SyncCount
}

// A SyncCount is a number of syncs, and their total time.
type SyncCount struct {
	Count  int
	Waited time.Duration
}

// SyncStats returns the counts so far. The counts of syncs stay zero on a synchronous backend, such as cpu.
func (d *Device) SyncStats() SyncStats {
	core := d.core.Load()
	if core == nil {
		return SyncStats{}
	}
	stats := core.SyncStats()
	return SyncStats{All: SyncCount(stats.All), Device: SyncCount(stats.Device), Loads: SyncCount(stats.Loads)}
}

// hostWait makes the host wait for an open device, unless that would be a part of a recording. s and t are what it
// waits on, and may be nil.
func (d *Device) hostWait(
	ctx context.Context, op string, s *Stream, t *Tensor, wait func(context.Context) error,
) error {
	if ctx == nil {
		return errNilContext
	}
	if rec := recorderOf(ctx, t); rec != nil {
		return rec.fail(uncapturable(kernel.Here(), "made the host wait for the device (%s)", op))
	}
	var checks []*synccheck.Check
	if s != nil {
		checks = s.core.Checks()
	}
	if t != nil && t.scope != nil {
		checks = append(checks, t.scope.check)
	}
	return d.core.Load().HostWait(ctx, op, checks, wait)
}
