package platform

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/reprise/reprise/internal/assertion"
	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform/kernel"
)

// An AssertionError reports assertions that failed in kernels. Its kind is [ErrAssertion]. The
// device is unharmed, and the failed call's outputs hold whatever its kernels went on to write.
type AssertionError struct {
	// Failures holds up to [Debug.StoredFailures] for each device, and Total counts them all. It can
	// be empty, if some sixty other launches had failed and not yet been heard of.
	Failures []AssertionFailure
	Total    int

	debug Debug
	first AssertionFailure // the launch alone
}

// An AssertionFailure is one thread's failed assertion.
type AssertionFailure struct {
	kernel.Failure
	Device *Device
	Launch Launch
	// Graph names the graph that was being replayed, and is empty for an eager launch.
	Graph string
}

func (e *AssertionError) add(d *Device, tally assertion.Tally) {
	public := func(f assertion.Failure) AssertionFailure {
		return AssertionFailure{Failure: f.Failure, Device: d, Launch: newLaunch(f.Launch), Graph: f.Graph}
	}
	if e.Total == 0 && tally.Total > 0 {
		e.first = public(*tally.First)
	}
	for _, f := range tally.Stored {
		e.Failures = append(e.Failures, public(f))
	}
	e.Total += tally.Total
}

func (e *AssertionError) orNil() error {
	if e.Total == 0 {
		return nil
	}
	return e
}

// Unwrap returns the kind.
func (e *AssertionError) Unwrap() error { return ErrAssertion }

// Error is the report. Threads that failed one assertion in one launch share a paragraph.
func (e *AssertionError) Error() string {
	var w strings.Builder
	w.WriteString(ErrAssertion.Error())
	if e.Total > 1 {
		fmt.Fprintf(&w, " in %d threads", e.Total)
	}
	var paragraphs []string
	threads := map[string][]string{}
	for _, f := range e.Failures {
		p := e.paragraph(f)
		if threads[p] == nil {
			paragraphs = append(paragraphs, p)
		}
		threads[p] = append(threads[p], fmt.Sprintf("\n  thread    %s of block %s", coordinates(f.Thread), coordinates(f.Block)))
	}
	separator := ": "
	for _, p := range paragraphs {
		w.WriteString(separator + p + strings.Join(threads[p], ""))
		separator = "\nand: "
	}
	if len(e.Failures) == 0 {
		w.WriteString(e.launch(e.first))
	}
	if more := e.Total - len(e.Failures); more > 0 {
		fmt.Fprintf(&w, "\n%d failed beyond the %d stored; %s, which is %d, is the room that launches share.",
			more, len(e.Failures), settings.StoredFailures, e.debug.StoredFailures)
	}
	if e.debug.LaunchLog == On && e.debug.LaunchStacks != On {
		fmt.Fprintf(&w, "\nSet %s=on for the launch's stack.", settings.LaunchStacks)
	}
	return w.String()
}

func coordinates(d kernel.Dim3) string { return fmt.Sprintf("(%d, %d, %d)", d.X, d.Y, d.Z) }

func (e *AssertionError) paragraph(f AssertionFailure) string {
	return fmt.Sprintf("%s\n  expected  %s\n  at        %s:%d, in %s%s", f.Message, f.Condition, f.File, f.Line, path.Base(f.Function), e.launch(f))
}

func (e *AssertionError) launch(f AssertionFailure) string {
	var w strings.Builder
	fmt.Fprintf(&w, "\n  kernel    %s, on %s", cmp.Or(f.Launch.Name, "unknown"), f.Launch.Stream)
	verb := "launched"
	if f.Graph != "" {
		verb = "recorded"
		fmt.Fprintf(&w, ", in a replay of %s", f.Graph)
	}
	switch frame := f.Launch.Site.Frame(); {
	case f.Launch.Site != kernel.Site{}:
		fmt.Fprintf(&w, "\n  %s  at %v, in %s", verb, f.Launch.Site, path.Base(frame.Function))
		f.Launch.writeStack(&w, "            ")
	case e.debug.LaunchLog == Off:
		fmt.Fprintf(&w, "\n  %s  at an unknown site, since %s is off", verb, settings.LaunchLog)
	case f.Graph == "":
		fmt.Fprintf(&w, "\n  %s  at an unknown site: its log entry is gone; raise %s, which is %d", verb, settings.LaunchLogSize, e.debug.LaunchLogSize)
	}
	return w.String()
}
