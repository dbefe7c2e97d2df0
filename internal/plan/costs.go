package plan

import "github.com/reprise/reprise/platform/ir"

// Costs is the planner's model of a device. Times are in microseconds, and only their proportions matter. Every field
// must be positive, so the zero Costs is not valid: start from [DefaultCosts].
type Costs struct {
	// Patch is the host's time to update one node.
	Patch float64
	// Branch is the host's extra time for each node of a graph that has branches.
	Branch float64
	// Lowering is the host's time to lower a graph, apart from LoweredNode for each of its nodes.
	Lowering, LoweredNode float64

	// Node is the device's time for a node that follows another, apart from moving its bytes.
	Node float64
	// EarlyNode replaces Node for a kernel that starts early.
	EarlyNode float64
	// LibraryNode replaces Node for a library's work.
	LibraryNode float64
	// ParallelNode is the least that a node takes, however many run side by side.
	ParallelNode float64

	// BytesPerMicrosecond is the bandwidth of the device's memory.
	BytesPerMicrosecond float64
	// FullBlocks is about how many blocks a launch needs to draw that bandwidth.
	FullBlocks int
}

// DefaultCosts returns the costs that were measured on an H100 and an H200. Those of lowering are estimates.
func DefaultCosts() Costs {
	return Costs{
		Patch:               0.7,
		Branch:              0.2,
		Lowering:            100,
		LoweredNode:         10,
		Node:                0.9,
		EarlyNode:           0.55,
		LibraryNode:         3,
		ParallelNode:        0.5,
		BytesPerMicrosecond: 3e6,
		FullBlocks:          128,
	}
}

func (c Costs) valid() bool {
	least := min(c.Patch, c.Branch, c.Node, c.EarlyNode, c.LibraryNode, c.ParallelNode, c.BytesPerMicrosecond)
	return min(least, c.Lowering, c.LoweredNode) > 0 && c.FullBlocks > 0
}

// LoweringTime is the host's time to hand g to the driver.
func (c Costs) LoweringTime(g *ir.Graph) float64 {
	return c.Lowering + c.LoweredNode*float64(len(g.Nodes))
}

// copyTime is the time to read and then write that many bytes.
func (c Costs) copyTime(bytes int) float64 { return 2 * float64(bytes) / c.BytesPerMicrosecond }

// trafficTime is the time that a node's tensors take to move at full bandwidth.
func (c Costs) trafficTime(n *ir.Node) float64 {
	bytes := 0.0
	for _, arg := range n.Tensors() {
		layout := arg.Ref.Layout
		bytes += float64(layout.Len() * layout.DType().Size())
	}
	return bytes / c.BytesPerMicrosecond
}

// nodeTime is the time that a node takes with the device to itself.
func (c Costs) nodeTime(n *ir.Node, early bool) float64 {
	traffic := c.trafficTime(n)
	if n.Op == ir.Launch {
		blocks := min(n.Grid.Blocks.Count(), c.FullBlocks)
		traffic *= float64(c.FullBlocks) / float64(blocks)
	}
	switch {
	case n.Op == ir.Library:
		return c.LibraryNode + traffic
	case early:
		return c.EarlyNode + traffic
	default:
		return c.Node + traffic
	}
}
