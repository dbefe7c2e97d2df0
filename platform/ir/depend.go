package ir

import "slices"

// Dependencies returns, for each node, the earlier nodes that it must directly follow: a read follows the buffer's last
// write, and a write follows the reads since then too. A node for which [Node.Anchored] holds follows every earlier
// node, and precedes every later one. Dependencies are derived from what nodes read and write, so a pass has no edges
// to maintain.
func (g *Graph) Dependencies() [][]int {
	const none = -1
	type history struct {
		writer  int   // the last node that wrote the buffer
		readers []int // the nodes that have read it since
	}
	histories := slices.Repeat([]history{{writer: none}}, len(g.Buffers))
	all := make([][]int, len(g.Nodes))
	lastAnchor := none
	for i := range g.Nodes {
		n := &g.Nodes[i]
		var after []int
		if lastAnchor != none {
			after = append(after, lastAnchor)
		}
		if n.Anchored() {
			for earlier := lastAnchor + 1; earlier < i; earlier++ {
				after = append(after, earlier)
			}
			lastAnchor = i
		}
		for _, arg := range n.Tensors() {
			h := &histories[arg.Ref.Buffer]
			if h.writer != none {
				after = append(after, h.writer)
			}
			if arg.Access.Writes() {
				after = append(after, h.readers...)
				*h = history{writer: i}
			} else {
				h.readers = append(h.readers, i)
			}
		}
		slices.Sort(after)
		after = slices.Compact(after)
		// A node that uses a buffer twice has found itself in that buffer's history.
		all[i] = slices.DeleteFunc(after, func(earlier int) bool { return earlier == i })
	}
	return all
}
