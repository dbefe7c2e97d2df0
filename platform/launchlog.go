package platform

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/platform/kernel"
)

// A Launch is a kernel's launch, a foreign call or a replay, as the launch log knows it.
type Launch struct {
	Name string
	// Stream names the stream and its device. For a launch in a graph it is that of the replay.
	Stream string
	// Site is the Go code that made or recorded it, and is zero if that is no longer known.
	Site kernel.Site
	// Stack is empty unless [Debug.LaunchStacks] is on.
	Stack []runtime.Frame
	// Origins has the labels that [WithOrigin] gave to a launch in a graph, such as a node of an ONNX model.
	Origins []string
}

func newLaunch(e launchlog.Entry) Launch {
	l := Launch{Name: e.Name, Stream: e.Stream, Site: e.Site, Origins: slices.Clone(e.Origins)}
	frames := runtime.CallersFrames(e.Stack)
	for more := len(e.Stack) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		l.Stack = append(l.Stack, frame)
	}
	return l
}

func (l Launch) String() string { return fmt.Sprintf("%s on %s, from %v", l.Name, l.Stream, l.Site) }

// writeStack writes the frames from the user's line outward.
func (l Launch) writeStack(text *strings.Builder, indent string) {
	own := l.Site.Frame()
	isOwn := func(f runtime.Frame) bool { return f.Function == own.Function && f.Line == own.Line }
	from := slices.IndexFunc(l.Stack, isOwn)
	for _, f := range l.Stack[max(from, 0):] {
		fmt.Fprintf(text, "\n%s%s\n%[1]s    %[3]s:%d", indent, f.Function, f.File, f.Line)
	}
}
