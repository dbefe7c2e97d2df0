package codegen

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/platform/kernel"
)

// maxOperations bounds the time that one kernel takes to compile.
const maxOperations = 64

// Join returns one program that gives the same bits as first and then second, or nil if there is none. It changes
// neither. The two must go through the same points, so that whatever passes between them stays with one thread or one
// row. That covers maps in sequence or side by side, maps into and out of reductions, and a map after a product.
func Join(first, second *Program) *Program {
	if !first.canFuse(second) || second.family > reduceFamily {
		return nil
	}
	first, second = first.clone(), second.clone()
	if !alignLoops(first, second) || !first.append(second) {
		return nil
	}
	return first.ifValid()
}

func (p *Program) canFuse(q *Program) bool {
	return len(p.names)+len(q.names) <= maxOperations && !p.standsAlone() && !q.standsAlone()
}

// standsAlone reports whether a program asserts or scatters. The first must keep its own site, and nobody knows what
// the second writes.
func (p *Program) standsAlone() bool {
	for i := range p.nodes {
		n := &p.nodes[i]
		if n.kind == checkNode || n.kind == storeNode && !n.plain() {
			return true
		}
	}
	return false
}

// IsMap reports whether the program is of the map family.
func (p *Program) IsMap() bool { return p.family == mapFamily }

// ifValid returns a program that has just been fused, if a kernel can be made of it.
func (p *Program) ifValid() *Program {
	p.coalesce()
	chunksAreWhole := p.family != reduceFamily || p.widthOf(Inner, p.split.width) == p.split.width
	suitsTiling := !p.tiling.direct || p.readsAlongSum()
	if !chunksAreWhole || !suitsTiling || !p.keepsToItsOwnElements() || p.mostParams() > kernel.MaxParams {
		return nil
	}
	return p
}

// mostParams bounds the number of the kernel's parameters. None has more than 8 bytes.
func (p *Program) mostParams() int {
	count := len(p.tensors) + 2*len(p.loops) + len(allRoles) + 1
	var seen []Index
	for i := range p.nodes {
		n := &p.nodes[i]
		if n.kind == scalarNode {
			count++
		}
		if n.at != nil && !slices.Contains(seen, *n.at) {
			seen = append(seen, *n.at)
			count += len(p.loops) + 1
		}
	}
	return count
}

// alignLoops gives two programs the same loops, so that second loads at each point what first stores there.
func alignLoops(first, second *Program) bool {
	stored, loaded, ok := meetingPlace(first, second)
	if !ok {
		return false
	}
	pairs, ok := pairLoops(first, stored, second, loaded)
	if !ok {
		return false
	}
	if second.family == reduceFamily && first.family == mapFamily {
		first.family = reduceFamily
		first.split = second.split
		first.adoptLoops(second, invert(pairs))
		return true
	}
	if second.family == reduceFamily && !sameRows(first, second, pairs) {
		return false
	}
	second.adoptLoops(first, pairs)
	return true
}

// meetingPlace returns an index of each program, such that the points where the two are equal belong together.
func meetingPlace(first, second *Program) (stored, loaded Index, ok bool) {
	store, load := widestHandover(first, second)
	if store == nil {
		// Nothing passes between them, so any order will do.
		ok = first.IsMap() && second.IsMap()
		return first.rowMajor(first.loopsOf(Outer)), second.rowMajor(second.loopsOf(Outer)), ok
	}
	stored, loaded = *store.at, *load.at
	repeats := second.loopsMissingFrom(loaded)
	if len(repeats) == 0 {
		return stored, loaded, true
	}
	// second uses each value many times. If that is a row's result, the row's threads can take those uses.
	_, beyond := first.bounds(stored)
	row := first.loopsMissingFrom(stored)
	stored = stored.Plus(first.rowMajor(row).Times(beyond + 1))
	loaded = loaded.Plus(second.rowMajor(repeats).Times(beyond + 1))
	return stored, loaded, first.family == reduceFamily
}

// widestHandover returns a store of first's and a load of second's that overlap. It prefers a store for each element to
// one for each row.
func widestHandover(first, second *Program) (store, load *node) {
	loads := second.find(loadNode)
	for _, s := range first.find(storeNode) {
		for _, l := range loads {
			candidate := &first.nodes[s]
			if !first.tensors[candidate.tensor].Overlaps(second.tensors[second.nodes[l].tensor]) {
				continue
			}
			if store == nil || candidate.at.uses() > store.at.uses() {
				store, load = candidate, &second.nodes[l]
			}
		}
	}
	return store, load
}

