package driver

import (
	"time"

	"github.com/reprise/reprise/platform/kernel"
)

// Capabilities says what a device can do beyond [Device]. A zero field
// disclaims the ability.
type Capabilities struct {
	// Async means that work runs after Submit returns. Without it nothing can
	// block on the device, so the sync gate never fires.
	Async bool
	// Formats lists what Load accepts.
	Formats []kernel.Format
	// DTypes lists the element types that it supports beyond [kernel.BasicDTypes]. It is never given a
	// tensor, a scalar or a collective of any other.
	DTypes kernel.DTypeSet
	// GoBodies means that a launch runs the kernel's Go body, and loads no code.
	GoBodies bool
	// ChecksCode means that the driver holds kernels to their code. [Module.Function] refuses wrong parameters with
	// [kernel.ErrInvalid], and more shared memory than the device has with [ErrUnsupported]. A block that is too large
	// for the code is [kernel.ErrInvalid]. The device has at least 64 KiB of shared memory for a block.
	ChecksCode bool
	// MappedMemory means that kernels can use pinned memory in place.
	MappedMemory bool
	// NoMappedAtomics means that kernels' atomics do not work on that memory, as across a bus without PCIe atomics.
	// Failed assertions then go unreported.
	NoMappedAtomics bool
	// NodeUpdate means that a [Patch] can give a [*Launch] new tensor addresses.
	NodeUpdate bool
	// EarlyStart means that the device honours [Launch.Early].
	EarlyStart bool
	// FlattenedKernels means that launches of code honour [kernel.Kernel.ArgOffsets] and [kernel.Symbol].
	FlattenedKernels bool
	// Cooperative and Clusters mean that launches of code honour those fields of a [kernel.Kernel].
	Cooperative, Clusters bool
	// MaxLanes, if set, is the most chains of nodes that a graph may run side by side. With 1, each node
	// follows the one before it: that is for a runtime that loses the edges of a graph with branches.
	MaxLanes int
	// QueueDepth, if set, is how many commands and launches of graphs can be unfinished before one more may block.
	// Callers then wait in Go instead, where a context can end the wait.
	QueueDepth int
	// StridedCopy means that streams take a [*StridedCopy].
	StridedCopy bool
	// Poison asks for every tensor that is allocated eagerly to be filled with
	// [PoisonByte], so that reading it before writing it shows.
	Poison bool
	// FaultsAbort means that a kernel's fault may end the process, instead of only
	// losing the device.
	FaultsAbort bool
	// Simulated means that the device only imitates another, so its times say nothing. A profile then leaves them out.
	Simulated bool

	Graphs      Graphs
	Compiler    Compiler
	Binder      Binder
	Checker     Checker
	Watcher     Watcher
	Tracer      Tracer
	Timer       Timer
	Occupancy   Occupancy
	Importer    Importer
	BLAS        BLAS
	BatchedBLAS BatchedBLAS
	Collectives Collectives

	ProgramCompiler ProgramCompiler
	Interop         Interop
}

// PoisonByte makes a NaN of every float, and -1 of every signed integer.
const PoisonByte = 0xff

// A Checker hears of the host's own accesses to pinned memory, so that it can refuse
// one that races with the device. A real GPU has no use for it.
type Checker interface {
	// HostAccess is called just before the access. An error prevents it.
	HostAccess(Range, kernel.Site) error
}

// A Binder lends the device's context to foreign code.
type Binder interface {
	// Do calls f on a locked thread with the context current, and then restores
	// the one that was, even if f panics.
	Do(f func() error) error
}

// A Watcher sees other libraries make the host wait for the device.
type Watcher interface {
	// Start readies the watcher, or says why it cannot work here, with an error that wraps
	// [ErrUnsupported]. It is called before every Watch, so it is cheap once it has succeeded.
	Start() error
	// Watch calls f on the calling goroutine, and returns the name of each vendor's call
	// that waited for the device on its thread meanwhile, in order. The driver's own calls are
	// left out, and so are those within a nested Watch. A panic in f passes on.
	Watch(f func()) []string
}

// A Tracer marks stretches of the host's time for a profiler. It is nil where there is no
// profiler's library, so that replays pay nothing for it.
type Tracer interface {
	// Begin opens a span, which may be ended on another thread.
	Begin(name string) Span
	End(Span)
}

// A Span is a driver's own handle to a stretch of time.
type Span uint64

// Occupancy tells how many blocks can run at once. A device that has it gives [Info.Multiprocessors] too.
type Occupancy interface {
	// BlocksPerMultiprocessor takes a block's threads and its dynamic shared memory. The function is zero where the
	// device runs Go bodies.
	BlocksPerMultiprocessor(function Function, threads, sharedBytes int) (int, error)
}

// A Timer measures the device's time between two points in its streams.
type Timer interface {
	// NewTimedEvent returns an event that also notes when the device reaches it. It may cost more than another event,
	// so it is made only when a time is wanted, and is recorded once.
	NewTimedEvent() (Event, error)
	// Elapsed returns the time from one timed event to another, which is negative if end was reached first. Both have
	// reported that they are done.
	Elapsed(start, end Event) (time.Duration, error)
}

// Graphs is the ability to capture work and replay it.
type Graphs interface {
	// BeginCapture opens a capture on a private stream. The caller's goroutine
	// is locked to its thread until the capture ends, and makes all its calls.
	// A device has one capture at a time, which other threads' work must not
	// disturb.
	BeginCapture() (Capture, error)
}

// A Capture collects commands without running them. It is finished by exactly
// one call of End or Abort, whatever that returns. A driver that cannot recover
// from a failed capture returns an error that wraps [ErrDeviceLost].
type Capture interface {
	// Add appends a node that runs after the given ones.
	Add(cmd Command, after []Node) (Node, error)
	// End returns the executable graph.
	End() (Graph, error)
	// Abort discards everything.
	Abort() error
}

// A Node is a driver's own handle to one command of one graph.
type Node int

// A Graph is an executable graph. Calls to one graph never overlap, and each launch is
// ordered after the one before, by its stream or its waits.
type Graph interface {
	// Launch enqueues the graph. It may block while the queue is full.
	Launch(Replay) error
	// Close is called after every launch has finished, or the device has been
	// lost.
	Close() error
}

// A Replay is everything that one launch of a graph needs, so that a driver
// can do it in one call to its vendor's side.
type Replay struct {
	Stream Stream
	// Waits are waited for before the graph starts, as by [Stream.Wait].
	Waits []Event
	// Patches hold for this launch and later ones, and never for earlier ones.
	Patches []Patch
	// Record, if not nil, is recorded after the graph.
	Record Event
}

// A Patch replaces the command of a node. Every driver can patch a [*CopyMany]
// with another that has as many copies, of the same sizes; see also
// Capabilities.NodeUpdate.
type Patch struct {
	Node    Node
	Command Command
}
