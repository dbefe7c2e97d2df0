package onnx

import (
	"fmt"
	"slices"
)

// A sorter puts each graph's nodes in an order that can run, and drops those that no output needs.
type sorter struct {
	// producers has the node that defines each value, and homes that node's graph.
	producers []*node
	homes     []*graph
	// free has, for each If, the values of enclosing graphs that its branches use.
	free map[*node][]valueID
}

func sortNodes(g *graph, values int) error {
	s := &sorter{producers: make([]*node, values), homes: make([]*graph, values), free: map[*node][]valueID{}}
	_, err := s.sort(g)
	return err
}

// uses returns all that a node needs.
func (s *sorter) uses(n *node) []valueID {
	if len(n.branches) == 0 {
		return n.inputs
	}
	return s.free[n]
}

// sort returns the values that the graph takes from outside.
func (s *sorter) sort(g *graph) (free []valueID, err error) {
	for _, n := range g.nodes {
		for _, id := range n.outputs {
			if id != absent {
				s.producers[id] = n
				s.homes[id] = g
			}
		}
		if len(n.branches) > 0 {
			s.free[n] = slices.Clone(n.inputs)
		}
		for _, branch := range n.branches {
			taken, err := s.sort(branch)
			if err != nil {
				return nil, err
			}
			s.free[n] = append(s.free[n], taken...)
		}
	}
	// The file's own order usually frees values soonest, so that is kept where it can run.
	g.nodes, _, err = s.search(g, true)
	if err != nil {
		return nil, err
	}
	needed, free, err := s.search(g, false)
	if err != nil {
		return nil, err
	}
	isNeeded := map[*node]bool{}
	for _, n := range needed {
		isNeeded[n] = true
	}
	g.nodes = slices.DeleteFunc(g.nodes, func(n *node) bool { return !isNeeded[n] })
	s.markLastUses(g)
	return free, nil
}

// search lists nodes after all that they need. It starts from the graph's outputs, or from each of its nodes in turn.
// It keeps its own stack, since a chain of nodes may be very long.
func (s *sorter) search(g *graph, fromNodes bool) (order []*node, free []valueID, err error) {
	type visit struct {
		node *node
		left []valueID
	}
	roots := g.outputs
	if fromNodes {
		roots = nil
		for _, n := range g.nodes {
			roots = append(roots, n.outputs...)
		}
	}
	finished := map[*node]bool{} // false while it is on the stack
	isFree := map[valueID]bool{}
	for stack := []visit{{nil, roots}}; len(stack) > 0; {
		top := &stack[len(stack)-1]
		if len(top.left) == 0 {
			if top.node != nil {
				finished[top.node] = true
				order = append(order, top.node)
			}
			stack = stack[:len(stack)-1]
			continue
		}
		id := top.left[0]
		top.left = top.left[1:]
		if id == absent || isFree[id] {
			continue
		}
		if s.homes[id] != g {
			isFree[id] = true
			free = append(free, id)
			continue
		}
		producer := s.producers[id]
		done, seen := finished[producer]
		if seen && !done {
			return nil, nil, fmt.Errorf("the graph has a cycle: %v needs its own output", producer)
		}
		if !seen {
			finished[producer] = false
			stack = append(stack, visit{producer, s.uses(producer)})
		}
	}
	return order, free, nil
}

func (s *sorter) markLastUses(g *graph) {
	usedLater := map[valueID]bool{}
	for _, id := range g.outputs {
		usedLater[id] = true
	}
	for _, n := range slices.Backward(g.nodes) {
		n.lastUses = nil
		for _, id := range slices.Concat(n.outputs, s.uses(n)) {
			if id != absent && s.homes[id] == g && !usedLater[id] {
				usedLater[id] = true
				n.lastUses = append(n.lastUses, id)
			}
		}
	}
}
