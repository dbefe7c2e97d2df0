package assert

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/platform/kernel"
)

// A Failure is a failed assertion, and the launch that it was in.
type Failure struct {
	kernel.Failure
	// Launch has no site if the log is off, or has lost the entry.
	Launch launchlog.Entry
	Graph  string
}

// Failures counts failures, and keeps the first few.
type Failures struct {
	Stored []Failure
	Total  int
	// First has the launch alone, which is known even when the failure buffer had no room for a record.
	First *Failure
}

// A Stream holds the failures that its next sync will report.
type Stream struct {
	Name string
	// sinceSync is for its next sync, and unreported for that or the device's, whichever is first.
	sinceSync, unreported Failures
	closed                bool
}

// unlock releases t.mu, and then reports the device's first failure if that has just been read.
func (t *Tracker) unlock() {
	first := t.firstFailure
	t.firstFailure = nil
	t.mu.Unlock()
	if first != nil {
		t.cfg.OnFirst(*first)
	}
}

// collect reads what is new on the failure buffer. The caller holds t.mu.
func (t *Tracker) collect() {
	if !t.started.Load() || t.closed || t.buffer.Failed() == t.seen {
		return
	}
	t.seen = t.buffer.Failed()
	// A thread is counted before it writes its record, so in this order no record goes uncounted.
	reports := t.buffer.Take()
	for number, slot := range t.slots {
		if count := t.buffer.Count(number); count > slot.counted {
			t.count(&slot.origin, count-slot.counted)
			slot.counted = count
		}
	}
	for _, r := range reports {
		// A kernel that runs wild can write anything here.
		if r.Slot < len(t.slots) && t.slots[r.Slot].counted > 0 {
			o := &t.slots[r.Slot].origin
			t.store(o, t.locate(o, r.Node, r.Failure))
		}
	}
}

// countsFor returns all that a failure is counted in: its call, its stream, the device's next sync and the device.
func (t *Tracker) countsFor(o *Origin) [4]*Failures {
	call := o.Call.state
	if call.failures == nil {
		call.failures = new(Failures)
	}
	unreported := &o.Stream.unreported
	if o.Stream.closed {
		unreported = &t.ofClosedStreams
	}
	return [...]*Failures{call.failures, &o.Stream.sinceSync, unreported, &t.all}
}

func (t *Tracker) count(o *Origin, more int) {
	if !o.Stream.closed && o.Stream.unreported.Total == 0 {
		t.unreported = append(t.unreported, o.Stream)
	}
	for _, failures := range t.countsFor(o) {
		failures.Total += more
		if failures.First == nil {
			failures.First = new(t.locate(o, -1, kernel.Failure{}))
		}
	}
}

func (t *Tracker) store(o *Origin, f Failure) {
	if len(t.all.Stored) == 0 {
		t.firstFailure = &f
	}
	for _, failures := range t.countsFor(o) {
		if len(failures.Stored) < min(t.cfg.Stored, failures.Total) {
			failures.Stored = append(failures.Stored, f)
		}
	}
}

func (t *Tracker) locate(o *Origin, node int, record kernel.Failure) Failure {
	f := Failure{Failure: record}
	if o.Graph != nil {
		f.Launch = o.Graph.Launches[node]
		f.Graph = o.Graph.Name
	} else {
		f.Launch, _ = t.cfg.Log.Find(o.Logged)
		f.Launch.Name = o.Kernel
	}
	f.Launch.Stream = o.Stream.Name
	return f
}

// read returns a copy of what pick gives once the failure buffer has been read. It never waits for the device.
func (t *Tracker) read(pick func() Failures) Failures {
	if !t.started.Load() {
		return Failures{}
	}
	t.mu.Lock()
	defer t.unlock()
	t.collect()
	failures := pick()
	failures.Stored = slices.Clip(failures.Stored)
	return failures
}

// All returns the device's failures so far.
func (t *Tracker) All() Failures { return t.read(func() Failures { return t.all }) }

// Report returns a stream's failures since the last time.
func (t *Tracker) Report(s *Stream) Failures {
	return t.read(func() Failures {
		failures := s.sinceSync
		s.sinceSync = Failures{}
		s.unreported = Failures{}
		t.unreported = slices.DeleteFunc(t.unreported, func(other *Stream) bool { return other == s })
		return failures
	})
}

// ReportAll returns the failures that no report has had. Each stream's own next report still has them.
func (t *Tracker) ReportAll() Failures {
	return t.read(func() Failures {
		sum := t.ofClosedStreams
		for _, s := range t.unreported {
			t.move(&sum, &s.unreported)
		}
		t.ofClosedStreams = Failures{}
		t.unreported = nil
		return sum
	})
}

// Forget hands a closed stream's failures on to ReportAll.
func (t *Tracker) Forget(s *Stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.closed = true
	t.move(&t.ofClosedStreams, &s.unreported)
	t.unreported = slices.DeleteFunc(t.unreported, func(other *Stream) bool { return other == s })
}

func (t *Tracker) move(to, from *Failures) {
	room := min(t.cfg.Stored-len(to.Stored), len(from.Stored))
	to.Stored = append(to.Stored, from.Stored[:room]...)
	to.Total += from.Total
	to.First = cmp.Or(to.First, from.First)
	*from = Failures{}
}
