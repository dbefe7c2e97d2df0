package exec

import (
	"fmt"
	"strings"

	"github.com/reprise/reprise/internal/assert"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/launchlog"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// replayLogEntry sums a graph up as one entry of the launch log, with the site of its first node.
func replayLogEntry(g *ir.Graph, site kernel.Site) launchlog.Entry {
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
	name := fmt.Sprintf("a replay of %s (%s)", g.Name, strings.Join(labels, ", "))
	return launchlog.Entry{Name: name, Site: site}
}

// assertingLaunches returns the entries that a graph keeps, or nil if it has no assertion to report.
func assertingLaunches(d *device.Device, g *ir.Graph) *assert.GraphLaunches {
	launches := map[int]launchlog.Entry{}
	for i := range g.Nodes {
		switch n := &g.Nodes[i]; {
		case !d.ReportsAssertions(n):
		case d.Log == nil:
			launches[i] = launchlog.Entry{Name: n.Label(), Origins: n.Origins}
		default:
			launches[i] = device.LogEntry(n)
		}
	}
	if len(launches) == 0 {
		return nil
	}
	return &assert.GraphLaunches{Name: g.Name, Launches: launches}
}
