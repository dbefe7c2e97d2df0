package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/platform/driver"
)

type conformanceFlags struct {
	cfg              conformance.Config
	run, junit, host string
	list, json       bool
}

// validate names the first flag whose value is wrong.
func (f conformanceFlags) validate() error {
	switch {
	case f.cfg.Timeout <= 0:
		return fmt.Errorf("--timeout must be positive, and is %v", f.cfg.Timeout)
	case f.cfg.Soak < 0:
		return fmt.Errorf("--soak cannot be negative, and is %v", f.cfg.Soak)
	case f.cfg.MinDevices < 0:
		return fmt.Errorf("--min-devices cannot be negative, and is %d", f.cfg.MinDevices)
	case lo.Min(f.cfg.Devices) < 0:
		return fmt.Errorf("--device cannot be negative, and has %d", lo.Min(f.cfg.Devices))
	case strings.ContainsFunc(f.host, unicode.IsControl):
		return fmt.Errorf("--host cannot have a line break or another control character, and is %q", f.host)
	}
	if err := f.cfg.Validate(); err != nil {
		return fmt.Errorf("--require: %w", err)
	}
	return nil
}

func (a *app) conformanceCommand() *cobra.Command {
	var f conformanceFlags
	cmd := &cobra.Command{
		Use:   "conformance",
		Short: "Run the conformance suite on every visible GPU",
		Long:  "Run the conformance suite on every visible GPU. The cpu and sim backends are used only when named.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An unset variable in a script must not turn the requirement off.
			if cmd.Flags().Changed("require") && len(f.cfg.Require) == 0 {
				return usageError{errors.New("--require names no library")}
			}
			return a.conformance(cmd.Context(), f)
		},
	}
	flags := cmd.Flags()
	flags.IntSliceVar(&f.cfg.Devices, "device", nil, "run on these devices only, by index")
	flags.IntVar(&f.cfg.MinDevices, "min-devices", 1, "fail unless there are this many devices")
	flags.StringSliceVar(&f.cfg.Require, "require", nil,
		"fail unless these `libraries` work: any of blas, collectives and compiler")
	flags.DurationVar(&f.cfg.Timeout, "timeout", conformance.DefaultTimeout, "the time limit for each case")
	flags.DurationVar(&f.cfg.Soak, "soak", 0,
		"then keep each device under stress for this long; add --run soak to do only that")
	flags.StringVar(&f.run, "run", "", "run the cases whose names match this `regexp`")
	flags.BoolVar(&f.list, "list", false, "list the cases, and run none")
	flags.BoolVar(&f.json, "json", false, "print the report as JSON")
	flags.StringVar(&f.junit, "junit", "", "also write the report to this `file`, as JUnit XML")
	flags.StringVar(&f.host, "host", "", "the machine's `name` in the report (default: its host name)")
	return cmd
}

func (a *app) conformance(ctx context.Context, f conformanceFlags) (err error) {
	f.cfg.Run, err = regexp.Compile(f.run)
	if err != nil {
		return usageError{fmt.Errorf("--run: %w", err)}
	}
	if err := f.validate(); err != nil {
		return usageError{err}
	}
	if _, err := (backends.Config{Backend: a.backend, Drivers: a.Drivers}).Candidates(); err != nil {
		return asUsageError(err)
	}
	if f.list {
		return a.listCases(f)
	}
	var junit *os.File
	if f.junit != "" {
		junit, err = os.Create(f.junit)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, junit.Close()) }()
	}

	report, err := a.runSuite(ctx, f.cfg)
	report.Host = cmp.Or(f.host, report.Host)
	if ctx.Err() != nil {
		err = fmt.Errorf("the run was interrupted after %d cases", len(report.Cases))
	}
	if err != nil {
		// A run that could not be made must look like a failure to whatever reads only the report.
		report.Verdict = conformance.VerdictFail
		report.Failed++
		report.Cases = append(report.Cases, conformance.Result{
			Name: "device/suite-runs", Status: conformance.Fail, Reason: err.Error(),
		})
	} else {
		err = verdictError(report)
	}
	if f.json {
		err = errors.Join(err, writeJSON(a.Stdout, report))
	} else {
		printf(a.Stdout, "\n")
		err = errors.Join(err, report.WriteText(a.Stdout))
	}
	if junit != nil {
		err = errors.Join(err, report.WriteJUnit(junit))
	}
	return err
}

