package platform

import (
	"context"
	"slices"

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

// mayBlock is the one check that every call passes before it makes the host wait
// for the device. s and t are what it waits on, and may be nil.
func (d *openDevice) mayBlock(ctx context.Context, op string, s *Stream, t *Tensor) error {
	site := kernel.Here()
	if rec := recordingOf(ctx, t); rec != nil {
		return rec.fail(uncapturable(site, "made the host wait for the device (%s)", op))
	}
	if err := d.order.Err(); err != nil || !d.caps.Async {
		return err
	}
	imposed := s.checks()
	if t != nil && t.scope != nil {
		imposed = append(imposed, t.scope.check)
	}
	if synccheck.Refuses(ctx, op, site, d.platform.fallback.Load(), imposed...) {
		return &SyncError{Op: op, Site: site}
	}
	return nil
}
