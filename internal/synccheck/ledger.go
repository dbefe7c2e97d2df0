package synccheck

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/reprise/reprise/platform/kernel"
)

// Advice tells the reader of a violation how to permit the sync.
const Advice = "if it is meant, pass syncgate.Allow(ctx)"

// A Ledger remembers syncs and first visits. It is safe for concurrent use.
type Ledger struct {
	logger    *slog.Logger
	unwatched sync.Once

	mu sync.Mutex
	// One line can have many sites, since it can have several calls, or be inlined in several places.
	sites map[kernel.Site]*line
	lines map[string]*line
}

type line struct {
	name    string
	warned  bool
	first   *visit
	entries []*Entry
}

// NewLedger returns an empty ledger that warns through logger.
func NewLedger(logger *slog.Logger) *Ledger {
	return &Ledger{logger: logger, sites: map[kernel.Site]*line{}, lines: map[string]*line{}}
}

// WarnUnwatched says, the first time, why other libraries' syncs will be missing from the ledger.
func (l *Ledger) WarnUnwatched(why error) {
	l.unwatched.Do(func() { l.logger.Warn("the strict gate cannot see other libraries' syncs", "error", why) })
}

func (l *Ledger) lineOf(site kernel.Site) *line {
	if l.sites[site] == nil {
		name := site.String()
		if l.lines[name] == nil {
			l.lines[name] = &line{name: name}
		}
		l.sites[site] = l.lines[name]
	}
	return l.sites[site]
}

// first reports whether v is the first visit to its line.
func (l *Ledger) first(v *visit) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	line := l.lineOf(v.site)
	if line.first == nil {
		line.first = v
	}
	return line.first == v
}

// An Entry sums up the syncs of one kind from one line.
type Entry struct {
	Site    kernel.Site // the first from the line
	Op      string
	Allowed bool
	Count   int
	Waited  time.Duration
}

func (l *Ledger) enter(op string, site kernel.Site, allowed bool, level Level) *Entry {
	l.mu.Lock()
	line := l.lineOf(site)
	i := slices.IndexFunc(line.entries, func(e *Entry) bool { return e.Op == op && e.Allowed == allowed })
	if i < 0 {
		i = len(line.entries)
		line.entries = append(line.entries, &Entry{Site: site, Op: op, Allowed: allowed})
	}
	entry, warn := line.entries[i], !allowed && level == Warn && !line.warned
	entry.Count++
	line.warned = line.warned || warn
	l.mu.Unlock()
	if warn {
		l.logger.Warn("the host waited for the device; "+Advice, "op", op, "site", line.name)
	}
	return entry
}

// Entries returns a copy of every entry, in no order.
func (l *Ledger) Entries() (entries []Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.lines {
		for _, e := range line.entries {
			entries = append(entries, *e)
		}
	}
	return entries
}
