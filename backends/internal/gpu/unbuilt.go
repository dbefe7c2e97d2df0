package gpu

import "github.com/reprise/reprise/platform/driver"

// Unbuilt is the driver of a backend that was left out of the build.
type Unbuilt struct{ Backend string }

// Name returns the backend's name.
func (u Unbuilt) Name() string { return u.Backend }

// Devices returns [Unbuilt.Err].
func (u Unbuilt) Devices() ([]driver.Info, error) { return nil, u.Err() }

// HasContext returns [Unbuilt.Err].
func (u Unbuilt) HasContext(int) (bool, error) { return false, u.Err() }

// Open returns [Unbuilt.Err].
func (u Unbuilt) Open(int) (driver.Device, error) { return nil, u.Err() }

// Err says how to build the backend.
func (u Unbuilt) Err() error {
	return &driver.UnavailableError{
		Backend: u.Backend, State: driver.NotBuilt,
		Advice: "build with -tags " + u.Backend + ", with cgo enabled and a C compiler installed",
	}
}
