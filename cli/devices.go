package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/platform/driver"
)

type devicesReport struct {
	Backends []backendReport `json:"backends"`
}

type backendReport struct {
	Name  string       `json:"name"`
	State driver.State `json:"state"`
	// Detail is the next step, followed by the cause. It is empty for a backend that is ready.
	Detail  string               `json:"detail"`
	Devices []conformance.Device `json:"devices"`
	driver.Survey

	advice string
}

func (a *app) devicesCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "devices",
		Short: "Show each backend's state and devices, and what to do about a problem",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			drivers, err := backends.Config{Backend: a.backend, Drivers: a.Drivers}.Candidates()
			if err != nil {
				return asUsageError(err)
			}
			var report devicesReport
			for _, d := range drivers {
				report.Backends = append(report.Backends, describeBackend(d))
			}
			// Surveys come last, since the libraries that one opens could clash with another's runtime.
			for i, d := range drivers {
				if s, ok := d.(driver.Surveyor); ok {
					report.Backends[i].Survey = s.Survey()
				}
			}
			if asJSON {
				return writeJSON(a.Stdout, report)
			}
			for _, b := range report.Backends {
				b.write(a.Stdout)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return cmd
}

func describeBackend(d driver.Driver) backendReport {
	infos, err := d.Devices()
	report := backendReport{Name: d.Name(), State: driver.Ready}
	report.Devices = lo.Map(infos, func(info driver.Info, i int) conformance.Device {
		return conformance.Device{Index: i, Info: info}
	})
	if why, ok := errors.AsType[*driver.UnavailableError](err); ok {
		report.State = why.State
		report.advice = why.Advice
		report.Detail = why.Advice
		if why.Err != nil {
			report.Detail += fmt.Sprintf(" (%v)", why.Err)
		}
	} else if err != nil {
		report.State = driver.Broken
		report.advice = err.Error()
		report.Detail = err.Error()
	}
	return report
}

func (b backendReport) write(w io.Writer) {
	printf(w, "%s: %s\n", b.Name, b.State)
	row := func(label, text string) { printf(w, "  %-12s %s\n", label, text) }
	for _, d := range b.Devices {
		gibibytes := float64(d.Memory) / (1 << 30)
		summary := fmt.Sprintf("%s, %s, warp %d, %.1f GiB", d.Name, d.Architecture, d.WarpSize, gibibytes)
		if d.Multiprocessors > 0 {
			unit := lo.Ternary(d.Multiprocessors == 1, "multiprocessor", "multiprocessors")
			summary += fmt.Sprintf(", %d %s", d.Multiprocessors, unit)
		}
		row(fmt.Sprint("device ", d.Index), summary)
		driverVersion := "driver " + d.DriverVersion
		if b.KernelDriver != "" {
			driverVersion += fmt.Sprintf(" (%s)", b.KernelDriver)
		}
		row("", strings.Join(lo.Compact([]string{d.UUID, d.PCI, driverVersion}), ", "))
		if health, ok := lo.Find(b.Health, func(h driver.Health) bool { return h.Device == d.Index }); ok {
			for line := range strings.SplitSeq(health.String(), "\n") {
				row("", line)
			}
		}
	}
	if len(b.Devices) == 0 && b.KernelDriver != "" {
		row("kernel", "driver "+b.KernelDriver)
	}
	for _, variable := range b.Variables {
		row("variable", variable)
	}
	for i, l := range b.Libraries {
		exists := lo.SomeBy(l.Tried, func(a driver.Attempt) bool { return a.Outcome != "not found" })
		failure := lo.Ternary(exists, "found, but of no use", "not found")
		row(l.Name, lo.CoalesceOrEmpty(strings.TrimSpace(l.Path+" "+l.Version), failure))
		for _, attempt := range l.Tried {
			// For an optional library, only a file that exists but cannot be used is worth showing.
			if attempt.Outcome != "loaded" && (i == 0 || attempt.Outcome != "not found") {
				row("", fmt.Sprintf("tried %s: %s", attempt.Path, attempt.Outcome))
			}
		}
	}
	if b.State != driver.Ready {
		row("next step", lo.Ternary(len(b.Libraries) > 0 && b.Libraries[0].Path == "", b.advice, b.Detail))
	}
}
