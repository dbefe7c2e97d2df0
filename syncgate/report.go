package syncgate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/internal/synccheck"
	"github.com/reprise/reprise/platform/kernel"
)

// A Report lists the syncs that were tried under a gate's checks, the longest wait first.
type Report []Sync

// A Sync totals the syncs of one kind from one line. Allowed syncs and disallowed ones have separate entries.
type Sync struct {
	Site kernel.Site
	// Op names the call.
	Op      string
	Allowed bool
	Count   int
	// Waited is the total time. A sync that was refused adds none.
	Waited time.Duration
}

// Report returns the syncs so far.
func (g *Gate) Report() Report {
	report := lo.Map(g.ledger.Entries(), func(e synccheck.Entry, _ int) Sync { return Sync(e) })
	slices.SortFunc(report, func(a, b Sync) int {
		return cmp.Or(
			cmp.Compare(b.Waited, a.Waited),
			cmp.Compare(a.Site.String(), b.Site.String()),
			cmp.Compare(a.Op, b.Op),
		)
	})
	return report
}

// Violations returns how many syncs the gate has warned of or refused.
func (g *Gate) Violations() int {
	return lo.SumBy(g.ledger.Entries(), func(e synccheck.Entry) int { return lo.Ternary(e.Allowed, 0, e.Count) })
}

// String returns the report as a table.
func (r Report) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "waited\tcount\tallowed\top\tsite")
	for _, s := range r {
		allowed := lo.Ternary(s.Allowed, "yes", "no")
		_, _ = fmt.Fprintf(table, "%v\t%d\t%s\t%s\t%s\n", s.Waited, s.Count, allowed, s.Op, s.Site)
	}
	_ = table.Flush() // a strings.Builder takes every write
	return text.String()
}