func (p *Program) loopsMissingFrom(x Index) []int {
	return slices.DeleteFunc(p.loopsOf(allRoles...), x.uses().has)
}

// loopsByStride lists the loops that x depends on, the one with the shortest stride first.
func (p *Program) loopsByStride(x Index) []int {
	loops := slices.DeleteFunc(p.loopsOf(allRoles...), func(l int) bool { return x.strides[l] == 0 })
	slices.SortFunc(loops, func(a, b int) int { return cmp.Compare(x.strides[a], x.strides[b]) })
	return loops
}

// pairLoops splits the loops of two programs until those of x match those of y, in stride and in length. It returns
// the loop of p for each loop of q, all of which y must depend on.
func pairLoops(p *Program, x Index, q *Program, y Index) (pairs []int, ok bool) {
	for i := 0; ; i++ {
		ours, theirs := p.loopsByStride(x), q.loopsByStride(y)
		if i == len(ours) || i == len(theirs) {
			if len(ours) != len(theirs) {
				return nil, false
			}
			pairs = make([]int, len(q.loops))
			for j, l := range theirs {
				pairs[l] = ours[j]
			}
			return pairs, len(theirs) == len(q.loops)
		}
		our, their := ours[i], theirs[i]
		ourLength, theirLength := p.loops[our].length, q.loops[their].length
		matched := x.strides[our] == y.strides[their]
		switch {
		case matched && ourLength > theirLength:
			matched = p.splitLoop(our, theirLength, &x)
		case matched && ourLength < theirLength:
			matched = q.splitLoop(their, ourLength, &y)
		}
		if !matched {
			return nil, false
		}
	}
}

func invert(pairs []int) []int {
	inverse := make([]int, len(pairs))
	for i, l := range pairs {
		inverse[l] = i
	}
	return inverse
}

// adoptLoops gives p the loops of leader. pairs has leader's loop for each of p's.
func (p *Program) adoptLoops(leader *Program, pairs []int) {
	counters := make([]Index, len(pairs))
	same := len(pairs) == len(leader.loops)
	for l, paired := range pairs {
		counters[l] = counter(paired)
		same = same && l == paired
	}
	if same {
		p.loops = slices.Clone(leader.loops)
	} else {
		p.reindex(slices.Clone(leader.loops), counters)
	}
}

// sameRows reports whether two reductions have the same rows, and combine them in the same order.
func sameRows(first, second *Program, pairs []int) bool {
	if first.family != reduceFamily || first.split != second.split || len(pairs) != len(first.loops) {
		return false
	}
	var paired []int
	for _, l := range second.loopsOf(Inner) {
		paired = append(paired, pairs[l])
	}
	return slices.Equal(paired, first.loopsOf(Inner))
}

// append adds the nodes of a program that has the same loops. Where that loads what p stores, it takes the value
// instead. It fails if they share memory in any other way.
func (p *Program) append(next *Program) bool {
	stores := p.find(storeNode)
	copies := make([]nodeID, len(next.nodes))
	var overwritten []nodeID
	for id := range next.nodes {
		n := &next.nodes[id]
		earlier, ok := p.storeBehind(stores, next, n)
		switch {
		case !ok:
			return false
		case earlier != none && n.kind == loadNode:
			copies[id] = p.nodes[earlier].args[storedArg]
			continue
		case earlier != none:
			overwritten = append(overwritten, earlier)
		}
		copies[id] = p.copyNode(next, *n, copies)
	}
	for _, id := range overwritten {
		p.dropStore(id)
	}
	p.names = append(p.names, next.names...)
	if len(overwritten) > 0 {
		p.prune()
	}
	return true
}

// storeBehind returns the store that writes the very element which another program's node touches, or none. It fails
// if a store overlaps that node's tensor in any other way.
func (p *Program) storeBehind(stores []nodeID, next *Program, n *node) (found nodeID, ok bool) {
	found = none
	if !n.accessesMemory() {
		return none, true
	}
	for _, id := range stores {
		store := &p.nodes[id]
		if !p.tensors[store.tensor].Overlaps(next.tensors[n.tensor]) {
			continue
		}
		if !sameElement(p, store, next, n) {
			return none, false
		}
		found = id
	}
	return found, true
}
