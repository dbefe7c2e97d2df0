//go:build cgo && (cuda || rocm)

package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/reprise/reprise/platform/driver"
)

// A Driver is a vendor's backend. Its libraries are opened at first use, and looked
// for again after a failure.
type Driver struct {
	vendor      *Vendor
	userDirs    []string
	tracer      func() (driver.Tracer, driver.Library) // findTracer, once
	copyKernels sync.Map                               // from an architecture to its kernel.Code

	mu    sync.Mutex
	lib   *library
	tried searchLog

	compiling sync.Mutex
	compilers map[string]*Compiler // by architecture
}

// New returns a driver that looks for its libraries in userDirs first.
func New(vendor *Vendor, userDirs []string) *Driver {
	d := &Driver{vendor: vendor, userDirs: userDirs, compilers: map[string]*Compiler{}}
	d.tracer = sync.OnceValues(d.findTracer)
	return d
}

// Name returns the vendor's name.
func (d *Driver) Name() string { return d.vendor.Name }

func (d *Driver) runtime() (*library, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lib != nil {
		return d.lib, nil
	}
	d.tried = d.vendor.Runtime.find(d.userDirs, func(t *table) (err error) {
		d.lib, err = start(d.vendor, t)
		return err
	})
	if err := d.tried.err(); err != nil {
		// The first library that opened is the one that the machine meant us to use.
		if rejection, ok := errors.AsType[*rejectionError](err); ok {
			return nil, d.unavailable(rejection.state, rejection.advice, err)
		}
		if slices.ContainsFunc(d.tried, func(a attempt) bool { return a.outcome() != notFound }) {
			const advice = "the library is there but cannot be loaded; reinstall it, or what it depends on"
			return nil, d.unavailable(driver.Broken, advice, err)
		}
		return nil, d.unavailable(driver.NoDriver, "", err)
	}
	return d.lib, nil
}

func (d *Driver) unavailable(state driver.State, advice string, cause error) error {
	advice = cmp.Or(advice, d.vendor.Advice(state))
	if variables := d.variables(); len(variables) > 0 && (state == driver.NoDevice || state == driver.Broken) {
		advice += fmt.Sprintf("; in force: %s", strings.Join(variables, ", "))
	}
	return &driver.UnavailableError{Backend: d.Name(), State: state, Advice: advice, Err: cause}
}

func (d *Driver) variables() (set []string) {
	for _, name := range d.vendor.Variables {
		if value, ok := os.LookupEnv(name); ok { // an empty one hides every device
			set = append(set, name+"="+value)
		}
	}
	return set
}

func (d *Driver) compiler(architecture string) (*Compiler, error) {
	lib, err := d.runtime()
	if err != nil {
		return nil, err
	}
	d.compiling.Lock()
	defer d.compiling.Unlock()
	if c, found := d.compilers[architecture]; found {
		return c, nil
	}
	checks := d.vendor.compilerChecks(architecture)
	c, err := FindCompiler(d.vendor.Compiler(lib.version), d.dirsBeside(lib), checks...)
	if err == nil {
		d.compilers[architecture] = c
	}
	return c, err
}

// dirsBeside puts the runtime's own folder, if there is one, ahead of other installations.
func (d *Driver) dirsBeside(lib *library) []string {
	if lib == nil {
		return d.userDirs
	}
	return append(slices.Clone(d.userDirs), filepath.Dir(lib.path))
}

// Devices lists the visible devices.
func (d *Driver) Devices() ([]driver.Info, error) {
	lib, err := d.runtime()
	if err != nil {
		return nil, err
	}
	infos := make([]driver.Info, len(lib.opened))
	for i := range infos {
		p, err := lib.describe(i)
		if err != nil {
			return nil, d.unavailable(driver.Broken, "", fmt.Errorf("device %d: %w", i, err))
		}
		infos[i] = p.info
	}
	if d.vendor.CopyKernel.Data != nil {
		return infos, nil
	}
	// With no code of our own for the vendor, a device is of use only if we can compile for it.
	for _, info := range infos {
		compiler := deviceCompiler{d, info.Architecture}
		_, _, err = compiler.resolve()
		if err == nil {
			return infos, nil
		}
	}
	return nil, d.unavailable(driver.Broken, "install a run-time compiler that knows this GPU", err)
}

// HasContext reports whether the device's primary context is active. HIP cannot say, so
// there it reports whether this driver has the device open.
func (d *Driver) HasContext(index int) (bool, error) {
	lib, err := d.runtime()
	if err != nil {
		return false, err
	}
	return lib.hasContext(index)
}
