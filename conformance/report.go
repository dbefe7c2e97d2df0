package conformance

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/reprise/reprise/platform/driver"
)

// A Status is how a case ended.
type Status string

// The statuses.
const (
	Pass Status = "pass"
	Fail Status = "fail"
	Skip Status = "skip"
)

// A Result is one case on one device.
type Result struct {
	Name   string `json:"name"`
	Device int    `json:"device"`
	Status Status `json:"status"`
	// Reason says what failed, which capability is disclaimed, or what a soak did.
	Reason  string        `json:"reason"`
	Elapsed time.Duration `json:"-"`
}

// MarshalJSON gives Elapsed as "seconds". Decoding leaves Elapsed zero, so that the results of two runs compare equal.
func (r Result) MarshalJSON() ([]byte, error) {
	type fields Result // without this method
	return json.Marshal(struct {
		fields
		Seconds float64 `json:"seconds"`
	}{fields(r), r.Elapsed.Round(time.Microsecond).Seconds()})
}

// Group returns the part of the name before the slash.
func (r Result) Group() string {
	group, _, _ := strings.Cut(r.Name, "/")
	return group
}

// A Device is one that the suite was to run on or, if there were fewer than [Config.MinDevices], one that is left.
type Device struct {
	Index int `json:"index"`
	driver.Info
}

// A Report is the outcome of a run.
type Report struct {
	Backend string   `json:"backend"`
	Devices []Device `json:"devices"`
	Tally
	Cases []Result `json:"cases"`

	Verdict Verdict `json:"verdict"`
	// Busy lists the devices that were too full to test. Each also has one failed case, device/has-free-memory.
	Busy []BusyDevice `json:"busy"`

	// Host is the machine's name, and Version is Reprise's.
	Host    string `json:"host"`
	Version string `json:"reprise_version"`
	// Started and Finished are in UTC.
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
	// Survey has the kernel's driver, the libraries and the devices' health, as they were after the last case.
	driver.Survey
}

// A Verdict says what to do with a machine.
type Verdict string

// The verdicts.
const (
	// VerdictPass means that every device was tested, and no case failed.
	VerdictPass Verdict = "pass"
	// VerdictFail means that a case failed on a device that was tested, or that the run could not be made.
	VerdictFail Verdict = "fail"
	// VerdictBusy means that a device was too full to test, and nothing failed on the others. Run again later.
	VerdictBusy Verdict = "busy"
)

// A BusyDevice had too little free memory for the selected cases, so none ran on it.
type BusyDevice struct {
	Device int `json:"device"`
	// Free and Needed are in bytes. Free is nil if it is not known, which can happen only with NoContext.
	Free   *int `json:"free_bytes"`
	Needed int  `json:"needed_bytes"`
	// NoContext means that the device was too full to open. Needed then includes room for a context.
	NoContext bool `json:"no_context,omitempty"`
}

func (r Report) verdict(runErr error) Verdict {
	switch {
	case runErr != nil || r.Failed > len(r.Busy):
		return VerdictFail
	case len(r.Busy) > 0:
		return VerdictBusy
	default:
		return VerdictPass
	}
}

// A Tally counts cases by status.
type Tally struct {
	Passed  int `json:"passed"`
	Failed  int `json:"failed"`
	Skipped int `json:"skipped"`
}

func (t *Tally) count(s Status) {
	switch s {
	case Pass:
		t.Passed++
	case Skip:
		t.Skipped++
	case Fail:
		t.Failed++
	}
}

func (r *Report) add(result Result) {
	r.count(result.Status)
	r.Cases = append(r.Cases, result)
}
