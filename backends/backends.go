// Package backends chooses a backend, by build tags and settings, and opens a
// platform on it.
//
// A build with no GPU tag gets cpu. A build with the cuda or rocm tag gets the
// first of those that has a device, and otherwise an error that says why: a broken
// node must not pass for a healthy one. sim is used only when it is named.
package backends

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/backends/cuda"
	"github.com/reprise/reprise/backends/rocm"
	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
)

// ErrNoGPU means that no backend was named, and none that was tried has a device.
// The error also holds each one's [*driver.UnavailableError].
var ErrNoGPU = errors.New("no working GPU")

// Config says which backend to use. The zero Config is ready to use.
type Config struct {
	// Backend names the backend, which then never falls back. It defaults to
	// REPRISE_BACKEND.
	Backend string
	// FallBackToCPU uses cpu, with a warning, where a GPU build finds no GPU.
	FallBackToCPU bool
	// LibraryPath lists folders to search first for vendors' libraries. It
	// defaults to REPRISE_LIBRARY_PATH.
	LibraryPath []string
	// Drivers adds outside backends. They can be named, they are tried before the
	// bundled GPU backends, and one with a bundled name takes its place.
	Drivers []driver.Driver
	// Platform holds the settings of the platform that is opened.
	Platform platform.Config
}

// Open opens a platform with the default settings.
func Open() (platform.Platform, error) { return Config{}.Open() }

// Open opens a platform on the backend that [Config.Choose] gives.
func (c Config) Open() (platform.Platform, error) {
	choice, err := c.Choose()
	if err != nil {
		return nil, err
	}
	return platform.New(choice.Driver, c.Platform)
}

// A Choice is a backend that has a device.
type Choice struct {
	Driver driver.Driver
	// Named says that it was asked for by name.
	Named bool
	// Reason says why it was chosen, for people.
	Reason string
}

// Candidates returns the backend that is named or, if none is, every backend, built or not.
// It opens nothing.
func (c Config) Candidates() ([]driver.Driver, error) {
	if slices.Contains(c.Drivers, nil) {
		return nil, fmt.Errorf("%w: an outside driver is nil", platform.ErrInvalid)
	}
	all := c.all()
	names := lo.Map(all, func(d driver.Driver, _ int) string { return keyword(d) })
	name, err := settings.Keyword(settings.Backend, "the backend", c.Backend, names...)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(d driver.Driver) bool { return name != "" && keyword(d) != name }), nil
}

// Choose picks the backend. It creates no context.
func (c Config) Choose() (Choice, error) {
	all, err := c.Candidates()
	if err != nil {
		return Choice{}, err
	}
	if len(all) == 1 { // it was named
		if _, err := all[0].Devices(); err != nil {
			return Choice{}, err
		}
		return Choice{all[0], true, "it was named"}, nil
	}

	var failures []error
	for i, d := range all {
		outside := i < len(c.Drivers)
		tagged := d.Name() == cuda.Name && cudaTag || d.Name() == rocm.Name && rocmTag
		if outside || tagged {
			_, err = d.Devices()
			if err == nil {
				return Choice{Driver: d, Reason: "it is the first GPU backend in this build that has a device"}, nil
			}
			failures = append(failures, err)
		}
	}
	if len(failures) == 0 {
		return Choice{Driver: cpu.New(), Reason: "this build has no GPU tag"}, nil
	}
	err = fmt.Errorf("%w:\n%w", ErrNoGPU, errors.Join(failures...))
	if !c.FallBackToCPU {
		return Choice{}, err
	}
	cmp.Or(c.Platform.Logger, slog.Default()).Warn("falling back to the cpu backend", "error", err)
	return Choice{Driver: cpu.New(), Reason: err.Error()}, nil
}

// all returns every backend, built or not, with the outside ones first.
func (c Config) all() []driver.Driver {
	return lo.UniqBy(append(slices.Clone(c.Drivers),
		cuda.New(cuda.Config{LibraryPath: c.LibraryPath}),
		rocm.New(rocm.Config{LibraryPath: c.LibraryPath}),
		cpu.New(),
		sim.New(sim.Config{}),
	), keyword)
}

func keyword(d driver.Driver) string { return strings.ToLower(d.Name()) }
