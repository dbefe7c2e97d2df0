package conformance

import (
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

// Group returns the part of the name before the slash.
func (r Result) Group() string {
	group, _, _ := strings.Cut(r.Name, "/")
	return group
}

// A Device is one that the suite ran on.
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
