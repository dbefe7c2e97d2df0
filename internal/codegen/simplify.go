package codegen

import (
	"slices"

	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

// These rewrites change a program in place. None changes the order in which the loops of a role count.

// reindex gives the program new loops. counters has each old loop's counter, in terms of the new ones.
func (p *Program) reindex(loops []loop, counters []Index) {
	for id := range p.nodes {
		old := p.nodes[id].at
		if old == nil {
			continue
		}
		at := substitute(*old, counters)
		p.nodes[id].at = &at
	}
	p.loops = loops
}

func substitute(x Index, counters []Index) Index {
	result := Index{offset: x.offset}
	for l := range counters {
		if x.strides[l] != 0 {
			result = result.Plus(counters[l].Times(x.strides[l]))
		}
	}
	return result
}

// splitLoop makes two loops of one, of which the inner has the given length. It rewrites x too, and reports whether
// the split was possible.
func (p *Program) splitLoop(l, inner int, x *Index) bool {
	whole := p.loops[l]
	if len(p.loops) == maxLoops || inner < 2 || whole.length%inner != 0 {
		return false
	}
	counters := make([]Index, len(p.loops))
	for old := range counters {
		switch {
		case old < l:
			counters[old] = counter(old)
		case old == l:
			counters[old] = counter(l).Times(inner).Plus(counter(l + 1))
		default:
			counters[old] = counter(old + 1)
		}
	}
	halves := []loop{{whole.length / inner, whole.role}, {inner, whole.role}}
	p.reindex(slices.Concat(p.loops[:l], halves, p.loops[l+1:]), counters)
	*x = substitute(*x, counters)
	return true
}

// coalesce drops the loops of length 1, and makes one of each two that every index counts through evenly.
func (p *Program) coalesce() {
	var loops []loop
	counters := make([]Index, len(p.loops))
	unchanged := true
	for _, role := range allRoles {
		previous := -1
		for _, l := range p.loopsOf(role) {
			if p.loops[l].length == 1 {
				continue
			}
			if previous >= 0 && p.countsEvenly(previous, l) {
				// The joined loop keeps the inner one's strides.
				loops[len(loops)-1].length *= p.loops[l].length
				counters[previous] = Index{}
			} else {
				loops = append(loops, p.loops[l])
			}
			counters[l] = counter(len(loops) - 1)
			unchanged = unchanged && l == len(loops)-1
			previous = l
		}
	}
	if !unchanged || len(loops) != len(p.loops) {
		p.reindex(loops, counters)
	}
}

// countsEvenly reports whether, in every index, a step of the outer loop is as long as the whole of the inner one.
func (p *Program) countsEvenly(outer, inner int) bool {
	for id := range p.nodes {
		at := p.nodes[id].at
		if at != nil && at.strides[outer] != at.strides[inner]*p.loops[inner].length {
			return false
		}
	}
	return true
}

// copyNode adds a node of another program, which has the same loops. copies says what that program's earlier nodes
// have become.
func (p *Program) copyNode(from *Program, n node, copies []nodeID) nodeID {
	return p.add(p.translate(from, n, copies))
}

func (p *Program) translate(from *Program, n node, copies []nodeID) node {
	n.args = slices.Clone(n.args)
	for i, arg := range n.args {
		if arg != none {
			n.args[i] = copies[arg]
		}
	}
	if n.accessesMemory() {
		n.tensor = p.addTensor(from.tensors[n.tensor])
	}
	return n
}

// rebuild makes the list of nodes anew. Each node is first offered to replace, which may add others in its stead and
// return the last, or else returns none.
func (p *Program) rebuild(keep []nodeID, replace func(old nodeID, copies []nodeID) nodeID) {
	old := *p
	p.nodes = make([]node, 0, len(keep))
	copies := make([]nodeID, len(old.nodes))
	for _, id := range keep {
		copies[id] = replace(id, copies)
		if copies[id] == none {
			copies[id] = p.copyNode(&old, old.nodes[id], copies)
		}
	}
}

// live lists the nodes that have an effect or make the family, and all that those need.
func (p *Program) live() []nodeID {
	return p.needs(p.find(storeNode, checkNode, dotNode, attendNode), nothingKnown)
}

// prune removes the nodes and the tensors that nothing needs.
func (p *Program) prune() {
	live := p.live()
	if len(live) < len(p.nodes) {
		p.rebuild(live, func(nodeID, []nodeID) nodeID { return none })
	}
	var used []ir.Ref
	for _, arg := range p.Accesses() {
		if arg.Access != 0 && !slices.ContainsFunc(used, arg.Ref.Equal) {
			used = append(used, arg.Ref)
		}
	}
	p.setTensors(used)
}

// setTensors renumbers the tensors. The list must have all that are used.
func (p *Program) setTensors(tensors []ir.Ref) {
	for id := range p.nodes {
		n := &p.nodes[id]
		if n.accessesMemory() {
			n.tensor = slices.IndexFunc(tensors, p.tensors[n.tensor].Equal)
		}
	}
	p.tensors = tensors
}

// DropStores removes the stores to the buffers that dead reports, and whatever only they needed. It reports whether
// the program still does anything.
func (p *Program) DropStores(dead func(ir.BufferID) bool) bool {
	for _, id := range p.find(storeNode) {
		if dead(p.tensors[p.nodes[id].tensor].Buffer) {
			p.dropStore(id)
		}
	}
	p.prune()
	p.coalesce()
	return len(p.find(storeNode, checkNode)) > 0
}

// dropStore leaves an unused constant in a store's place, so that the other nodes keep their numbers.
func (p *Program) dropStore(id nodeID) { p.nodes[id] = node{kind: constantNode, dtype: kernel.Bool} }

// MoveToFront puts the tensors of the chosen buffers before the others, among the kernel's parameters.
func (p *Program) MoveToFront(chosen func(ir.BufferID) bool) {
	var front, back []ir.Ref
	for _, ref := range p.tensors {
		if chosen(ref.Buffer) {
			front = append(front, ref)
		} else {
			back = append(back, ref)
		}
	}
	p.setTensors(slices.Concat(front, back))
}

// SkipRoundings leaves out the roundings that fusion would otherwise imitate: that of a float32 to 16 bits and back,
// that of a product which is then added, and that of attention's queries and keys once they are scaled.
func (p *Program) SkipRoundings() {
	if p.family == attentionFamily {
		p.scaleScoresInstead()
	}
	old := p.nodes
	p.rebuild(p.live(), func(id nodeID, copies []nodeID) nodeID {
		n := &old[id]
		if n.dtype != kernel.Float32 {
			return none
		}
		if n.kind == castNode {
			narrowed := p.nodes[copies[n.args[0]]]
			if narrowed.kind == castNode && isHalf(narrowed.dtype) {
				return narrowed.args[0]
			}
		}
		if n.kind == callNode && n.function == Add {
			return p.contract(copies[n.args[0]], copies[n.args[1]])
		}
		return none
	})
	p.prune()
}

// contract adds x + y as a fused multiply-add, if one of them is a product.
func (p *Program) contract(x, y nodeID) nodeID {
	for _, terms := range [][2]nodeID{{x, y}, {y, x}} {
		product := p.nodes[terms[0]]
		if product.kind == callNode && product.function == Mul {
			args := []nodeID{product.args[0], product.args[1], terms[1]}
			return p.add(node{kind: callNode, dtype: kernel.Float32, function: multiplyAdd, args: args})
		}
	}
	return none
}
