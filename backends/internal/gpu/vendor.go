// Package gpu is the driver that the GPU backends share. A vendor's library is
// opened at run time into a table of function pointers, so a build needs no
// toolkit and the binary starts on a machine that has no GPU.
//
// A backend supplies a [Vendor]: the names and numbers that differ. Without cgo
// and a GPU build tag only those types are compiled.
package gpu

import (
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// A Vendor describes one maker's libraries.
type Vendor struct {
	Name string
	// Runtime is the library that drives the device.
	Runtime Library
	// MinVersion is the oldest usable version, as the runtime numbers them, and
	// Version spells such a number.
	MinVersion int
	Version    func(int) string
	// Advice gives the next step for a machine in that state.
	Advice func(driver.State) string
	// Diagnose explains a code from initialisation. Its advice may be empty.
	Diagnose func(code int) (_ driver.State, advice string)
	// Classify returns the kind of any other code, or nil.
	Classify func(code int) error

	// UUID spells a device's identifier.
	UUID func([16]byte) string
	// Describe asks for the attributes that differ by vendor.
	Describe func(attribute func(id int) int) (architecture string, warpSize int)

	// Formats is what the runtime loads, and CopyKernel is copy.cu in one of them.
	Formats    []kernel.Format
	CopyKernel kernel.Code

	// CountParams, if set, reads from code how many parameters an entry point has.
	CountParams func(code kernel.Code, name string) (count int, known bool)

	// Compiler returns the run-time compiler that suits a runtime's version.
	Compiler func(version int) Library
	// Target chooses how to compile for an architecture, given those that the
	// compiler knows.
	Target func(architecture string, known []int) (Target, error)
}

// A Library is a shared object, and where to look for it.
type Library struct {
	// Files are its possible names, the best first.
	Files []string
	// Dirs are searched after the user's folders and the system's. They may hold
	// glob patterns.
	Dirs []string
	// Companions is a pattern for the files beside it that it opens by bare name.
	Companions string
	// Symbols maps each function of api.h that it supplies to its name there.
	// Optional is the same for those that an old version may lack.
	Symbols, Optional map[string]string
}

// A Target is a set of compiler options, and the format that they produce.
type Target struct {
	Options []string
	Format  kernel.Format
}

// Unbuilt is the driver of a backend that was left out of the build.
type Unbuilt struct{ Backend string }

// Name returns the backend's name.
func (u Unbuilt) Name() string { return u.Backend }

// Devices says how to build the backend.
func (u Unbuilt) Devices() ([]driver.Info, error) { return nil, u.Err() }

// Open says how to build the backend.
func (u Unbuilt) Open(int) (driver.Device, error) { return nil, u.Err() }

// Err says how to build the backend.
func (u Unbuilt) Err() error {
	return &driver.UnavailableError{
		Backend: u.Backend, State: driver.NotBuilt,
		Advice: "build with -tags " + u.Backend + ", with cgo enabled and a C compiler installed",
	}
}
