// Package metrics exposes a platform, its runners and its gate to Prometheus.
//
// A scrape reads counts that are kept anyway, so metrics cost a replay nothing. It never waits for a device, and never
// creates a GPU context.
package metrics

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
	"github.com/reprise/reprise/syncgate"
)

// Config says what to collect from.
type Config struct {
	Platform platform.Platform
	// Runners need different names.
	Runners []*runner.Runner
	// Gate may be nil.
	Gate *syncgate.Gate
}

// A Collector is a [prometheus.Collector] of the metrics whose names begin with reprise_.
type Collector struct{ cfg Config }

// New returns a collector, for the caller to register.
func New(cfg Config) (*Collector, error) {
	if cfg.Platform == nil || slices.Contains(cfg.Runners, nil) {
		return nil, fmt.Errorf("%w: the platform or a runner is nil", platform.ErrInvalid)
	}
	if twice := lo.FindDuplicatesBy(cfg.Runners, (*runner.Runner).Name); len(twice) > 0 {
		return nil, fmt.Errorf("%w: two runners are named %q, so their metrics would clash",
			platform.ErrInvalid, twice[0].Name())
	}
	byName := func(a, b *runner.Runner) int { return cmp.Compare(a.Name(), b.Name()) }
	cfg.Runners = slices.SortedFunc(slices.Values(cfg.Runners), byName)
	return &Collector{cfg}, nil
}

// Describe sends every metric's description.
func (*Collector) Describe(to chan<- *prometheus.Desc) {
	for _, m := range all {
		to <- m.desc
	}
}

// Collect sends the current values.
func (c *Collector) Collect(to chan<- prometheus.Metric) {
	for _, r := range c.cfg.Runners {
		collectRunner(to, r)
	}
	for i := range c.cfg.Platform.DeviceCount() {
		if d, err := c.cfg.Platform.Device(i); err == nil { // a closed platform has none
			c.collectDevice(to, d)
		}
	}
	if c.cfg.Gate != nil {
		violations.send(to, float64(c.cfg.Gate.Violations()))
	}
}

func collectRunner(to chan<- prometheus.Metric, r *runner.Runner) {
	stats := r.Stats()
	name := r.Name()
	runnerUp.send(to, lo.Ternary(r.Err() == nil, 1.0, 0), name)
	graphs.send(to, float64(stats.Graphs), name)
	captures.send(to, float64(stats.Captures), name)
	failedCaptures.send(to, float64(stats.Failed), name)
	hits.send(to, float64(stats.Hits), name)
	evictions.send(to, float64(stats.Evictions), name)
	bucketed.send(to, float64(stats.Bucketed), name)
	padding.send(to, float64(stats.Padding), name)
	copied.send(to, float64(stats.BytesCopied), name)
	// A series that appeared only with its first call would hide that call from rate().
	for _, reason := range runner.Reasons() {
		eager.send(to, float64(stats.Eager[reason]), name, string(reason))
	}
	for pass, elapsed := range stats.PassTimes {
		passTime.send(to, elapsed.Seconds(), name, pass)
	}
}

func (c *Collector) collectDevice(to chan<- prometheus.Metric, d *platform.Device) {
	name := d.String()
	waits := d.SyncStats()
	deviceUp.send(to, lo.Ternary(d.Health() == nil, 1.0, 0), name)
	assertions.send(to, float64(d.FailedAssertions()), name)
	syncs.send(to, float64(waits.All.Count), name)
	syncTime.send(to, waits.All.Waited.Seconds(), name)
	loads.send(to, float64(waits.Loads.Count), name)
	loadTime.send(to, waits.Loads.Waited.Seconds(), name)

	global := c.cfg.Platform.GlobalPool()
	poolBytes.send(to, float64(global.Bytes(d)), name, "")
	for _, r := range lo.UniqBy(c.cfg.Runners, (*runner.Runner).Pool) {
		if r.Pool() != global {
			poolBytes.send(to, float64(r.Pool().Bytes(d)), name, r.Name())
		}
	}

	if has, err := d.HasContext(); err != nil || !has {
		return
	}
	if m, err := d.MemoryStats(); err == nil { // a lost device has no figures
		allocated.send(to, float64(m.InUse), name, "device", "in_use")
		allocated.send(to, float64(m.Cached), name, "device", "cached")
		allocated.send(to, float64(m.PinnedInUse), name, "pinned", "in_use")
		allocated.send(to, float64(m.PinnedCached), name, "pinned", "cached")
		free.send(to, float64(m.Free), name)
		leaked.send(to, float64(m.Leaked), name)
	}
}
