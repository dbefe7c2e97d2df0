package plan

import (
	"slices"

	"github.com/reprise/reprise/platform/ir"
)

// What things cost, in microseconds, as measured on an H100 and an H200. Only their
// proportions matter.
const (
	patchCost      = 0.7  // on the host, to update one node
	branchCost     = 0.2  // on the host, for each node of a graph that has branches
	nodeCost       = 0.9  // on the device, for a node that follows another
	earlyNodeCost  = 0.55 // the same, if it starts early
	branchNodeCost = 0.5  // the least that a node takes, however many run side by side

	bytesPerMicrosecond = 3e6
	fullBlocks          = 128 // about as many as it takes to draw that bandwidth
	maxLanes            = 8
)

// A lanes value splits the nodes into chains that can run side by side.
type lanes struct {
	count int
	of    []int   // by node
	after [][]int // by node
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
	var ends []int
	for i, after := range l.after {
		lane := slices.IndexFunc(ends, func(end int) bool { return slices.Contains(after, end) })
		switch {
		case lane >= 0:
		case len(ends) < limit:
			lane, ends = len(ends), append(ends, i)
		default:
			lane = slices.Index(ends, slices.Min(ends))
			l.after[i] = append(after, ends[lane])
		}
		l.of[i], ends[lane] = lane, i
	}
	l.count = len(ends)
	return l
}

// time estimates a replay's time on the device, plus what its branches cost the host.
func (l lanes) time(g *ir.Graph, early []bool) float64 {
	finish := make([]float64, len(g.Nodes))
	longest, bandwidth := 0.0, 0.0
	for i := range g.Nodes {
		n, moving := &g.Nodes[i], 0.0
		for _, arg := range n.Tensors() {
			moving += float64(arg.Ref.Layout.Len()*arg.Ref.Layout.DType().Size()) / bytesPerMicrosecond
		}
		bandwidth += moving
		if n.Op == ir.Launch {
			moving *= fullBlocks / float64(min(n.Grid.Blocks.Count(), fullBlocks))
		}
		for _, parent := range l.after[i] {
			finish[i] = max(finish[i], finish[parent])
		}
		if l.count == 1 && early[i] {
			finish[i] += earlyNodeCost + moving
		} else {
			finish[i] += nodeCost + moving
		}
		longest = max(longest, finish[i])
	}
	if l.count == 1 {
		return longest
	}
	nodes := float64(len(g.Nodes))
	return max(longest, bandwidth+branchNodeCost*nodes) + branchCost*nodes + nodeCost*float64(l.count)/2
}
