package platform

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// String returns the profile as text: a summary, a row for each node, and a row for each label.
func (p *Profile) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s on %s: nodes %d, lanes %d, bytes copied in and out %d\n",
		oneLine(p.Graph.Name), p.Device, len(p.Nodes), p.Graph.Lanes, p.Graph.CopyBytes)
	if p.Timed {
		fmt.Fprintf(&text, "a replay takes %.1f µs on the device; one after another, the nodes take %.1f µs\n",
			micros(p.Replay), micros(totalTime(p.Nodes)))
	} else {
		text.WriteString("no times: the device is a simulator, or cannot time events\n")
	}
	for _, writeRows := range []func(io.Writer){p.writeNodes, p.writeLabels} {
		text.WriteString("\n")
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		writeRows(table)
		_ = table.Flush() // a Builder never fails
	}
	return text.String()
}

func (p *Profile) writeNodes(w io.Writer) {
	writeRow(w, "node", p.timeHeadings()+"bytes", "blocks × threads", "label", "from")
	total := totalTime(p.Nodes)
	for i, n := range p.Nodes {
		grid := "-"
		if n.Kernel != "" {
			grid = fmt.Sprintf("%d × %d", n.Grid.Blocks.Count(), n.Grid.Threads.Count())
		}
		writeRow(w, fmt.Sprint(i), p.timeCells(n.Time, total)+fmt.Sprint(n.Bytes), grid, oneLine(n.Label), n.source())
	}
}

// writeLabels sums the nodes by their labels, the slowest first.
func (p *Profile) writeLabels(w io.Writer) {
	byLabel := map[string][]ProfiledNode{}
	for _, n := range p.Nodes {
		byLabel[n.Label] = append(byLabel[n.Label], n)
	}
	groups := slices.SortedFunc(maps.Values(byLabel), func(a, b []ProfiledNode) int {
		return cmp.Or(
			cmp.Compare(totalTime(b), totalTime(a)), cmp.Compare(len(b), len(a)), cmp.Compare(a[0].Label, b[0].Label))
	})
	writeRow(w, "nodes", p.timeHeadings()+"label")
	total := totalTime(p.Nodes)
	for _, group := range groups {
		writeRow(w, fmt.Sprint(len(group)), p.timeCells(totalTime(group), total)+oneLine(group[0].Label))
	}
}

// timeHeadings and timeCells return two cells, or none if there are no times.
func (p *Profile) timeHeadings() string {
	if !p.Timed {
		return ""
	}
	return "µs\tshare\t"
}

func (p *Profile) timeCells(part, total time.Duration) string {
	if !p.Timed {
		return ""
	}
	return fmt.Sprintf("%.2f\t%.1f%%\t", micros(part), 100*float64(part)/float64(max(total, 1)))
}

func writeRow(w io.Writer, cells ...string) { _, _ = fmt.Fprintln(w, strings.Join(cells, "\t")) }

// source names the node's first few origins, or else its Go line.
func (n ProfiledNode) source() string {
	const shown = 2
	switch {
	case len(n.Origins) == 0:
		return filepath.Base(n.Site.String())
	case len(n.Origins) > shown:
		return fmt.Sprintf("%s and %d more", oneLine(strings.Join(n.Origins[:shown], ", ")), len(n.Origins)-shown)
	default:
		return oneLine(strings.Join(n.Origins, ", "))
	}
}

// oneLine turns tabs, line breaks and other control characters into spaces.
func oneLine(text string) string { return strings.Map(func(r rune) rune { return max(r, ' ') }, text) }

func totalTime(nodes []ProfiledNode) (total time.Duration) {
	for _, n := range nodes {
		total += n.Time
	}
	return total
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
