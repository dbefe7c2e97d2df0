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
}

func oneLane(nodes int) lanes {
	l := lanes{count: 1, of: make([]int, nodes), after: make([][]int, nodes)}
	for i := 1; i < nodes; i++ {
		l.after[i] = []int{i - 1}
	}
	return l
}

// branch puts each node behind one that it depends on, if that is the end of a lane. It makes at most limit lanes.
func branch(g *ir.Graph, limit int) lanes {
	l := lanes{of: make([]int, len(g.Nodes)), after: g.Dependencies()}
	var tails []int // the last node so far of each lane
	for i, parents := range l.after {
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
			l.after[i] = append(parents, tails[lane])
			tails[lane] = i
		}
		l.of[i] = lane
	}
	l.count = len(tails)
	return l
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
	forkAndJoin := costs.Node * float64(l.count) / 2
	return onDevice + costs.Branch*nodes + forkAndJoin
}
