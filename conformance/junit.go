package conformance

import (
	"encoding/xml"
	"fmt"
	"io"
	"time"

	"github.com/samber/lo"
)

type junitSuites struct {
	XMLName xml.Name     `xml:"testsuites"`
	Suites  []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name       string          `xml:"name,attr"`
	Tests      int             `xml:"tests,attr"`
	Failures   int             `xml:"failures,attr"`
	Skipped    int             `xml:"skipped,attr"`
	Seconds    string          `xml:"time,attr"`
	Host       string          `xml:"hostname,attr,omitempty"`
	Started    string          `xml:"timestamp,attr,omitempty"`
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
	Type    string `xml:"type,attr,omitempty"`
}

// WriteJUnit writes the report as JUnit XML, with a suite for each device.
func (r Report) WriteJUnit(w io.Writer) error {
	var all junitSuites
	for _, results := range lo.PartitionBy(r.Cases, func(c Result) int { return c.Device }) {
		all.Suites = append(all.Suites, r.junitSuite(results))
	}
	encoded, err := xml.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, encoded)
	return err
}

// junitSuite takes the results of one device.
func (r Report) junitSuite(results []Result) junitSuite {
	t := tally(results)
	suite := junitSuite{
		Name:       fmt.Sprintf("%s:%d", r.Backend, results[0].Device),
		Tests:      len(results),
		Failures:   t.Failed,
		Skipped:    t.Skipped,
		Seconds:    seconds(lo.SumBy(results, func(c Result) time.Duration { return c.Elapsed })),
		Host:       r.Host,
		Properties: append(r.deviceProperties(results[0]), r.machineProperties()...),
	}
	if !r.Started.IsZero() {
		suite.Started = r.Started.UTC().Format("2006-01-02T15:04:05") // JUnit's schema allows no zone
	}
	for _, c := range results {
		reason := &junitReason{Message: c.Reason, Type: lo.Ternary(c.Name == busyCase, string(VerdictBusy), "")}
		suite.Cases = append(suite.Cases, junitCase{
			Name: c.Name, Class: suite.Name, Seconds: seconds(c.Elapsed),
			Failure: lo.Ternary(c.Status == Fail, reason, nil), Skipped: lo.Ternary(c.Status == Skip, reason, nil),
		})
	}
	return suite
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }

// deviceProperties describes the device of a suite, given its first result.
func (r Report) deviceProperties(first Result) []junitProperty {
	if first.Name == unmadeRunCase { // the run could not be made, which is no one device's failure
		return lo.Map(r.Devices, func(d Device, _ int) junitProperty {
			return junitProperty{fmt.Sprint("device.", d.Index), d.identity()}
		})
	}
	d, ok := lo.Find(r.Devices, func(d Device) bool { return d.Index == first.Device })
	if !ok {
		return nil
	}
	properties := []junitProperty{{"name", d.Name}, {"uuid", d.UUID}, {"driver", d.DriverVersion}, {"pci", d.PCI}}
	if health, ok := healthOf(r.Survey, d.Index); ok {
		properties = append(properties, junitProperty{"health", health.String()})
	}
	return properties
}

func (r Report) machineProperties() []junitProperty {
	properties := []junitProperty{
		{"verdict", string(r.Verdict)},
		{"reprise_version", r.Version},
		{"kernel_driver_version", r.KernelDriver},
	}
	for _, l := range r.Libraries {
		properties = append(properties, junitProperty{"library." + l.Name, describeLibrary(l)})
	}
	return properties
}
