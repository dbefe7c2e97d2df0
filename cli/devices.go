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
				return setting(err)
			}
			report := devicesReport{lo.Map(drivers, func(d driver.Driver, _ int) backendReport { return examine(d) })}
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

func examine(d driver.Driver) backendReport {
	infos, err := d.Devices()
	report := backendReport{Name: d.Name(), State: driver.Ready}
	report.Devices = lo.Map(infos, func(info driver.Info, i int) conformance.Device { return conformance.Device{Index: i, Info: info} })
	if why, ok := errors.AsType[*driver.UnavailableError](err); ok {
		report.State, report.advice, report.Detail = why.State, why.Advice, why.Advice
		if why.Err != nil {
			report.Detail += fmt.Sprintf(" (%v)", why.Err)
		}
	} else if err != nil {
		report.State, report.advice, report.Detail = driver.Broken, err.Error(), err.Error()
	}
	return report
}

func (b backendReport) write(w io.Writer) {
	say(w, "%s: %s\n", b.Name, b.State)
	row := func(label, text string) { say(w, "  %-12s %s\n", label, text) }
	for _, d := range b.Devices {
		row(fmt.Sprint("device ", d.Index), fmt.Sprintf("%s, %s, warp %d, %.1f GiB", d.Name, d.Architecture, d.WarpSize, float64(d.Memory)/(1<<30)))
		row("", strings.Join(lo.Compact([]string{d.UUID, d.PCI, "driver " + d.DriverVersion}), ", "))
	}
	for _, variable := range b.Variables {
		row("variable", variable)
	}
	for i, l := range b.Libraries {
		there := lo.SomeBy(l.Tried, func(a driver.Attempt) bool { return a.Outcome != "not found" })
		row(l.Name, lo.CoalesceOrEmpty(strings.TrimSpace(l.Path+" "+l.Version), lo.Ternary(there, "found, but of no use", "not found")))
		for _, attempt := range l.Tried {
			// For an optional library, only a file that is there but of no use is news.
			if attempt.Outcome != "loaded" && (i == 0 || attempt.Outcome != "not found") {
				row("", fmt.Sprintf("tried %s: %s", attempt.Path, attempt.Outcome))
			}
		}
	}
	if b.State != driver.Ready {
		row("next step", lo.Ternary(len(b.Libraries) > 0 && b.Libraries[0].Path == "", b.advice, b.Detail))
	}
}
