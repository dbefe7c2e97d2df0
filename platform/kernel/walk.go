package kernel

import "sync"

// runtime.Callers would take nearly half of an eager launch's time, because it decodes each function's tables to find
// the next frame and the calls that were inlined. Following frame pointers takes a few nanoseconds a frame, but gives
// only return addresses, and so misses inlined calls. Here therefore asks runtime.Callers the first time that it meets
// a return address, and remembers the answer.

// A stackFrame is what a frame pointer points to.
type stackFrame struct {
	caller   *stackFrame
	returnPC uintptr
}

// frameSites maps a return address to the Site of the user's innermost call in its frame. That is the zero Site if the
// frame has only plumbing. It has at most two entries for each call in the program's code.
var frameSites sync.Map

// frameKey tells the frame that called Here from the rest, since that very call does not count.
func frameKey(f *stackFrame, first bool) uintptr {
	if first {
		return ^f.returnPC
	}
	return f.returnPC
}

// recallSite finds the site from the frame of Here, which may be nil. It fails at a frame that it has not met.
func recallSite(own *stackFrame) (_ Site, known bool) {
	for f := own; f != nil; f = f.caller {
		entry, known := frameSites.Load(frameKey(f, f == own))
		if !known {
			break
		}
		if site := entry.(Site); site.pc != 0 {
			return site, true
		}
	}
	return Site{}, false
}

// rememberSites shares out the results of [runtime.Callers] among the frames from that of Here outward, up to the
// user's.
//
// It stops at the runtime's own frames, and remembers only the one that ends a stack. Beyond the others, as in a
// callback from C, frame pointers may lead anywhere.
func rememberSites(own *stackFrame, calls []uintptr) {
	for f := own; f != nil && len(calls) > 0; f = f.caller {
		function := frameAt(f.returnPC).Function
		if function == "runtime.goexit" {
			frameSites.Store(frameKey(f, f == own), onlyPlumbing) // the stack ends here
		}
		if packageOf(function) == "runtime" {
			return
		}
		count := callsInFrame(f, calls)
		inFrame := calls[:count]
		calls = calls[count:]
		if f == own && count > 0 {
			inFrame = inFrame[1:]
		}
		site := firstUserSite(inFrame)
		if site.pc == 0 && len(calls) == 0 {
			return // the list may have been cut short within this frame
		}
		frameSites.Store(frameKey(f, f == own), site)
		if site.pc != 0 {
			return
		}
	}
}

// callsInFrame returns how many of the first calls are in the frame that f returns to. There are several if some were
// inlined. [runtime.Callers] leaves out the wrappers that the compiler makes, so there may be none.
func callsInFrame(f *stackFrame, calls []uintptr) int {
	entry := frameAt(f.returnPC).Entry
	for i, pc := range calls {
		call := frameAt(pc)
		own := i == 0 && pc == f.returnPC
		// A wrapper can be the next frame's function too, if what was inlined in it is recursive.
		inNextFrame := !own && f.caller != nil && pc == f.caller.returnPC
		if call.Entry != entry || inNextFrame {
			return i
		}
		if inlined := call.Func == nil; !inlined {
			return i + 1
		}
	}
	return len(calls)
}
