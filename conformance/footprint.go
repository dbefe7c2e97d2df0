package conformance

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/samber/lo"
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
// library holds. It is 0 where the system does not say, and where the records of a sanitizer or of
// the race detector would count.
func residentBytes() int {
	if sanitized() || raceDetector {
		return 0
	}
	debug.FreeOSMemory()
	var size, resident int
	statm, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(statm), &size, &resident)
	return resident * os.Getpagesize()
}

// A footprint is what is held of each kind of memory, give or take a constant.
type footprint struct{ device, heap, resident int }

func (t *caseEnv) footprint() footprint {
	t.noError(t.device.Trim(t.allowed()))
	return footprint{-t.memory().Free, heapBytes(), residentBytes()}
}

// leavesNothing expects work to give back all that it takes. A leak grows every
// time, while caches fill once and other processes come and go, so one flat round
// among a few is enough.
func (t *caseEnv) leavesNothing(work func()) {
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
	t.expect(false, "memory keeps growing; the last round left %d bytes on the device, %d on Go's heap and %d resident",
		grown.device, grown.heap, grown.resident)
}

// threads returns how many the process has, a vendor's included, or 0 where the system does not say.
func threads() int {
	tasks, _ := os.ReadDir("/proc/self/task")
	return len(tasks)
}

// makeThreads has Go start n threads, which it then keeps. Otherwise their number would creep up
// whenever more goroutines than ever before happened to be in the driver at once.
func makeThreads(n int) {
	var locked, done sync.WaitGroup
	locked.Add(n)
	for range n {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}

// A level is all that a long run could leak.
type level struct {
	footprint
	threads, goroutines int
}

// growth is how far the least of the late levels is above the most of the early ones. A leak
// raises them all, while noise does not.
func growth(early, late []level) level {
	of := func(field func(level, int) int) int {
		return slices.Min(lo.Map(late, field)) - slices.Max(lo.Map(early, field))
	}
	return level{
		footprint{
			of(func(l level, _ int) int { return l.device }), of(func(l level, _ int) int { return l.heap }),
			of(func(l level, _ int) int { return l.resident }),
		},
		of(func(l level, _ int) int { return l.threads }), of(func(l level, _ int) int { return l.goroutines }),
	}
}

// flat allows for the high-water marks of caches, which still creep up.
func (l level) flat() bool {
	return l.device <= 4<<20 && l.heap <= 1<<20 && l.resident <= 32<<20 && l.threads <= 2 && l.goroutines <= 0
}

func (l level) String() string {
	return fmt.Sprintf("device %+d KiB, heap %+d KiB, resident %+d KiB, threads %+d, goroutines %+d",
		l.device>>10, l.heap>>10, l.resident>>10, l.threads, l.goroutines)
}
