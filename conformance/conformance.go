// Package conformance holds a backend, on a machine, to Reprise's semantics.
//
// It needs no Go installation and no test framework: "reprise conformance" runs it
// on a node, and package conformancetest runs it under go test. Each case gets a
// platform of its own, and ends by checking that nothing leaked. A case is skipped
// only for a capability that the backend disclaims, or for want of a library or a
// free second device, and says which.
package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/version"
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
	// Require lists the libraries that must work: "blas", "collectives" or "compiler". Each adds a case, such as
	// require/blas, which fails where others would be skipped. Run does not filter it out.
	Require []string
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

// Validate returns an error for which errors.Is(err, platform.ErrInvalid) holds, if a time is negative or a word of
// Require is unknown. Run calls it too.
func (cfg Config) Validate() error {
	if cfg.Timeout < 0 || cfg.Soak < 0 {
		return fmt.Errorf("%w: conformance needs times that are not negative", platform.ErrInvalid)
	}
	_, err := cfg.requiredCases()
	return err
}

// List returns the names of the cases that Run would run. Each begins with its group and a slash.
func List(cfg Config) []string {
	return lo.Map(cfg.selected(), func(c testCase, _ int) string { return c.name })
}

// selected returns nothing if the filter matches nothing and there is no soak, even if libraries are required.
func (cfg Config) selected() []testCase {
	matches := func(c testCase) bool { return cfg.Run == nil || cfg.Run.MatchString(c.name) }
	cases := slices.DeleteFunc(allCases(), func(c testCase) bool { return !matches(c) })
	if cfg.Soak > 0 {
		cases = append(cases, soakCase(cfg.Soak))
	}
	required, _ := cfg.requiredCases() // Validate reports an unknown word
	if len(cases) == 0 && !slices.ContainsFunc(required, matches) {
		return nil
	}
	return append(required, cases...)
}

// Run runs the selected cases on each device. A case that fails is in the report,
// and is no error; nor is a device that is busy. The error is for a run that could not
// be made, or was cut short by ctx: a filter that matches nothing is one, and so is a
// backend with no device. The report then still describes the machine.
func Run(ctx context.Context, cfg Config) (Report, error) {
	if cfg.Driver == nil {
		return Report{}, fmt.Errorf("%w: conformance needs a driver", platform.ErrInvalid)
	}
	if err := cfg.Validate(); err != nil {
		return Report{}, err
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, DefaultTimeout)
	backend := cfg.Driver()
	host, _ := os.Hostname() // a report is of use without it
	report := Report{
		Backend: backend.Name(), Devices: []Device{}, Cases: []Result{}, Busy: []BusyDevice{},
		Host: host, Version: version.Read().Version, Started: time.Now().UTC(),
	}
	if isChild() {
		return report, cfg.serveParent(ctx, backend.Name())
	}

	err := cfg.runAll(ctx, backend, &report)
	// The survey comes last, so that it shows what the cases did to the hardware.
	report.Survey = survey(ctx, backend)
	report.Verdict = report.verdict(err)
	report.Finished = time.Now().UTC()
	return report, err
}

// survey gives up on a backend that does not answer, as one with a hung GPU may not, so that there is still a report.
func survey(ctx context.Context, backend driver.Driver) driver.Survey {
	surveyor, ok := backend.(driver.Surveyor)
	if !ok {
		return driver.Survey{}
	}
	done := make(chan driver.Survey, 1)
	go func() { done <- surveyor.Survey() }()
	limit := lo.Ternary(ctx.Err() == nil, DefaultTimeout, gracePeriod)
	select {
	case found := <-done:
		return found
	case <-time.After(limit):
		return driver.Survey{}
	}
}

func (cfg Config) runAll(ctx context.Context, backend driver.Driver, report *Report) error {
	cases := cfg.selected()
	if len(cases) == 0 {
		return fmt.Errorf("no case matches %q", cfg.Run)
	}
	infos, err := backend.Devices()
	if err != nil {
		return err
	}
	all := lo.Map(infos, func(info driver.Info, i int) Device { return Device{i, info} })
	want := max(cfg.MinDevices, 1)
	if len(all) < want {
		report.Devices = all
		return tooFewDevices(backend.Name(), all, want)
	}
	chosen, err := cfg.choose(backend.Name(), all)
	if err != nil {
		return err
	}
	report.Devices = chosen
	for _, d := range chosen {
		if err := cfg.runOn(ctx, backend, all, d.Index, cases, report); err != nil {
			return err
		}
	}
	return nil
}

// tooFewDevices lists the devices that are left, from which an operator can tell which one has gone.
func tooFewDevices(backend string, left []Device, want int) error {
	text := fmt.Sprintf("%s has %d devices, and at least %d are required", backend, len(left), want)
	if len(left) > 0 {
		text += "; these are left:"
	}
	for _, d := range left {
		text += fmt.Sprintf("\n  %s:%d  %s", backend, d.Index, d.identity())
	}
	return errors.New(text)
}

func (cfg Config) choose(backend string, all []Device) ([]Device, error) {
	if len(cfg.Devices) == 0 {
		return all, nil
	}
	var chosen []Device
	for _, i := range lo.Uniq(cfg.Devices) {
		if i < 0 || i >= len(all) {
			return nil, fmt.Errorf("there is no device %d; %s has %d", i, backend, len(all))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func (cfg Config) runOn(
	ctx context.Context, backend driver.Driver, all []Device, index int, cases []testCase, report *Report,
) (err error) {
	record := func(result Result) {
		result.Device = index
		report.add(result)
		if cfg.Progress != nil {
			cfg.Progress(result)
		}
	}

	// Holding the context open spares each case the making of a new one.
	needed := lo.Max(lo.Map(cases, func(c testCase, _ int) int { return c.memoryNeeded() }))
	anchor, busy, err := openIfFree(ctx, backend, all[index], needed)
	if busy != nil {
		report.Busy = append(report.Busy, *busy)
		record(Result{Name: busyCase, Status: Fail, Reason: busy.reason()})
		return err
	}
	if anchor != nil {
		defer func() { err = errors.Join(err, anchor.Close()) }()
	}
	for _, c := range cases {
		start := time.Now()
		result := cfg.runCase(ctx, backend, all, index, c)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		result.Name = c.name
		result.Elapsed = time.Since(start)
		record(result)
	}
	return nil
}

func (cfg Config) runCase(ctx context.Context, backend driver.Driver, all []Device, index int, c testCase) Result {
	neighbour, err := busyNeighbour(ctx, backend, all, index, c)
	switch {
	case err != nil:
		return Result{Status: Fail, Reason: fmt.Sprint("closing the second device: ", err)}
	case neighbour != nil:
		return Result{Status: Skip, Reason: fmt.Sprintf("it also needs device %d, which is busy", neighbour.Device)}
	case c.isolated && !cfg.InProcess:
		return cfg.runInChild(ctx, backend.Name(), c, index)
	default:
		return cfg.runHere(ctx, c, index)
	}
}
