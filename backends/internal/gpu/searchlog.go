//go:build cgo && (cuda || rocm)

package gpu

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/platform/driver"
)

// A searchLog records what happened at each place where a library was looked for.
type searchLog []attempt

type attempt struct {
	path string
	err  error // nil where the library was found
}

const notFound = "not found"

var errUnset = errors.New("the variable is not set")

func (a attempt) outcome() string {
	noSuchFile := a.path + ": cannot open shared object file: No such file"
	switch {
	case a.err == nil:
		return "loaded"
	case errors.Is(a.err, errUnset), strings.HasPrefix(a.err.Error(), noSuchFile):
		return notFound
	default:
		return strings.TrimPrefix(a.err.Error(), a.path+": ")
	}
}

func (t searchLog) includes(path string) bool {
	return slices.ContainsFunc(t, func(a attempt) bool { return a.path == path })
}

// err returns nil if the searchLog ends at the library, and otherwise all that went wrong.
func (t searchLog) err() error {
	if len(t) > 0 && t[len(t)-1].err == nil {
		return nil
	}
	return searchError(t)
}

type searchError searchLog

func (t searchError) Error() string {
	lines := make([]string, len(t))
	for i, a := range t {
		lines[i] = fmt.Sprintf("%s: %s", a.path, a.outcome())
	}
	return "tried " + strings.Join(lines, "; ")
}

// Unwrap returns each attempt's error.
func (t searchError) Unwrap() []error {
	errs := make([]error, len(t))
	for i, a := range t {
		errs[i] = a.err
	}
	return errs
}

func (t searchLog) report(l Library) driver.Library {
	report := driver.Library{Name: l.Name}
	for _, a := range t {
		report.Tried = append(report.Tried, driver.Attempt{Path: a.path, Outcome: a.outcome()})
	}
	return report
}
