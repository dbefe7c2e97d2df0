package conformance

import (
	"slices"
	"time"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A check is one case.
type check struct {
	name  string
	run   func(*trial)
	needs []need
	// isolated says that it needs a process of its own, most often because it kills its context.
	isolated    bool
	debug       platform.Debug
	memoryLimit int
	// lasts is how long it is meant to take, on top of which it has the usual time limit.
	lasts time.Duration
}

func (c check) with(debug platform.Debug) check {
	c.debug = debug
	return c
}

// limited gives the case's platform a memory limit.
func (c check) limited(bytes int) check {
	c.memoryLimit = bytes
	return c
}

func define(name string, run func(*trial), needs ...need) check {
	return check{name: name, run: run, needs: needs}
}

func checks() []check {
	return slices.Concat(
		cloneChecks(), orderChecks(), keyChecks(), poolChecks(), captureChecks(), failureChecks(),
		syncChecks(), deviceChecks(), capabilityChecks(), opsChecks(), passChecks(), assertChecks(),
		bucketChecks(), evictChecks(), breakChecks(), randomChecks(), wrapChecks(), blasChecks(), collectiveChecks(),
		branchChecks(), codeChecks(), blameChecks(), memoryChecks(), waitChecks(), stridedChecks(),
	)
}

// A need is a capability that a case cannot do without.
type need struct {
	name string
	met  func(*trial) bool
}

var (
	graphs            = need{"graphs", func(t *trial) bool { return t.caps.Graphs != nil }}
	async             = need{"asynchronous streams", func(t *trial) bool { return t.caps.Async }}
	mapped            = need{"mapped memory", func(t *trial) bool { return t.caps.MappedMemory }}
	reportsAssertions = need{"mapped memory with atomics", func(t *trial) bool {
		return t.caps.MappedMemory && !t.caps.NoMappedAtomics
	}}
	twoDevices = need{"a second device", func(t *trial) bool { return t.platform.DeviceCount() > 1 }}
	opsKernels = need{"PTX, C++ and Go bodies, which are all that ops has", func(t *trial) bool {
		return t.caps.GoBodies || t.caps.Compiler != nil || slices.Contains(t.caps.Formats, kernel.PTX)
	}}
)
