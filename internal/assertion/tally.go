package assertion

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

// A Tally counts failures, and keeps the first few.
type Tally struct {
	Stored []Failure
	Total  int
	// First has the launch alone, which is known even when the board had no room for a record.
	First *Failure
}

// A Stream holds the failures that its next sync will report.
type Stream struct {
	Name string
	// own is for its next sync, and unheard for that or the device's, whichever is first.
	own, unheard Tally
	closed       bool
}

// unlock ends a hold of t.mu in which the board may have been read.
func (t *Tracker) unlock() {
	news := t.news
	t.news = nil
	t.mu.Unlock()
	if news != nil {
		t.cfg.OnFirst(*news)
	}
}

// collect reads what is new on the board. The caller holds t.mu.
func (t *Tracker) collect() {
	if !t.started.Load() || t.closed || t.board.Failed() == t.seen {
		return
	}
	t.seen = t.board.Failed()
	// A thread is counted before it writes its record, so in this order no record goes uncounted.
	reports := t.board.Take()
	for number, k := range t.tickets {
		if count := t.board.Count(number); count > k.counted {
			t.count(&k.origin, count-k.counted)
			k.counted = count
		}
	}
	for _, r := range reports {
		// A kernel that runs wild can write anything here.
		if r.Ticket < len(t.tickets) && t.tickets[r.Ticket].counted > 0 {
			o := &t.tickets[r.Ticket].origin
			t.store(o, t.locate(o, r.Node, r.Failure))
		}
	}
}

func (t *Tracker) tallies(o *Origin) [4]*Tally {
	call := o.Call.account
	if call.tally == nil {
		call.tally = new(Tally)
	}
	unheard := &o.Stream.unheard
	if o.Stream.closed {
		unheard = &t.orphaned
	}
	return [...]*Tally{call.tally, &o.Stream.own, unheard, &t.all}
}

func (t *Tracker) count(o *Origin, more int) {
	if !o.Stream.closed && o.Stream.unheard.Total == 0 {
		t.unheard = append(t.unheard, o.Stream)
	}
	for _, tally := range t.tallies(o) {
		if tally.Total += more; tally.First == nil {
			tally.First = new(t.locate(o, -1, kernel.Failure{}))
		}
	}
}

func (t *Tracker) store(o *Origin, f Failure) {
	if len(t.all.Stored) == 0 {
		t.news = &f
	}
	for _, tally := range t.tallies(o) {
		if len(tally.Stored) < min(t.cfg.Stored, tally.Total) {
			tally.Stored = append(tally.Stored, f)
		}
	}
}

func (t *Tracker) locate(o *Origin, node int, record kernel.Failure) Failure {
	f := Failure{Failure: record}
	if o.Graph != nil {
		f.Launch, f.Graph = o.Graph.Launches[node], o.Graph.Name
	} else {
		f.Launch, _ = t.cfg.Log.Find(o.Logged)
		f.Launch.Name = o.Kernel
	}
	f.Launch.Stream = o.Stream.Name
	return f
}

// read returns a copy of what pick gives once the board has been read. It never waits for the device.
func (t *Tracker) read(pick func() Tally) Tally {
	if !t.started.Load() {
		return Tally{}
	}
	t.mu.Lock()
	defer t.unlock()
	t.collect()
	tally := pick()
	tally.Stored = slices.Clip(tally.Stored)
	return tally
}

// All returns the device's failures so far.
func (t *Tracker) All() Tally { return t.read(func() Tally { return t.all }) }

// Report returns a stream's failures since the last time.
func (t *Tracker) Report(s *Stream) Tally {
	return t.read(func() Tally {
		tally := s.own
		s.own, s.unheard = Tally{}, Tally{}
		t.unheard = slices.DeleteFunc(t.unheard, func(other *Stream) bool { return other == s })
		return tally
	})
}

// ReportAll returns the failures that no report has had. Each stream's own next report still has them.
func (t *Tracker) ReportAll() Tally {
	return t.read(func() Tally {
		sum := t.orphaned
		for _, s := range t.unheard {
			t.move(&sum, &s.unheard)
		}
		t.orphaned, t.unheard = Tally{}, nil
		return sum
	})
}

// Forget hands a closed stream's failures on to ReportAll.
func (t *Tracker) Forget(s *Stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.closed = true
	t.move(&t.orphaned, &s.unheard)
	t.unheard = slices.DeleteFunc(t.unheard, func(other *Stream) bool { return other == s })
}

func (t *Tracker) move(to, from *Tally) {
	room := min(t.cfg.Stored-len(to.Stored), len(from.Stored))
	*to, *from = Tally{append(to.Stored, from.Stored[:room]...), to.Total + from.Total, cmp.Or(to.First, from.First)}, Tally{}
}
