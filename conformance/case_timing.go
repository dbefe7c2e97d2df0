package conformance

import (
	"strings"
	"time"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/runner"
)

func timingCases() []testCase {
	noTimer := func(caps *driver.Capabilities) { caps.Timer = nil }
	// A simulator's profile would otherwise run nothing.
	notSimulated := func(caps *driver.Capabilities) { caps.Simulated = false }
	return []testCase{
		define("device/timer-as-declared", timerAsDeclared),
		define("device/timer-is-optional", timerAsDeclared).hiding(noTimer),
		define("device/events-time-the-device", eventsTimeTheDevice, async, mapped),
		define("device/events-are-timed-on-one-device", eventsAreTimedOnOneDevice, twoDevices),
		define("device/profile-leaves-no-trace", profileLeavesNoTrace, graphs, mapped).hiding(notSimulated),
	}
}

// timesEvents reports whether the backend has a timer. It is optional, and without it the error must say so.
func (t *caseEnv) timesEvents() bool {
	if t.caps.Timer == nil {
		_, err := t.stream.RecordTimed(t.ctx)
		t.errorIs(err, platform.ErrUnsupported)
	}
	return t.caps.Timer != nil
}

func (t *caseEnv) recordTimed(s *platform.Stream) *platform.Event {
	e, err := s.RecordTimed(t.ctx)
	t.noError(err)
	return e
}

func (t *caseEnv) since(start, end *platform.Event) time.Duration {
	t.noError(start.Wait(t.allowed()))
	t.noError(end.Wait(t.allowed()))
	elapsed, err := end.Since(start)
	t.noError(err)
	return elapsed
}

func timerAsDeclared(t *caseEnv) {
	if !t.timesEvents() {
		return
	}
	x := t.vector(1)
	start := t.recordTimed(t.stream)
	t.noError(t.do(t.stream, func(s *scope) { t.addInPlace(s, x, 1) }))

	// A timed event orders work as any other does, and outlives its stream.
	other := t.newStream()
	t.noError(other.After(t.ctx, t.recordTimed(t.stream)))
	end := t.recordTimed(other)
	other.Close()
	forward := t.since(start, end)
	backward := t.since(end, start)
	t.expect(forward > 0 && backward < 0, "a kernel took %v, and %v from its end to its start", forward, backward)

	_, err := end.Since(t.recordEvent(t.stream))
	t.errorIs(err, platform.ErrInvalid, "RecordTimed")
	_, err = end.Since(nil)
	t.errorIs(err, platform.ErrInvalid, "nil")
}

// The time must be the device's: the host records both events at once, and asks about them late.
func eventsTimeTheDevice(t *caseEnv) {
	if !t.timesEvents() {
		return
	}
	const pause = 20 * time.Millisecond
	b := t.newBarrier()
	began := time.Now()
	start := t.recordTimed(t.stream)
	t.noError(t.do(t.stream, b.enqueue))
	end := t.recordTimed(t.stream)
	t.noError(start.Wait(t.allowed()))
	_, err := end.Since(start)
	t.errorIs(err, platform.ErrNotReady)
	_, err = start.Since(end)
	t.errorIs(err, platform.ErrNotReady)

	time.Sleep(pause)
	b.release()
	t.noError(t.recordEvent(t.stream).Wait(t.allowed()))
	atMost := time.Since(began)
	time.Sleep(pause)

	// The two clocks may disagree a little.
	elapsed := t.since(start, end)
	t.expect(elapsed >= pause*9/10, "the stream was held up for %v, and the events are %v apart", pause, elapsed)
	t.expect(elapsed <= atMost*11/10, "the host saw both events within %v, and they are %v apart", atMost, elapsed)
}

func eventsAreTimedOnOneDevice(t *caseEnv) {
	if !t.timesEvents() {
		return
	}
	here := t.recordTimed(t.stream)
	there := t.recordTimed(t.otherDevice())
	_, err := there.Since(here)
	t.errorIs(err, platform.ErrInvalid, t.device.String())
}

func profileLeavesNoTrace(t *caseEnv) {
	x := t.vector(-5, 1)
	resident := t.vector(10, 20)
	host := t.pinned(platform.Float32, 2)
	t.noError(platform.WritePinned(host, []float32{7, 8}))
	call := runner.Call{Op: "step", Inputs: []*tensor{x}, Resident: []*tensor{resident}}
	call.Func = func(s *scope, in []*tensor) ([]*tensor, error) {
		t.addInPlace(s, in[0], 1)
		t.addInPlace(s, in[1], 1)
		s.Copy(host, in[1])
		out := s.Empty(platform.Float32, 2)
		if t.caps.GoBodies || t.compiles() {
			s.Launch(t.kernels.nonNegative, platform.Cover(2), out, in[0], 2) // this assertion fails
		}
		return []*tensor{out, t.sum(s, in[0], in[1])}, nil
	}
	r := t.newRunner(runner.Config{})
	profile, err := r.Profile(t.allowed(), t.stream, call)
	t.noError(err)

	timed := t.timesEvents()
	t.expect(profile.Timed == timed && (profile.Replay > 0) == timed, "want times only with a timer:\n%v", profile)
	t.expect(len(profile.Nodes) >= 4 && len(profile.Nodes) == profile.Graph.Nodes, "nodes are missing:\n%v", profile)
	t.expect(strings.Contains(profile.String(), "case_timing.go:"), "the copy's line is missing:\n%v", profile)
	t.noError(t.stream.Sync(t.allowed()))
	t.noError(t.platform.Assertions())
	t.expectValues(x, -5, 1)
	t.expectValues(resident, 10, 20)
	t.expectValues(host, 7, 8)
	t.expectCounts(r, 0, 0, 0)
}
