package conformance

import (
	"slices"
	"time"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A testCase is one case.
type testCase struct {
	name     string
	run      func(*caseEnv)
	requires []requirement
	// isolated says that it needs a process of its own, most often because it kills its context.
	isolated    bool
	debug       platform.Debug
	memoryLimit int
	// duration is how long it is meant to take, on top of which it has the usual time limit.
	duration time.Duration
	// hide, if set, takes capabilities away from the case's device.
	hide func(*driver.Capabilities)
}

func (c testCase) with(debug platform.Debug) testCase {
	c.debug = debug
	return c
}

// limited gives the case's platform a memory limit.
func (c testCase) limited(bytes int) testCase {
	c.memoryLimit = bytes
	return c
}

// hiding runs the case as if the driver lacked some capabilities.
func (c testCase) hiding(hide func(*driver.Capabilities)) testCase {
	c.hide = hide
	return c
}

func define(name string, run func(*caseEnv), requires ...requirement) testCase {
	return testCase{name: name, run: run, requires: requires}
}

func allCases() []testCase {
	return slices.Concat(
		cloneCases(), orderCases(), keyCases(), poolCases(), captureCases(), failureCases(),
		syncCases(), deviceCases(), capabilityCases(), opsCases(), passCases(), assertCases(),
		fusionCases(),
		fastCases(),
		bucketCases(), evictCases(), breakCases(), randomCases(), wrapCases(), blasCases(), collectiveCases(),
		branchCases(), codeCases(), blameCases(), memoryCases(), waitCases(), stridedCases(),
		dtypeCases(), bucketAxesCases(), batchedBLASCases(),
		uploadCases(), pinnedCases(),
		generatedCases(), earlyStartCases(), concurrencyCases(), recordFirstCases(),
		timingCases(),
		argumentCases(), launchCases(), compileCases(), libraryCases(), sharingCases(),
	)
}

// A requirement is a capability that a case cannot do without.
type requirement struct {
	name string
	met  func(*caseEnv) bool
}

var (
	graphs            = requirement{"graphs", func(t *caseEnv) bool { return t.caps.Graphs != nil }}
	async             = requirement{"asynchronous streams", func(t *caseEnv) bool { return t.caps.Async }}
	mapped            = requirement{"mapped memory", func(t *caseEnv) bool { return t.caps.MappedMemory }}
	reportsAssertions = requirement{"mapped memory with atomics", func(t *caseEnv) bool {
		return t.caps.MappedMemory && !t.caps.NoMappedAtomics
	}}
	twoDevices = requirement{"a second device", func(t *caseEnv) bool { return t.platform.DeviceCount() > 1 }}
	opsKernels = requirement{"PTX, C++ and Go bodies, which are all that ops has", func(t *caseEnv) bool {
		return t.caps.GoBodies || t.caps.Compiler != nil || slices.Contains(t.caps.Formats, kernel.PTX)
	}}
)
