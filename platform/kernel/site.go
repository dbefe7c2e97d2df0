package kernel

import (
	"fmt"
	"runtime"
	"strings"
)

// A Site is a place in a Go program, kept as raw program counters: taking one
// is cheap, and the cost of naming it is paid only for a report.
type Site struct{ pcs [10]uintptr }

// Here returns the site of the call to the function that calls it.
func Here() Site {
	var s Site
	runtime.Callers(3, s.pcs[:])
	return s
}

// Frame returns the innermost frame outside Reprise's own plumbing, which is
// the line that its user wrote. It is the zero Frame if there is none.
func (s Site) Frame() runtime.Frame {
	frames := runtime.CallersFrames(s.pcs[:])
	for {
		frame, more := frames.Next()
		if !plumbing(frame.Function) {
			return frame
		}
		if !more {
			return runtime.Frame{}
		}
	}
}

// String returns the file and line of [Site.Frame].
func (s Site) String() string {
	frame := s.Frame()
	if frame.File == "" {
		return "an unknown site"
	}
	return fmt.Sprintf("%s:%d", frame.File, frame.Line)
}

func plumbing(function string) bool {
	name, ours := strings.CutPrefix(function, "github.com/reprise/reprise/")
	pkg, _, _ := strings.Cut(name, ".")
	return ours && (pkg == "platform" || pkg == "ops" || pkg == "runner" || pkg == "syncgate" || pkg == "collective" || pkg == "triton" ||
		strings.HasPrefix(pkg, "internal/") && !strings.HasSuffix(pkg, "_test"))
}
