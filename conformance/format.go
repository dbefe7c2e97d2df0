package conformance

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/samber/lo"
)

func tally(results []Result) Tally {
	var t Tally
	for _, r := range results {
		t.count(r.Status)
	}
	return t
}

// WriteText writes the devices, a table by group, and each failure.
func (r Report) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, d := range r.Devices {
		fmt.Fprintf(&text, "%s:%d  %s, %s, driver %s\n", r.Backend, d.Index, d.Name, d.UUID, d.DriverVersion)
	}
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "\ngroup\tpassed\tfailed\tskipped")
	for _, group := range lo.PartitionBy(r.Cases, Result.Group) {
		t := tally(group)
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", group[0].Group(), t.Passed, t.Failed, t.Skipped)
	}
	_ = table.Flush() // a strings.Builder takes every write
	for _, c := range r.Cases {
		if c.Status == Fail {
			indented := strings.ReplaceAll(c.Reason, "\n", "\n    ")
			fmt.Fprintf(&text, "\nFAIL %s on %s:%d\n    %s\n", c.Name, r.Backend, c.Device, indented)
		}
	}
	fmt.Fprintf(&text, "\n%d passed, %d failed, %d skipped\n", r.Passed, r.Failed, r.Skipped)
	_, err := io.WriteString(w, text.String())
	return err
}

type junitSuites struct {
	XMLName xml.Name     `xml:"testsuites"`
	Suites  []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name       string          `xml:"name,attr"`
	Tests      int             `xml:"tests,attr"`
	Failures   int             `xml:"failures,attr"`
	Skipped    int             `xml:"skipped,attr"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Name    string       `xml:"name,attr"`
	Class   string       `xml:"classname,attr"`
	Seconds string       `xml:"time,attr"`
	Failure *junitReason `xml:"failure"`
	Skipped *junitReason `xml:"skipped"`
}

type junitReason struct {
	Message string `xml:"message,attr"`
}

// WriteJUnit writes the report as JUnit XML, with a suite for each device.
func (r Report) WriteJUnit(w io.Writer) error {
	var all junitSuites
	for _, on := range lo.PartitionBy(r.Cases, func(c Result) int { return c.Device }) {
		t := tally(on)
		suite := junitSuite{
			Name:     fmt.Sprintf("%s:%d", r.Backend, on[0].Device),
			Tests:    len(on),
			Failures: t.Failed,
			Skipped:  t.Skipped,
		}
		if d, ok := lo.Find(r.Devices, func(d Device) bool { return d.Index == on[0].Device }); ok {
			suite.Properties = []junitProperty{{"name", d.Name}, {"uuid", d.UUID}, {"driver", d.DriverVersion}}
		}
		for _, c := range on {
			reason := &junitReason{c.Reason}
			suite.Cases = append(suite.Cases, junitCase{
				Name: c.Name, Class: suite.Name, Seconds: fmt.Sprintf("%.3f", c.Elapsed.Seconds()),
				Failure: lo.Ternary(c.Status == Fail, reason, nil), Skipped: lo.Ternary(c.Status == Skip, reason, nil),
			})
		}
		all.Suites = append(all.Suites, suite)
	}
	encoded, err := xml.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, encoded)
	return err
}
