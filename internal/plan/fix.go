package plan

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/platform/ir"
)

// MaxFixable is the most buffers that a plan lists as fixable.
const MaxFixable = 8

// paybackReplays is how soon one more lowering of a graph has to pay for itself.
const paybackReplays = 100

// A Fixable is an input or an output that a library uses, so that it cannot be rebound, and that is costly to copy. The
// graph may be lowered again with the buffer fixed at an address that the caller keeps using.
type Fixable struct {
	Buffer ir.BufferID
	// Saving is the time that a replay then saves, in the units of [Costs].
	Saving float64
}

// fixable lists the fixable buffers, the largest first. A graph has none if lowering it again would call a function
// that has undeclared effects.
func fixable(g *ir.Graph, buffers []callerBuffer, costs Costs) (list []Fixable) {
	if slices.ContainsFunc(g.Nodes, func(n ir.Node) bool { return n.External() && n.Anchored() }) {
		return nil
	}
	external := func(node int) bool { return g.Nodes[node].External() }
	for _, b := range buffers {
		saving := costs.copyTime(b.bytesIn + b.bytesOut)
		if saving > costs.Patch && !b.wasteful && slices.ContainsFunc(b.users, external) {
			list = append(list, Fixable{b.id, saving})
		}
	}
	slices.SortStableFunc(list, func(a, b Fixable) int { return cmp.Compare(b.Saving, a.Saving) })
	list = list[:min(len(list), MaxFixable)]

	total := 0.0
	for _, f := range list {
		total += f.Saving
	}
	if total*paybackReplays < costs.LoweringTime(g) {
		return nil
	}
	return list
}
