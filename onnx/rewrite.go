package onnx

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
)

// Rewriting replaces some of a sound model's nodes with ones that give the same values in fewer kernels. It has only
// what a graph's passes cannot do: they see neither a weight's elements nor into a library's work. A node that replaces
// others has the name and the operator of the first, and can fail only where that one would.

type rewriter struct {
	*Model
	// producers has the node that defines each value. readers counts the nodes and the graphs' outputs that take it.
	producers []*node
	readers   []int
	changed   bool
}

// rewrite needs the model's analysis, and brings that up to date.
func (m *Model) rewrite() error {
	r := &rewriter{Model: m, producers: make([]*node, len(m.values)), readers: make([]int, len(m.values))}
	graphs := []*graph{m.graph}
	m.graph.walk(func(n *node) {
		graphs = append(graphs, n.branches...)
		r.countReads(n.inputs)
		for _, id := range n.outputs {
			if id != absent {
				r.producers[id] = n
			}
		}
	})
	for _, g := range graphs {
		r.countReads(g.outputs)
	}
	for _, g := range graphs {
		for _, n := range g.nodes {
			r.bypassReshape(n)
		}
		r.rewriteProducts(g)
	}
	if !r.changed {
		return nil
	}
	return m.markValues()
}

func (r *rewriter) countReads(ids []valueID) {
	for _, id := range ids {
		if id != absent {
			r.readers[id]++
		}
	}
}

// runsOnDevice reports whether a node is of that operator, and is left for calls to run on the device. It may be nil.
func (n *node) runsOnDevice(operator string) bool {
	return n != nil && n.operator == operator && !n.constant && !n.onHost
}

// bypassReshape takes a Reshape of a Transpose of a Reshape. Exporters write that to transpose a batch of matrices:
// they join the batch's dimensions, which may take a copy, and part them again. The last node is given the first one's
// input too, and makes its result a view of that where it can. A graph then drops the copy.
func (r *rewriter) bypassReshape(last *node) {
	if !last.runsOnDevice("Reshape") {
		return
	}
	middle := r.producers[last.inputs[0]]
	if !middle.runsOnDevice("Transpose") || len(middle.permutation) == 0 || middle.permutation[0] != 0 {
		return
	}
	first := r.producers[middle.inputs[0]]
	if !first.runsOnDevice("Reshape") {
		return
	}
	plain := last.compute
	last.compute = func(c *call) *tensor {
		c.in[0] = c.withBatchesApart(c.in[0], c.in[2], middle.permutation)
		return plain(c)
	}
	last.inputs = append(slices.Clone(last.inputs), first.inputs[0])
	last.hiddenInputs = 1
	r.readers[first.inputs[0]]++
	r.changed = true
}

// withBatchesApart is given a tensor that was made by reshaping the source, and then permuting all but dimension 0. If
// the reshaping only joined leading dimensions, it returns a view of the source that has the same elements in the same
// order. Otherwise it returns the tensor.
func (c *call) withBatchesApart(t, source *tensor, permutation []int) *tensor {
	joined := rankOf(source) - rankOf(t)
	if joined < 1 || t.Len() == 0 || t.DType() != source.DType() {
		return t
	}
	order := lo.Range(joined + 1)
	for d := 1; d < rankOf(t); d++ {
		from := c.axis(permutation[d], rankOf(t)) + joined
		if source.Dim(from) != t.Dim(d) {
			return t
		}
		order = append(order, from)
	}
	return c.s.View(source, platform.Permute(order...))
}
