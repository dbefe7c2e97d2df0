package platform

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform/kernel"
)

// An AssertionError reports assertions that failed in kernels. errors.Is(err, [ErrAssertion]) holds. The
// device is unharmed, and the failed call's outputs hold whatever its kernels went on to write.
type AssertionError struct {
	// Failures holds up to [Debug.StoredFailures] failures for each device, and Total counts them all. Failures can be
	// empty if the device's buffer was full, which takes about sixty other launches with unread failures.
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

func (e *AssertionError) add(d *Device, failures assert.Failures) {
	public := func(f assert.Failure) AssertionFailure {
		return AssertionFailure{Failure: f.Failure, Device: d, Launch: newLaunch(f.Launch), Graph: f.Graph}
	}
	if e.Total == 0 && failures.Total > 0 {
		e.first = public(*failures.First)
	}
	for _, f := range failures.Stored {
		e.Failures = append(e.Failures, public(f))
	}
	e.Total += failures.Total
}

func (e *AssertionError) orNil() error {
	if e.Total == 0 {
		return nil
	}
	return e
}

// Unwrap returns [ErrAssertion].
func (e *AssertionError) Unwrap() error { return ErrAssertion }

// Error is the report. Threads that failed one assertion in one launch share a paragraph.
func (e *AssertionError) Error() string {
	var text strings.Builder
	text.WriteString(ErrAssertion.Error())
	if e.Total > 1 {
		fmt.Fprintf(&text, " in %d threads", e.Total)
	}
	var paragraphs []string
	threads := map[string][]string{}
	for _, f := range e.Failures {
		p := e.paragraph(f)
		if threads[p] == nil {
			paragraphs = append(paragraphs, p)
		}
		thread := fmt.Sprintf("\n  thread    %s of block %s", coordinates(f.Thread), coordinates(f.Block))
		threads[p] = append(threads[p], thread)
	}
	separator := ": "
	for _, p := range paragraphs {
		text.WriteString(separator + p + strings.Join(threads[p], ""))
		separator = "\nand: "
	}
	if len(e.Failures) == 0 {
		text.WriteString(e.launch(e.first))
	}
	if more := e.Total - len(e.Failures); more > 0 {
		fmt.Fprintf(&text, "\n%d failed beyond the %d stored; %s, which is %d, is the room that launches share.",
			more, len(e.Failures), settings.StoredFailures, e.debug.StoredFailures)
	}
	if e.debug.LaunchLog == On && e.debug.LaunchStacks != On {
		fmt.Fprintf(&text, "\nSet %s=on for the launch's stack.", settings.LaunchStacks)
	}
	return text.String()
}

func coordinates(d kernel.Dim3) string { return fmt.Sprintf("(%d, %d, %d)", d.X, d.Y, d.Z) }

func (e *AssertionError) paragraph(f AssertionFailure) string {
	return fmt.Sprintf("%s\n  expected  %s\n  at        %s:%d, in %s%s",
		f.Message, f.Condition, f.File, f.Line, path.Base(f.Function), e.launch(f))
}

func (e *AssertionError) launch(f AssertionFailure) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n  kernel    %s, on %s", cmp.Or(f.Launch.Name, "unknown"), f.Launch.Stream)
	verb := "launched"
	if f.Graph != "" {
		verb = "recorded"
		fmt.Fprintf(&text, ", in a replay of %s", f.Graph)
	}
	for _, origin := range f.Launch.Origins {
		fmt.Fprintf(&text, "\n  origin    %s", origin)
	}
	switch frame := f.Launch.Site.Frame(); {
	case frame.File == "" && len(f.Launch.Origins) > 0: // the origin is all that is known
	case f.Launch.Site != kernel.Site{}:
		fmt.Fprintf(&text, "\n  %s  at %v, in %s", verb, f.Launch.Site, path.Base(frame.Function))
		f.Launch.writeStack(&text, "            ")
	case e.debug.LaunchLog == Off:
		fmt.Fprintf(&text, "\n  %s  at an unknown site, since %s is off", verb, settings.LaunchLog)
	case f.Graph == "":
		fmt.Fprintf(&text, "\n  %s  at an unknown site: its log entry is gone; raise %s, which is %d",
			verb, settings.LaunchLogSize, e.debug.LaunchLogSize)
	}
	return text.String()
}
