package conformance

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform/driver"
)

// unmadeRunCase names the failure that the command adds to the report of a run that could not be made.
const unmadeRunCase = "device/suite-runs"

func tally(results []Result) Tally {
	var t Tally
	for _, r := range results {
		t.count(r.Status)
	}
	return t
}

// WriteText writes each case with its duration, and then the machine, a table by group, each failure and the verdict.
func (r Report) WriteText(w io.Writer) error {
	var text strings.Builder
	r.writeCases(&text)
	r.writeMachine(&text)
	r.writeGroups(&text)
	r.writeFailures(&text)
	fmt.Fprintf(&text, "\nverdict: %s\n%d passed, %d failed, %d skipped\n", r.Verdict, r.Passed, r.Failed, r.Skipped)
	_, err := io.WriteString(w, text.String())
	return err
}

// writeTable aligns rows whose cells are separated by tabs.
func writeTable(text *strings.Builder, rows []string) {
	table := tabwriter.NewWriter(text, 0, 0, 3, ' ', 0)
	_, _ = io.WriteString(table, strings.Join(rows, "\n")+"\n") // a strings.Builder takes every write
	_ = table.Flush()
}

// writeCases writes a row for each case, with a column for each device.
func (r Report) writeCases(text *strings.Builder) {
	ran := lo.Reject(r.Cases, func(c Result, _ int) bool { return c.Name == unmadeRunCase || c.Name == busyCase })
	if len(ran) == 0 {
		return
	}
	devices := lo.UniqMap(ran, func(c Result, _ int) int { return c.Device })
	heading := "case"
	for _, index := range devices {
		heading += fmt.Sprintf("\t%s:%d", r.Backend, index)
	}
	rows := []string{heading}
	for _, results := range lo.PartitionBy(ran, func(c Result) string { return c.Name }) {
		row := results[0].Name
		for _, c := range results {
			row += fmt.Sprintf("\t%s %ss", c.Status, seconds(c.Elapsed))
		}
		rows = append(rows, row)
	}
	writeTable(text, rows)
	text.WriteString("\n")
}

func (r Report) writeMachine(text *strings.Builder) {
	took := r.Finished.Sub(r.Started).Round(time.Millisecond)
	rows := []string{
		"host\t" + r.Host,
		fmt.Sprintf("started\t%s, and took %v", r.Started.Format(time.RFC3339), took),
		"reprise\t" + r.Version,
	}
	if r.KernelDriver != "" {
		rows = append(rows, "kernel driver\t"+r.KernelDriver)
	}
	for _, l := range r.Libraries {
		rows = append(rows, l.Name+"\t"+describeLibrary(l))
	}
	for _, d := range r.Devices {
		row := fmt.Sprintf("%s:%d\t%s, driver %s", r.Backend, d.Index, d.identity(), d.DriverVersion)
		if r.KernelDriver != "" {
			row += fmt.Sprintf(" (%s)", r.KernelDriver)
		}
		if health, ok := healthOf(r.Survey, d.Index); ok {
			row += "\n\t" + strings.ReplaceAll(health.String(), "\n", "\n\t")
		}
		rows = append(rows, row)
	}
	writeTable(text, rows)
}

func (r Report) writeGroups(text *strings.Builder) {
	rows := []string{"\ngroup\tpassed\tfailed\tskipped"}
	for _, group := range lo.PartitionBy(r.Cases, Result.Group) {
		t := tally(group)
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d\t%d", group[0].Group(), t.Passed, t.Failed, t.Skipped))
	}
	writeTable(text, rows)
}

func (r Report) writeFailures(text *strings.Builder) {
	for _, c := range r.Cases {
		if c.Status != Fail {
			continue
		}
		label := lo.Ternary(c.Name == busyCase, "BUSY", "FAIL")
		where := lo.Ternary(c.Name == unmadeRunCase, r.Backend, fmt.Sprintf("%s:%d", r.Backend, c.Device))
		indented := strings.ReplaceAll(c.Reason, "\n", "\n    ")
		fmt.Fprintf(text, "\n%s %s on %s\n    %s\n", label, c.Name, where, indented)
	}
}

// identity returns what tells the device from others in the machine.
func (d Device) identity() string {
	return strings.Join(lo.Compact([]string{d.Name, d.UUID, d.PCI}), ", ")
}

func describeLibrary(l driver.Library) string {
	if l.Path == "" {
		return "none"
	}
	return strings.TrimSpace(fmt.Sprintf("%s (%s)", l.Version, lo.CoalesceOrEmpty(l.File, l.Path)))
}
