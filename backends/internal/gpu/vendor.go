// Package gpu is the driver that the GPU backends share. A vendor's library is opened at
// run time into a table of function pointers, so a build needs no toolkit and the binary
// starts on a machine that has no GPU.
//
// A backend supplies a [Vendor]: the names and numbers that differ. Without cgo and a GPU
// build tag only those types are compiled.
package gpu

import (
	"io/fs"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A Vendor describes one maker's libraries. Versions are numbered as its runtime
// numbers them.
type Vendor struct {
	Name string
	// Runtime is the library that drives the device, from MinVersion on.
	Runtime    Library
	MinVersion int
	// Dependency, if set, is a library that the runtime opens by itself. Without it the runtime reports no device.
	Dependency *Library
	// Version formats a version.
	Version func(int) string
	// Codes holds the result codes that need more than reporting.
	Codes map[int]Code
	// Advice gives the next step for a machine in that state, where its code has none.
	Advice func(driver.State) string
	// Variables decide which devices are visible, in the order that they apply.
	Variables []string
	// KernelDriver reads the version of the kernel's module from /sys or /proc, or returns "".
	KernelDriver func(root fs.FS) string
	// Management, if set, is NVML.
	Management *Library

	// UUID formats a device's identifier.
	UUID func(raw [16]byte, pci string) string
	// Describe reads what differs by vendor.
	Describe func(Query) Description

	// Formats is what the runtime loads.
	Formats []kernel.Format
	// CopyKernel is copy.cu in one of them. If it is empty, the source is compiled.
	CopyKernel kernel.Code
	// ExplainLoad, if set, says more of why that version gave that result for the code, or returns "".
	ExplainLoad func(code kernel.Code, result, version int) string
	// ParamSizes reads from code the size of each of an entry point's parameters. A size
	// that it cannot tell is 0.
	ParamSizes func(code kernel.Code, name string) (sizes []int, known bool)
	// Entries lists the entry points in code, as far as it can read them.
	Entries func(code kernel.Code) []string
	// CheckCode, if set, says why code must not be given to the runtime.
	CheckCode func(code kernel.Code) error
	// ParamOffsets, if set, reads their offsets, from code whose sizes are known.
	ParamOffsets func(code kernel.Code, name string) []int
	// LargeParamsVersion is the first version that takes more than 4,096 bytes of
	// parameters, or 0 if none does.
	LargeParamsVersion int
	// MaxThreads, if set, bounds blocks × threads in each dimension.
	MaxThreads int
	// StartsEarly, if set, reports whether graphs can start a kernel early there.
	StartsEarly func(architecture string, version int) bool
	// CapturedCooperativeVersion is the first version that is known to capture a cooperative launch.
	CapturedCooperativeVersion int
	// SingleChain says that the runtime cannot be trusted with a graph that has branches.
	SingleChain bool
	// StackPerNode, if set, is the bytes of stack that instantiating a graph may take for each node.
	StackPerNode int
	// SharesArguments, if set, reports whether a version passes a kernel's arguments through one buffer for each
	// function, and fails to lock that for graphs. A launch could then get another thread's arguments.
	SharesArguments func(version int) bool
	// FreesAtSync, if set, reports whether that version frees a destroyed executable graph only when the host syncs
	// the stream that it last ran on.
	FreesAtSync func(version int) bool
	// DestroyWaits says that destroying an idle stream or executable graph may wait for the work of other streams.
	DestroyWaits bool
	// RenewAfter, if set, is how many patches an executable graph takes before it is replaced.
	RenewAfter int
	// FaultsAbort says that a kernel's fault may end the process.
	FaultsAbort bool

	// Compiler returns the run-time compiler that suits a runtime's version.
	Compiler func(version int) Library
	// CompilersCoexist says that another copy may be tried after one that does not know a GPU. That is not so of
	// hipRTC, whose copies would share the first one's code object manager, and crash on that GPU.
	CompilersCoexist bool
	// Target chooses how to compile for an architecture, given those that the compiler knows.
	Target func(architecture string, known []string) (Target, error)
	// Watcher, if set, returns the CUPTI that suits a runtime's version.
	Watcher func(version int) Library
	// Tracer is the library that takes a profiler's ranges.
	Tracer Library
	// BLAS returns the library of matrix products that suits a runtime's version.
	BLAS func(version int) Library
	// NewestBLAS, if set, returns the last version whose library has kernels for an architecture.
	NewestBLAS func(architecture string) int
	// CheckBLAS, if set, says why the library in that file, which takes the workspace, must not be given products on
	// an architecture.
	CheckBLAS func(file, architecture string) error
	// Collectives is NCCL, or its like.
	Collectives Library
	// CapturedCollectivesVersion is the first version whose collectives can be captured.
	CapturedCollectivesVersion int
}

// A Description is the facts about a device that each vendor gives in its own way.
type Description struct {
	Architecture string
	WarpSize     int
	// SharedBytes is the most shared memory that a block can have, or 0 if that is not known.
	SharedBytes int
	// Multiprocessors is as in [driver.Info].
	Multiprocessors int
	// These are as in [driver.Capabilities].
	NoMappedAtomics, Cooperative, Clusters bool
}

// A Code is one of a vendor's results.
type Code struct {
	Name string
	// Kind is the driver's error for it, or nil.
	Kind error
	// State and Advice apply when a runtime's initialisation returns it, and Advice to any of
	// another library's calls. The State defaults to Broken.
	State  driver.State
	Advice string
}

// A Query reads the facts about one device. Each vendor supports one of the two ways.
type Query struct {
	Attribute  func(id int) int
	Properties func() []byte
}

// A Library is a shared object, and where to look for it.
type Library struct {
	Name string
	// Variable, if set, is the environment variable that names its file. It is looked for nowhere else.
	Variable string
	// Files are its possible names, the best first.
	Files []string
	// Dirs are searched after the user's folders and the system's. They may hold glob
	// patterns and environment variables.
	Dirs []string
	// Companions is a pattern for the files beside it that it opens by bare name. Its
	// symbols may be in them.
	Companions string
	// Unloadable says that a copy that has failed to start can be unloaded.
	Unloadable bool
	// Symbols maps each function of api.h that it supplies to its name there. Optional is
	// the same for those that an old version may lack.
	Symbols, Optional map[string]string
	// Codes names its results, if they are not the runtime's.
	Codes map[int]Code
	// Dialect is set for a run-time compiler.
	Dialect *Dialect
}

// A Dialect is what differs between run-time compilers, besides their entry points.
type Dialect struct {
	// Customize returns a target with the user's options, which replace those of its own that they contradict. known
	// lists the compiler's architectures.
	Customize func(t Target, p driver.Program, known []string) (Target, error)
	// IncludeFlag, followed by a folder, has the compiler search that after the user's.
	IncludeFlag string
	// FindHeaders returns the vendor's headers for the compiler of that version, which is in the first of the folders
	// of libraries.
	FindHeaders func(libraryDirs []string, major, minor int) HeaderDirs
	// HeaderAdvice says how to get those headers.
	HeaderAdvice string
	// Substitutes holds text for headers that ordinary source includes, and that the vendor's folders may lack.
	Substitutes map[string]string
	// Replacements holds text for headers of the vendor's that its run-time compiler cannot compile.
	Replacements map[string]string
	// OnRequest lists options that are added only if a failed compilation's log names them.
	OnRequest []string
}

// HeaderDirs is the result of a search for a vendor's headers.
type HeaderDirs struct {
	// Found lists the folders to include from, in order. Rejected has each other place, and why it was passed over.
	Found, Rejected []string
}

// A Target is a set of compiler options, and the format that they produce.
type Target struct {
	Options []string
	Format  kernel.Format
}