// verdictError says why a run that was made is no pass, or returns nil.
func verdictError(report conformance.Report) error {
	var problems []string
	busy := len(report.Busy)
	if report.Failed > busy {
		problems = append(problems, fmt.Sprintf("%d of %d cases failed", report.Failed-busy, len(report.Cases)-busy))
	}
	if busy > 0 {
		problems = append(problems, fmt.Sprintf("%d of %d devices were too busy to test", busy, len(report.Devices)))
	}
	if len(problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(problems, ", and "))
}

func (a *app) listCases(f conformanceFlags) error {
	names := conformance.List(f.cfg)
	switch {
	case len(names) == 0:
		return fmt.Errorf("no case matches %q", f.run)
	case f.json:
		return writeJSON(a.Stdout, names)
	}
	_, err := fmt.Fprintln(a.Stdout, strings.Join(names, "\n"))
	return err
}

func (a *app) runSuite(ctx context.Context, cfg conformance.Config) (conformance.Report, error) {
	choice, err := a.choose()
	if err == nil && !choice.Named && choice.Driver.Name() == cpu.Name {
		err = fmt.Errorf("there is no GPU to test, since %s; "+
			"build with -tags cuda or rocm, or name a backend with --backend", choice.Reason)
	}
	if err != nil {
		// The report still has to describe the machine.
		cfg.Driver = func() driver.Driver { return noBackend{a, err} }
		report, _ := conformance.Run(ctx, cfg) // it fails, for the same reason
		return report, err
	}
	name := choice.Driver.Name()
	cfg.Driver = func() driver.Driver { return choice.Driver }
	cfg.Code = a.ConformanceCode
	cfg.ChildArgs = []string{"conformance", "--backend", name, "--timeout", cfg.Timeout.String()}
	cfg.Progress = func(r conformance.Result) {
		reason, _, _ := strings.Cut(r.Reason, "\n")
		elapsed := r.Elapsed.Round(time.Millisecond)
		line := fmt.Sprintf("%s  %s:%d  %-48s %8v  %s", r.Status, name, r.Device, r.Name, elapsed, reason)
		printf(a.Stderr, "%s\n", strings.TrimSpace(line))
	}
	return conformance.Run(ctx, cfg)
}

// A noBackend stands for the backend when none could be chosen. It has no device, and surveys each candidate.
type noBackend struct {
	app *app
	err error
}

func (n noBackend) Name() string                    { return cmp.Or(n.app.backend, "none") }
func (n noBackend) Devices() ([]driver.Info, error) { return nil, n.err }
func (n noBackend) HasContext(int) (bool, error)    { return false, n.err }
func (n noBackend) Open(int) (driver.Device, error) { return nil, n.err }

func (n noBackend) Survey() driver.Survey {
	var all driver.Survey
	candidates, _ := backends.Config{Backend: n.app.backend, Drivers: n.app.Drivers}.Candidates() // checked earlier
	for _, candidate := range candidates {
		if surveyor, ok := candidate.(driver.Surveyor); ok {
			survey := surveyor.Survey()
			all.Variables = lo.Union(all.Variables, survey.Variables)
			all.Libraries = append(all.Libraries, survey.Libraries...)
			all.Health = append(all.Health, survey.Health...)
			all.KernelDriver = cmp.Or(all.KernelDriver, survey.KernelDriver)
		}
	}
	return all
}
