package runner

import (
	"maps"
	"time"
)

// A Reason says why a call ran eagerly.
type Reason string

// The reasons for running eagerly. The eager run before a capture has none, and counts only as a capture.
const (
	NoInputs     Reason = "no-inputs"   // it has neither inputs nor residents
	HostInputs   Reason = "host-inputs" // an input is in pinned memory
	CaptureOff   Reason = "capture-off"
	SyncLaunches Reason = "sync-launches" // see [platform.Debug]
	Unsupported  Reason = "unsupported"   // the backend has no graphs
	Nested       Reason = "nested"        // it is a part of another capture, or would wait for one
	Full         Reason = "full"          // its key is new, and there is no room
	Frozen       Reason = "frozen"        // its key is new, and the runner is frozen
	Oversize     Reason = "oversize"      // it is longer than its largest bucket, on some axis
	Invalidated  Reason = "invalidated"   // its key is new, and it began before an Invalidate
	Fallback     Reason = "fallback"      // its key failed to capture
	LowMemory    Reason = "low-memory"    // its graph's pool does not fit at present
)

// Reasons returns every [Reason].
func Reasons() []Reason {
	return []Reason{
		NoInputs, HostInputs, CaptureOff, SyncLaunches, Unsupported, Nested,
		Full, Frozen, Oversize, Invalidated, Fallback, LowMemory,
	}
}

// Stats counts a runner's calls.
type Stats struct {
	Captures int
	// Failed counts the captures that failed.
	Failed    int
	Hits      int
	Eager     map[Reason]int
	Evictions int
	// Bucketed is the total unpadded length of the calls that went into buckets, and Padding is the total length that
	// was added. With several axes, a length is the product of the lengths along each axis.
	Bucketed, Padding int64
	// BytesCopied is what replays have copied in and out of the pool.
	BytesCopied int64
	// PassTimes is the total time in each pass, by name.
	PassTimes map[string]time.Duration
	// Graphs is how many the runner holds now.
	Graphs int
}

// Stats returns a snapshot of the counts.
func (r *Runner) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.stats
	stats.Eager = maps.Clone(stats.Eager)
	stats.PassTimes = maps.Clone(stats.PassTimes)
	stats.Graphs = r.table.recency.Len()
	return stats
}
