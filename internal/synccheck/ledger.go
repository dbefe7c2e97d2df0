package synccheck

import (
	"log/slog"
	"sync"

	"github.com/reprise/reprise/platform/kernel"
)

// Advice tells the reader of a violation how to permit the sync.
const Advice = "if it is meant, pass syncgate.Allow(ctx)"

// A Ledger remembers violations and first visits. It is safe for concurrent use.
type Ledger struct {
	logger *slog.Logger

	mu         sync.Mutex
	violations int
	// One line can have many sites, since a site is a whole call chain.
	sites map[kernel.Site]*line
	lines map[string]*line
}

type line struct {
	name   string
	warned bool
	first  *visit
}

// NewLedger returns an empty ledger that warns through logger.
func NewLedger(logger *slog.Logger) *Ledger {
	return &Ledger{logger: logger, sites: map[kernel.Site]*line{}, lines: map[string]*line{}}
}

// Violations returns how many syncs have broken a check.
func (l *Ledger) Violations() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.violations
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

func (l *Ledger) violated(op string, site kernel.Site, level Level) {
	l.mu.Lock()
	l.violations++
	line := l.lineOf(site)
	warn := level == Warn && !line.warned
	line.warned = line.warned || warn
	l.mu.Unlock()
	if warn {
		l.logger.Warn("the host waited for the device; "+Advice, "op", op, "site", line.name)
	}
}
