// Package wire lays out the failure buffer: the mapped memory through which kernels report failed assertions. The
// kernel header has the same layout, as reprise::Board.
//
// Across the bus a device's atomics are not atomic against the host's stores, so every word has one side that writes
// it. The exception is a slot's count, which the host clears only while no kernel holds the slot.
package wire

import (
	"bytes"
	"sync/atomic"
	"unsafe"

	"github.com/reprise/reprise/platform/kernel"
)

// Slots is how many asserting launches and replays can be in flight at once.
const Slots = 1 << 14

type header struct {
	failed atomic.Uint64
	// A launch may fill the first shared records. The rest are for launches' first failures, so
	// that one flood does not silence the others.
	capacity, shared uint32
}

const spareRecords = 64

// A record is free while its three counts are equal. A kernel raises claimed, and then
// complete; the host raises released once it has read the rest.
type record struct {
	claimed, complete, released        atomic.Uint32
	slot, node, line                   uint32
	thread, block                      [3]uint32
	condition, message, file, function text
}

type text [128]byte

func (t *text) set(s string) { t[copy(t[:len(t)-1], s)] = 0 }

// setTail keeps the end of a long name, which says more than its beginning.
func (t *text) setTail(s string) { t.set(s[max(len(s)-len(t)+1, 0):]) }

func (t *text) String() string {
	s, _, _ := bytes.Cut(t[:], []byte{0})
	return string(s)
}

// A Route is reprise::Route, which a kernel's last argument points at. It is not the argument itself
// because every byte of that adds to a launch's time, while only a failure reads this.
type Route struct {
	Buffer uint64
	// In a graph, Slots is a list in pinned memory that has an entry for each replay, Replays is
	// 4 bytes of device memory that index it, and Number is the node. Otherwise the first two
	// are 0, and Number is the slot.
	Slots, Replays, Number uint64
}

// RouteBytes is the size of a [Route].
const RouteBytes = int(unsafe.Sizeof(Route{}))

// RouteAt returns the route at the start of memory.
func RouteAt(memory []byte) *Route { return (*Route)(unsafe.Pointer(&memory[:RouteBytes][0])) }

// A FailureBuffer is a view of the memory: a header, the records, and a count for each slot. After those
// comes each slot's route, for a launch outside a graph.
type FailureBuffer struct {
	*header
	records []record
	counts  *[Slots]atomic.Uint64
}

// Size returns the bytes of a buffer on which a launch can leave that many records.
func Size(shared int) int { return RouteOffset(shared, Slots) }

// RouteOffset returns where such a buffer has a slot's route.
func RouteOffset(shared, slot int) int {
	return countsOffset(shared+spareRecords) + 8*Slots + slot*RouteBytes
}

func countsOffset(capacity int) int {
	return int(unsafe.Sizeof(header{})) + capacity*int(unsafe.Sizeof(record{}))
}

// New lays an empty buffer out in [Size] bytes, which the device knows by addr.
func New(memory []byte, addr uint64, shared int) FailureBuffer {
	clear(memory)
	for slot := range Slots {
		*RouteAt(memory[RouteOffset(shared, slot):]) = Route{Buffer: addr, Number: uint64(slot)}
	}
	h := (*header)(unsafe.Pointer(&memory[0]))
	h.capacity = uint32(shared + spareRecords)
	h.shared = uint32(shared)
	return At(memory)
}

// At returns the failure buffer that [New] laid out in memory.
func At(memory []byte) FailureBuffer {
	h := (*header)(unsafe.Pointer(&memory[0]))
	capacity := int(h.capacity)
	return FailureBuffer{
		header:  h,
		records: unsafe.Slice((*record)(unsafe.Pointer(&memory[countsOffset(0)])), capacity),
		counts:  (*[Slots]atomic.Uint64)(unsafe.Pointer(&memory[countsOffset(capacity):Size(int(h.shared))][0])),
	}
}

// Failed returns how many assertions have ever failed. It rises last, so whatever it counts can be read.
func (b FailureBuffer) Failed() uint64 { return b.failed.Load() }

// Count returns how many have failed under a slot.
func (b FailureBuffer) Count(slot int) int { return int(b.counts[slot].Load()) }

// Clear readies a slot for another launch.
func (b FailureBuffer) Clear(slot int) { b.counts[slot].Store(0) }

// A Report is a failure, and the launch that it happened in.
type Report struct {
	kernel.Failure
	Slot, Node int
}

// Post does on the host what a kernel does when its assertion fails.
func (b FailureBuffer) Post(report Report) {
	defer b.failed.Add(1)
	room := b.shared
	count := b.counts[report.Slot].Add(1)
	switch {
	case count == 1:
		room = b.capacity
	case count > uint64(room):
		return
	}
	for i := range room {
		r := &b.records[i]
		generation := r.released.Load()
		if r.claimed.CompareAndSwap(generation, generation+1) {
			r.write(report)
			r.complete.Store(generation + 1)
			return
		}
	}
}

// Take returns the complete records, and frees their places.
func (b FailureBuffer) Take() (reports []Report) {
	for i := range b.records {
		r := &b.records[i]
		if generation := r.complete.Load(); generation != r.released.Load() {
			reports = append(reports, r.read())
			r.released.Store(generation)
		}
	}
	return reports
}

func (r *record) write(report Report) {
	words := func(d kernel.Dim3) [3]uint32 { return [3]uint32{uint32(d.X), uint32(d.Y), uint32(d.Z)} }
	r.slot = uint32(report.Slot)
	r.node = uint32(report.Node)
	r.line = uint32(report.Line)
	r.thread = words(report.Thread)
	r.block = words(report.Block)
	r.condition.set(report.Condition)
	r.message.set(report.Message)
	r.file.setTail(report.File)
	r.function.setTail(report.Function)
}

func (r *record) read() Report {
	place := func(w [3]uint32) kernel.Dim3 { return kernel.Dim3{X: int(w[0]), Y: int(w[1]), Z: int(w[2])} }
	return Report{Slot: int(r.slot), Node: int(r.node), Failure: kernel.Failure{
		Condition: r.condition.String(), Message: r.message.String(),
		File: r.file.String(), Line: int(r.line), Function: r.function.String(),
		Thread: place(r.thread), Block: place(r.block),
	}}
}
