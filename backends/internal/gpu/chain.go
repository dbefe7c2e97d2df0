//go:build cgo && (cuda || rocm)

package gpu

// #include "device.h"
import "C"

import "github.com/samber/lo"

// edges lists a graph's edges: from[i] runs before to[i].
type edges struct{ from, to []C.gpu_handle }

// countNodes returns the number of the vendor's nodes in the graph. Where the backend does not load the function for
// that, it returns the number of commands.
func (g *graph) countNodes() (int, error) {
	if !g.has(C.GPU_graph_nodes) {
		return len(g.nodes), nil
	}
	var count C.size_t
	err := g.check(C.gpu_graph_nodes(g.c, g.source, nil, &count))
	return int(count), err
}

// linearize turns the graph into a single chain. The planner makes no branches for a vendor that needs this, but a
// foreign function may have forked the capture across streams of its own.
func (g *graph) linearize() error {
	if !g.has(C.GPU_graph_edges) {
		return nil
	}
	nodes, old, err := g.topology()
	if err != nil || old.isChainOf(len(nodes)) {
		return err
	}
	if len(old.to) > 0 {
		status := C.gpu_remove_edges(g.c, g.source, &old.from[0], &old.to[0], C.size_t(len(old.to)))
		if err := g.check(status); err != nil {
			return err
		}
	}
	order := old.sort(nodes)
	return g.check(C.gpu_add_edges(g.c, g.source, &order[0], &order[1], C.size_t(len(order)-1)))
}

// listNodes returns the vendor's nodes.
func (g *graph) listNodes() ([]C.gpu_handle, error) {
	count, err := g.countNodes()
	if err != nil || count == 0 {
		return nil, err
	}
	nodes := make([]C.gpu_handle, count)
	capacity := C.size_t(count)
	err = g.check(C.gpu_graph_nodes(g.c, g.source, first(nodes), &capacity))
	return nodes, err
}

func (g *graph) topology() ([]C.gpu_handle, edges, error) {
	nodes, err := g.listNodes()
	if err != nil || len(nodes) < 2 {
		return nil, edges{}, err
	}
	var edgeCount C.size_t
	err = g.check(C.gpu_graph_edges(g.c, g.source, nil, nil, &edgeCount))
	if err != nil || edgeCount == 0 {
		return nodes, edges{}, err
	}
	e := edges{make([]C.gpu_handle, edgeCount), make([]C.gpu_handle, edgeCount)}
	err = g.check(C.gpu_graph_edges(g.c, g.source, first(e.from), first(e.to), &edgeCount))
	return nodes, e, err
}

// isChainOf reports whether the edges join that many nodes in a line.
func (e edges) isChainOf(nodes int) bool {
	links := max(nodes-1, 0)
	return len(e.from) == links && len(lo.Uniq(e.from)) == links && len(lo.Uniq(e.to)) == links
}

// sort returns the nodes with each after all of its parents.
func (e edges) sort(nodes []C.gpu_handle) []C.gpu_handle {
	children := map[C.gpu_handle][]C.gpu_handle{}
	unsortedParents := map[C.gpu_handle]int{}
	for i, child := range e.to {
		children[e.from[i]] = append(children[e.from[i]], child)
		unsortedParents[child]++
	}
	order := lo.Filter(nodes, func(n C.gpu_handle, _ int) bool { return unsortedParents[n] == 0 })
	for i := 0; i < len(order); i++ {
		for _, child := range children[order[i]] {
			unsortedParents[child]--
			if unsortedParents[child] == 0 {
				order = append(order, child)
			}
		}
	}
	return order
}
