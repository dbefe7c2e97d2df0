package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/backends/cpu"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/platform/driver"
)

type conformanceFlags struct {
	cfg        conformance.Config
	run, junit string
	list, json bool
}

func (a *app) conformanceCommand() *cobra.Command {
	var f conformanceFlags
	cmd := &cobra.Command{
		Use:   "conformance",
		Short: "Run the conformance suite on every visible GPU",
		Long:  "Run the conformance suite on every visible GPU. The cpu and sim backends are used only when named.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.conformance(cmd.Context(), f) },
	}
	flags := cmd.Flags()
	flags.IntSliceVar(&f.cfg.Devices, "device", nil, "run on these devices only, by index")
	flags.IntVar(&f.cfg.MinDevices, "min-devices", 1, "fail unless there are this many devices")
	flags.DurationVar(&f.cfg.Timeout, "timeout", conformance.DefaultTimeout, "the time limit for each case")
	flags.DurationVar(&f.cfg.Soak, "soak", 0,
		"then keep each device under stress for this long; add --run soak to do only that")
	flags.StringVar(&f.run, "run", "", "run the cases whose names match this `regexp`")
	flags.BoolVar(&f.list, "list", false, "list the cases, and run none")
	flags.BoolVar(&f.json, "json", false, "print the report as JSON")
	flags.StringVar(&f.junit, "junit", "", "also write the report to this `file`, as JUnit XML")
	return cmd
}

func (a *app) conformance(ctx context.Context, f conformanceFlags) (err error) {
	f.cfg.Run, err = regexp.Compile(f.run)
	if err != nil {
		return usageError{fmt.Errorf("--run: %w", err)}
	}
	negativeDevice := slices.ContainsFunc(f.cfg.Devices, func(i int) bool { return i < 0 })
	if f.cfg.Timeout <= 0 || f.cfg.Soak < 0 || f.cfg.MinDevices < 0 || negativeDevice {
		const advice = "--timeout must be positive, and --soak, --device and --min-devices cannot be negative"
		return usageError{errors.New(advice)}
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
	if ctx.Err() != nil {
		err = fmt.Errorf("the run was interrupted after %d cases", len(report.Cases))
	}
	if err != nil {
		// A run that could not be made must look like a failure to whatever reads only the report.
		report.Failed++
		report.Cases = append(report.Cases, conformance.Result{
			Name: "device/suite-runs", Status: conformance.Fail, Reason: err.Error(),
		})
	} else if report.Failed > 0 {
		err = fmt.Errorf("%d of %d cases failed", report.Failed, len(report.Cases))
	}
	if f.json {
		err = errors.Join(err, writeJSON(a.Stdout, report))
	} else if len(report.Devices) > 0 {
		printf(a.Stdout, "\n")
		err = errors.Join(err, report.WriteText(a.Stdout))
	}
	if junit != nil {
		err = errors.Join(err, report.WriteJUnit(junit))
	}
	return err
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
		return conformance.Report{Backend: cmp.Or(a.backend, "none"), Devices: []conformance.Device{}}, err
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
