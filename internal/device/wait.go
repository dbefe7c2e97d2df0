package device

import (
	"context"
	"sync"
	"time"

	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/kernel"
)

// SyncOp is the name of a wait for the whole device, which is also counted by itself.
const SyncOp = "device sync"

// HostWait is the one way to make the host wait for the device. It asks the sync gate, and then times wait, whose
// context permits the syncs that it is made of. op names the wait. checks are those of the running steps that own the
// stream or the tensor that is waited on.
func (d *Device) HostWait(
	ctx context.Context, op string, checks []*synccheck.Check, wait func(context.Context) error,
) error {
	if err := d.Err(); err != nil {
		return err
	}
	if !d.Caps.Async {
		return wait(ctx)
	}
	site := kernel.Here()
	decision := synccheck.Decide(ctx, op, site, d.cfg.DefaultCheck.Load(), checks...)
	if decision.Refused {
		return d.cfg.Reporter.SyncError(op, site)
	}

	start := time.Now()
	err := wait(synccheck.Allow(ctx))
	waited := time.Since(start)
	decision.Waited(waited)
	d.syncs.add(op, waited)
	d.cfg.Reporter.Synced(op, site, waited, err)
	return err
}

// SyncStats has the fields of platform.SyncStats.
type SyncStats struct{ All, Device, Loads SyncCount }

// A SyncCount is a number of waits, and their total time.
type SyncCount struct {
	Count  int
	Waited time.Duration
}

func (c *SyncCount) add(waited time.Duration) {
	c.Count++
	c.Waited += waited
}

type syncCounts struct {
	mu    sync.Mutex
	stats SyncStats
}

func (c *syncCounts) add(op string, waited time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats.All.add(waited)
	if op == SyncOp {
		c.stats.Device.add(waited)
	}
}

func (c *syncCounts) addLoad(waited time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats.Loads.add(waited)
}

// SyncStats returns the counts so far.
func (d *Device) SyncStats() SyncStats {
	d.syncs.mu.Lock()
	defer d.syncs.mu.Unlock()
	return d.syncs.stats
}
