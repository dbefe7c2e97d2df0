// Package launchlog remembers a device's latest launches, so that a failure that shows
// later can be traced to the Go code behind it.
package launchlog

import (
	"sync"

	"github.com/reprise/reprise/platform/kernel"
)

// An Entry is one launch, foreign call or replay.
type Entry struct {
	Name   string
	Stream string
	Site   kernel.Site
	Stack  []uintptr
	// Origins is set only for a node of a graph.
	Origins []string
}

// A Generation counts entries from 1, and so tells one from the later ones in its place.
type Generation uint64

// A Log is a ring of entries. It is safe for concurrent use. A nil Log is switched off, and
// keeps nothing.
type Log struct {
	mu   sync.Mutex
	ring []Entry
	last Generation
	// repeatable is what the last entry was made from, if that was a replay.
	repeatable *Entry
}

// New returns a log that keeps the last size entries.
func New(size int) *Log { return &Log{ring: make([]Entry, 0, size)} }

func (l *Log) place(g Generation) int { return int((g - 1) % Generation(cap(l.ring))) }

// Add appends an entry.
func (l *Log) Add(e *Entry) Generation {
	if l == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.repeatable = nil
	return l.add(e)
}

// AddReplay appends a graph's entry under a stream's name. A run of such replays takes one place.
func (l *Log) AddReplay(graph *Entry, stream string) {
	if l == nil {
		return
	}
	l.mu.Lock()
	if l.repeatable != graph || l.ring[l.place(l.last)].Stream != stream {
		added := l.add(graph)
		l.ring[l.place(added)].Stream, l.repeatable = stream, graph
	}
	l.mu.Unlock()
}

func (l *Log) add(e *Entry) Generation {
	l.last++
	if len(l.ring) < cap(l.ring) {
		l.ring = append(l.ring, *e)
	} else {
		l.ring[l.place(l.last)] = *e
	}
	return l.last
}

// Find returns an entry, unless it has been overwritten.
func (l *Log) Find(g Generation) (Entry, bool) {
	if l == nil {
		return Entry{}, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last-g >= Generation(len(l.ring)) {
		return Entry{}, false
	}
	return l.ring[l.place(g)], true
}

// Last returns up to n of the latest entries, oldest first.
func (l *Log) Last(n int) (entries []Entry) {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for back := min(n, len(l.ring)) - 1; back >= 0; back-- {
		entries = append(entries, l.ring[l.place(l.last-Generation(back))])
	}
	return entries
}
