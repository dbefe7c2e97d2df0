package plan

import (
	"slices"

	"github.com/reprise/reprise/platform/ir"
)

// maxLanes is the most lanes that a plan has on any device.
const maxLanes = 8

// A lanes value splits the nodes into chains that can run side by side.
type lanes struct {
	count int
	of    []int   // each node's lane
	after [][]int // the nodes that each node runs after
	forks int     // how often a lane forks off and is joined again
}

func oneLane(nodes int) lanes {
	l := lanes{count: 1, of: make([]int, nodes), after: make([][]int, nodes)}
	for i := 1; i < nodes; i++ {
		l.after[i] = []int{i - 1}
	}
	return l
}

// branch spreads the nodes over at most limit lanes. An anchored node joins them: it runs alone, after all the nodes
// before it and before all the rest.
func branch(g *ir.Graph, limit int) lanes {
	l := lanes{count: 1, of: make([]int, len(g.Nodes)), after: g.Dependencies()}
	from := 0
	for i := range g.Nodes {
		if !g.Nodes[i].Anchored() {
			continue
		}
		tails := l.spread(from, i, limit)
		if len(tails) == 0 && i > 0 {
			tails = []int{i - 1}
		}
		l.after[i] = tails
		from = i + 1
	}
	l.spread(from, len(g.Nodes), limit)
	return l
}

// spread puts each node in [from, to) behind one that it depends on, if that is the end of a lane. Any node just before
// these is anchored. It returns the last node of each lane.
func (l *lanes) spread(from, to, limit int) (tails []int) {
	for i := from; i < to; i++ {
		// Following the anchored node implies following all that is before it.
		parents := slices.DeleteFunc(l.after[i], func(parent int) bool { return parent < from })
		lane := slices.IndexFunc(tails, func(tail int) bool { return slices.Contains(parents, tail) })
		switch {
		case lane >= 0:
			tails[lane] = i
		case len(tails) < limit:
			lane = len(tails)
			tails = append(tails, i)
		default:
			// No lane is left, so the node joins the one that has gone longest without a node.
			lane = slices.Index(tails, slices.Min(tails))
			parents = append(parents, tails[lane])
			tails[lane] = i
		}
		if len(parents) == 0 && from > 0 {
			parents = []int{from - 1}
		}
		l.of[i] = lane
		l.after[i] = parents
	}
	l.count = max(l.count, len(tails))
	if len(tails) > 1 {
		l.forks += len(tails)
	}
	return tails
}

// time estimates a replay's time on the device, plus what its branches cost the host.
func (l lanes) time(g *ir.Graph, opts Options) float64 {
	costs := opts.Costs
	finish := make([]float64, len(g.Nodes))
	longestPath := 0.0
	allTraffic := 0.0 // the time that all the nodes' bytes take at full bandwidth
	for i := range g.Nodes {
		n := &g.Nodes[i]
		start := 0.0
		for _, parent := range l.after[i] {
			start = max(start, finish[parent])
		}
		followsLibrary := i > 0 && g.Nodes[i-1].External()
		early := l.count == 1 && opts.Early[i] && !followsLibrary
		finish[i] = start + costs.nodeTime(n, early)
		longestPath = max(longestPath, finish[i])
		allTraffic += costs.trafficTime(n)
	}
	if l.count == 1 {
		return longestPath
	}
	nodes := float64(len(g.Nodes))
	onDevice := max(longestPath, allTraffic+costs.ParallelNode*nodes)
	forkAndJoin := costs.Node * float64(l.forks) / 2
	return onDevice + costs.Branch*nodes + forkAndJoin
}
