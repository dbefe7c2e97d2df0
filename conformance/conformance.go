// Package conformance holds a backend, on a machine, to Reprise's semantics.
//
// It needs no Go installation and no test framework: "reprise conformance" runs it
// on a node, and package conformancetest runs it under go test. Each case gets a
// platform of its own, and ends by checking that nothing leaked. A case is skipped
// only for a capability that the backend disclaims, and says which.
package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// DefaultTimeout is the default of [Config.Timeout].
const DefaultTimeout = time.Minute

// Config says what to run, and on what.
type Config struct {
	// Driver returns the backend. It is called anew for each case.
	Driver func() driver.Driver
	// Code holds the suite's five kernels in the backend's own format, if it runs
	// none of PTX, C++ and Go bodies.
	Code []kernel.Code
	// Devices lists the devices to run on, by index. It defaults to all of them.
	Devices []int
	// MinDevices is how many the backend must have.
	MinDevices int
	// Run selects cases by name. It defaults to all of them.
	Run *regexp.Regexp
	// Timeout limits each case.
	Timeout time.Duration
	// Soak, if set, adds the case soak/mixed-load, which keeps each device under stress for that
	// long and checks every result. Run does not filter it out.
	Soak time.Duration
	// Progress, if set, hears of each case as it ends.
	Progress func(Result)

	// ChildArgs makes this program call Run again with the same Driver. A case that
	// kills its context runs in such a child process. It defaults to the program's
	// own arguments.
	ChildArgs []string
	// InProcess runs those cases here instead, which suits only a backend that
	// gets a whole new machine from each call of Driver.
	InProcess bool

	reply func(Result) error // set in a child process
}

// List returns the names of the cases that Run would run. Each begins with its group and a slash.
func List(cfg Config) []string {
	return lo.Map(cfg.selected(), func(c testCase, _ int) string { return c.name })
}

func (cfg Config) selected() []testCase {
	cases := slices.DeleteFunc(allCases(), func(c testCase) bool {
		return cfg.Run != nil && !cfg.Run.MatchString(c.name)
	})
	if cfg.Soak > 0 {
		cases = append(cases, soakCase(cfg.Soak))
	}
	return cases
}

// Run runs the selected cases on each device. A case that fails is in the report,
// and is no error. The error is for a run that could not be made, or was cut short
// by ctx: a filter that matches nothing is one, and so is a backend with no device.
func Run(ctx context.Context, cfg Config) (Report, error) {
	if cfg.Driver == nil || cfg.Timeout < 0 || cfg.Soak < 0 {
		const problem = "conformance needs a driver, and times that are not negative"
		return Report{}, fmt.Errorf("%w: %s", platform.ErrInvalid, problem)
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, DefaultTimeout)
	backend := cfg.Driver()
	report := Report{Backend: backend.Name(), Devices: []Device{}, Cases: []Result{}}
	if isChild() {
		return report, cfg.serveParent(ctx, backend.Name())
	}

	cases := cfg.selected()
	if len(cases) == 0 {
		return report, fmt.Errorf("no case matches %q", cfg.Run)
	}
	devices, err := cfg.devices(backend)
	if err != nil {
		return report, err
	}
	report.Devices = devices
	for _, d := range devices {
		if err := cfg.runOn(ctx, backend, d.Index, cases, &report); err != nil {
			return report, err
		}
	}
	return report, nil
}

func (cfg Config) devices(backend driver.Driver) ([]Device, error) {
	infos, err := backend.Devices()
	if err != nil {
		return nil, err
	}
	want := max(cfg.MinDevices, 1)
	if len(infos) < want {
		return nil, fmt.Errorf("%s has %d devices, and at least %d are required", backend.Name(), len(infos), want)
	}
	indices := lo.Uniq(cfg.Devices)
	if len(indices) == 0 {
		indices = lo.Range(len(infos))
	}
	var devices []Device
	for _, i := range indices {
		if i < 0 || i >= len(infos) {
			return nil, fmt.Errorf("there is no device %d; %s has %d", i, backend.Name(), len(infos))
		}
		devices = append(devices, Device{i, infos[i]})
	}
	return devices, nil
}

func (cfg Config) runOn(
	ctx context.Context, backend driver.Driver, index int, cases []testCase, report *Report,
) (err error) {
	// Holding the context open spares each case the making of a new one. If it
	// cannot be opened, the cases will say so.
	anchor, openErr := backend.Open(index)
	if openErr == nil {
		defer func() { err = errors.Join(err, anchor.Close()) }()
	}
	for _, c := range cases {
		start := time.Now()
		var result Result
		if c.isolated && !cfg.InProcess {
			result = cfg.runInChild(ctx, backend.Name(), c, index)
		} else {
			result = cfg.runHere(ctx, c, index)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		result.Name = c.name
		result.Device = index
		result.Elapsed = time.Since(start)
		report.add(result)
		if cfg.Progress != nil {
			cfg.Progress(result)
		}
	}
	return nil
}
