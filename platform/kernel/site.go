package kernel

import (
	"fmt"
	"runtime"
	"slices"
)

// A Site is a place in a Go program, kept as raw program counters: taking one
// is cheap, and the cost of naming it is paid only for a report.
type Site struct{ pcs [10]uintptr }

// Here returns the site of the call to the function that calls it. If that call is Reprise's own,
// the site is the nearest call on the stack that its user made, however far up that is.
func Here() Site {
	const skipped = 3 // runtime.Callers, Here and its caller
	var nearest Site
	count := runtime.Callers(skipped, nearest.pcs[:])

	// A site holds only a few frames. Look further up only if all of them are plumbing.
	site := nearest
	for skip := skipped + count; site.userPC() == 0; skip += count {
		if count < len(site.pcs) {
			return nearest // the stack has ended
		}
		site = Site{}
		count = runtime.Callers(skip, site.pcs[:])
	}
	return site
}

// userPC returns the innermost program counter that is not in plumbing, or 0 if there is none.
func (s *Site) userPC() uintptr {
	i := slices.IndexFunc(s.pcs[:], func(pc uintptr) bool { return pc == 0 || !inPlumbing(pc) })
	if i < 0 {
		return 0
	}
	return s.pcs[i]
}

// Frame returns the innermost frame outside Reprise's own plumbing and Go's standard
// library, which is the line that its user wrote. It is the zero Frame if there is none.
func (s Site) Frame() runtime.Frame {
	pc := s.userPC()
	if pc == 0 {
		return runtime.Frame{}
	}
	return frameAt(pc)
}

// String returns the file and line of [Site.Frame].
func (s Site) String() string {
	frame := s.Frame()
	if frame.File == "" {
		return "an unknown site"
	}
	return fmt.Sprintf("%s:%d", frame.File, frame.Line)
}

// frameAt names one result of [runtime.Callers], which gives even an inlined call its own.
func frameAt(pc uintptr) runtime.Frame {
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	return frame
}
