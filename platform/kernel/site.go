package kernel

import (
	"cmp"
	"fmt"
	"runtime"
)

// A Site is a line of a Go program, kept as a program counter: taking one is cheap, and the cost of naming it is paid
// only for a report. The zero Site is unknown.
type Site struct{ pc uintptr }

// onlyPlumbing is the site of a call with none of the user's code on its stack.
var onlyPlumbing = Site{^uintptr(0)}

// Here returns the site of the call to the function that calls it. If that call is Reprise's own,
// the site is the nearest call on the stack that its user made, however far up that is.
//
//go:noinline
func Here() Site {
	own := currentFrame()
	if site, known := recallSite(own); known {
		return site
	}
	const skipped = 2 // runtime.Callers and Here
	var room [32]uintptr
	pcs := room[:]
	for {
		count := runtime.Callers(skipped, pcs)
		calls := pcs[:count]
		// The first call is that of Here itself.
		site := firstUserSite(calls[min(1, count):])
		if site.pc != 0 || count < len(pcs) {
			rememberSites(own, calls)
			return cmp.Or(site, onlyPlumbing)
		}
		pcs = make([]uintptr, 2*len(pcs))
	}
}

// firstUserSite returns the innermost of the results of [runtime.Callers] that is not in plumbing, if any.
func firstUserSite(calls []uintptr) Site {
	for _, pc := range calls {
		if !inPlumbing(pc) {
			return Site{pc}
		}
	}
	return Site{}
}

// Frame returns the innermost frame outside Reprise's own packages and Go's standard library, which is the line that
// its user wrote. It is the zero Frame if there is none.
func (s Site) Frame() runtime.Frame {
	if s.pc == 0 || s == onlyPlumbing {
		return runtime.Frame{}
	}
	return frameAt(s.pc)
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
