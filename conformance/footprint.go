package conformance

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
)

// heapBytes returns the size of Go's live heap.
func heapBytes() int {
	runtime.GC()
	runtime.GC() // the first only queues the cleanups, and ages the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// residentBytes returns the process's resident memory, which includes what a vendor's
// library holds, or 0 where the system does not say.
func residentBytes() int {
	debug.FreeOSMemory()
	var size, resident int
	statm, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(statm), &size, &resident)
	return resident * os.Getpagesize()
}

// A footprint is what is held of each kind of memory, give or take a constant.
type footprint struct{ device, heap, resident int }

func (t *trial) footprint() footprint {
	t.ok(t.device.Trim(t.allowed()))
	return footprint{-t.memory().Free, heapBytes(), residentBytes()}
}

// leavesNothing expects work to give back all that it takes. A leak grows every
// time, while caches fill once and other processes come and go, so one flat round
// among a few is enough.
func (t *trial) leavesNothing(work func()) {
	var grown footprint
	for range 4 {
		before := t.footprint()
		work()
		after := t.footprint()
		grown = footprint{after.device - before.device, after.heap - before.heap, after.resident - before.resident}
		if grown.device <= 2<<20 && grown.heap <= 128<<10 && grown.resident <= 8<<20 {
			return
		}
	}
	t.that(false, "memory keeps growing; the last round left %d bytes on the device, %d on Go's heap and %d resident",
		grown.device, grown.heap, grown.resident)
}
