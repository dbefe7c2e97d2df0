//go:build cgo && (cuda || rocm)

package gpu

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/platform/driver"
)

// A trail is what happened at each place that a library was looked for.
type trail []attempt

type attempt struct {
	path string
	err  error // nil where the library was found
}

const notFound = "not found"

var errUnset = errors.New("the variable is not set")

func (a attempt) outcome() string {
	switch {
	case a.err == nil:
		return "loaded"
	case errors.Is(a.err, errUnset), strings.HasPrefix(a.err.Error(), a.path+": cannot open shared object file: No such file"):
		return notFound
	default:
		return strings.TrimPrefix(a.err.Error(), a.path+": ")
	}
}

func (t trail) includes(path string) bool {
	return slices.ContainsFunc(t, func(a attempt) bool { return a.path == path })
}

// err returns nil if the trail ends at the library, and otherwise all that went wrong.
func (t trail) err() error {
	if len(t) > 0 && t[len(t)-1].err == nil {
		return nil
	}
	return trailError(t)
}

type trailError trail

func (t trailError) Error() string {
	lines := make([]string, len(t))
	for i, a := range t {
		lines[i] = fmt.Sprintf("%s: %s", a.path, a.outcome())
	}
	return "tried " + strings.Join(lines, "; ")
}

// Unwrap returns each attempt's error.
func (t trailError) Unwrap() []error {
	errs := make([]error, len(t))
	for i, a := range t {
		errs[i] = a.err
	}
	return errs
}

func (t trail) report(l Library) driver.Library {
	report := driver.Library{Name: l.Name}
	for _, a := range t {
		report.Tried = append(report.Tried, driver.Attempt{Path: a.path, Outcome: a.outcome()})
	}
	return report
}
