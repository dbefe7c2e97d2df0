package platform

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/internal/order"
	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform/ir"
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
}

func newLaunch(e launchlog.Entry) Launch {
	l := Launch{Name: e.Name, Stream: e.Stream, Site: e.Site}
	for frames, more := runtime.CallersFrames(e.Stack), len(e.Stack) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		l.Stack = append(l.Stack, frame)
	}
	return l
}

func (l Launch) String() string { return fmt.Sprintf("%s on %s, from %v", l.Name, l.Stream, l.Site) }

// writeStack writes the frames from the user's line outward.
func (l Launch) writeStack(w *strings.Builder, indent string) {
	own := l.Site.Frame()
	from := slices.IndexFunc(l.Stack, func(f runtime.Frame) bool { return f.Function == own.Function && f.Line == own.Line })
	for _, f := range l.Stack[max(from, 0):] {
		fmt.Fprintf(w, "\n%s%s\n%[1]s    %[3]s:%d", indent, f.Function, f.File, f.Line)
	}
}

// stack returns the caller's stack, if the settings ask for it.
func (d *openDevice) stack() []uintptr {
	if d.log == nil || d.platform.cfg.Debug.LaunchStacks != On {
		return nil
	}
	pcs := make([]uintptr, 64)
	return slices.Clone(pcs[:runtime.Callers(2, pcs)])
}

func entryOf(n *ir.Node) launchlog.Entry {
	return launchlog.Entry{Name: n.Label(), Site: n.Site, Stack: n.Stack}
}

// replayEntry sums a graph up as one entry, with the site of its first node.
func replayEntry(g *ir.Graph, site kernel.Site) *launchlog.Entry {
	const shown = 3
	var labels []string
	for i := range g.Nodes[:min(len(g.Nodes), shown)] {
		labels = append(labels, g.Nodes[i].Label())
	}
	if len(g.Nodes) > shown {
		labels = append(labels, fmt.Sprintf("%d more", len(g.Nodes)-shown))
	}
	if len(g.Nodes) > 0 {
		site = g.Nodes[0].Site
	}
	return &launchlog.Entry{Name: fmt.Sprintf("a replay of %s (%s)", g.Name, strings.Join(labels, ", ")), Site: site}
}

// A turnstile lets work through one piece at a time, under [Debug.SyncLaunches].
type turnstile struct {
	turn chan struct{}
	// The work that went through last, until it is seen to have finished.
	pending order.Use
	suspect atomic.Pointer[launchlog.Entry]
}

// pass submits work that has the device to itself, and waits for it. That wait is no fault of
// the step's, so the gate does not hear of it.
func (t *turnstile) pass(ctx context.Context, work launchlog.Entry, s *Stream, submit func() (order.Use, error)) (err error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := t.pending.Wait(ctx); err != nil { // its own wait may have been cancelled
		return err
	}
	work.Stream = s.name
	t.suspect.Store(&work)
	if t.pending, err = submit(); err == nil {
		if err := t.pending.Wait(ctx); err != nil {
			return err
		}
	}
	t.suspect.Store(nil)
	return err
}

// A LostError is the first cause of a device's loss. Its kind is [ErrDeviceLost].
type LostError struct {
	Device string
	Cause  error
	// Launches holds the last few before the loss was seen, oldest first.
	Launches []Launch
	// Guilty is the one that was running alone, under [Debug.SyncLaunches], and otherwise nil.
	Guilty *Launch

	debug Debug
}

func (d *openDevice) explainLoss(cause error) error {
	const shown = 8
	e := &LostError{Device: d.name, Cause: cause, debug: d.Debug()}
	for _, entry := range d.log.Last(shown) {
		e.Launches = append(e.Launches, newLaunch(entry))
	}
	if d.turnstile != nil {
		if suspect := d.turnstile.suspect.Load(); suspect != nil {
			e.Guilty = new(newLaunch(*suspect))
		}
	}
	return e
}

func (e *LostError) Error() string {
	var w strings.Builder
	fmt.Fprintf(&w, "%s: %v, restart the process: %v", e.Device, ErrDeviceLost, e.Cause)
	if e.debug.LaunchLog == Off {
		fmt.Fprintf(&w, "\nThe last launches are unknown, since %s is off.", settings.LaunchLog)
	}
	if len(e.Launches) > 0 {
		w.WriteString("\nThe last launches, oldest first:")
	}
	for _, l := range e.Launches {
		fmt.Fprintf(&w, "\n  %v", l)
	}
	switch {
	case e.Guilty != nil:
		fmt.Fprintf(&w, "\nEach was waited for, so the guilty one is %v", e.Guilty)
		e.Guilty.writeStack(&w, "  ")
	case e.debug.SyncLaunches == On:
		w.WriteString("\nEach had finished, so the fault is in other work.")
	case len(e.Launches) > 0:
		fmt.Fprintf(&w, "\nA fault shows late; set %s=on to learn which launch made it.", settings.SyncLaunches)
	}
	return w.String()
}

// Unwrap returns the cause, and the kind.
func (e *LostError) Unwrap() []error { return []error{e.Cause, ErrDeviceLost} }
