package ir

import "slices"

// Dependencies returns, for each node, the earlier nodes that it must directly follow: a
// read follows the buffer's last write, and a write follows the reads since then too. A
// node that [Node.Anchored] follows everything before it, and is followed by everything
// after. Since they come from what nodes touch, no rewrite has edges to keep up.
func (g *Graph) Dependencies() [][]int {
	type history struct {
		writer  int // plus one
		readers []int
	}
	buffers := make([]history, len(g.Buffers))
	all := make([][]int, len(g.Nodes))
	anchor := -1
	for i := range g.Nodes {
		n := &g.Nodes[i]
		var after []int
		if anchor >= 0 {
			after = append(after, anchor)
		}
		if n.Anchored() {
			for earlier := anchor + 1; earlier < i; earlier++ {
				after = append(after, earlier)
			}
			anchor = i
		}
		for _, arg := range n.Tensors() {
			h := &buffers[arg.Ref.Buffer]
			if h.writer > 0 {
				after = append(after, h.writer-1)
			}
			if arg.Access.Writes() {
				after = append(after, h.readers...)
				h.writer, h.readers = i+1, nil
			} else {
				h.readers = append(h.readers, i)
			}
		}
		slices.Sort(after)
		all[i] = slices.DeleteFunc(slices.Compact(after), func(earlier int) bool { return earlier == i })
	}
	return all
}
