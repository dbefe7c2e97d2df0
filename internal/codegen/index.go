package codegen

import "slices"

// maxLoops bounds the depth of a program's nest. A tensor has at most half as many dimensions.
const maxLoops = 16

// An Index is a whole number that depends on the loops' counters: a constant, plus a multiple of each counter. Views,
// broadcasts and sliding windows all come down to one. The zero Index is the number 0.
type Index struct {
	offset  int
	strides [maxLoops]int
}

// counter returns the index that is one loop's counter.
func counter(loop int) Index {
	var x Index
	x.strides[loop] = 1
	return x
}

// Plus returns x + y.
func (x Index) Plus(y Index) Index {
	x.offset += y.offset
	for l, stride := range y.strides {
		x.strides[l] += stride
	}
	return x
}

// Times returns x × factor.
func (x Index) Times(factor int) Index {
	x.offset *= factor
	for l := range x.strides {
		x.strides[l] *= factor
	}
	return x
}

// Shift returns x + distance.
func (x Index) Shift(distance int) Index {
	x.offset += distance
	return x
}

// A loopSet has a bit for each of a program's loops.
type loopSet uint32

func (s loopSet) has(loop int) bool { return loop >= 0 && s>>loop&1 != 0 }

// uses returns the loops that x depends on.
func (x *Index) uses() (set loopSet) {
	for l, stride := range x.strides {
		if stride != 0 {
			set |= 1 << l
		}
	}
	return set
}

// bounds returns the least and the greatest value of x.
func (p *Program) bounds(x Index) (least, greatest int) {
	least, greatest = x.offset, x.offset
	for l, loop := range p.loops {
		reach := x.strides[l] * max(loop.length-1, 0)
		least += min(reach, 0)
		greatest += max(reach, 0)
	}
	return least, greatest
}

// narrowLimit bounds the numbers that are computed in 32 bits. It leaves room to add two.
const narrowLimit = 1 << 30

func (p *Program) isNarrow(x Index) bool {
	least, greatest := p.bounds(x)
	return -least < narrowLimit && greatest < narrowLimit
}

// loopsOf lists the loops of each role in turn, the outermost first.
func (p *Program) loopsOf(roles ...Role) (loops []int) {
	for _, role := range roles {
		for l, loop := range p.loops {
			if loop.role == role {
				loops = append(loops, l)
			}
		}
	}
	return loops
}

func (p *Program) loopSetOf(roles ...Role) (set loopSet) {
	for l, loop := range p.loops {
		if slices.Contains(roles, loop.role) {
			set |= 1 << l
		}
	}
	return set
}

// innermost returns the last loop of a role, or -1 if there is none.
func (p *Program) innermost(role Role) int {
	for l, loop := range slices.Backward(p.loops) {
		if loop.role == role {
			return l
		}
	}
	return -1
}

// count returns how many points the loops of those roles have between them.
func (p *Program) count(roles ...Role) int {
	points := 1
	for _, loop := range p.loops {
		if slices.Contains(roles, loop.role) {
			points *= loop.length
		}
	}
	return points
}

// rowMajor returns the index that counts through the given loops.
func (p *Program) rowMajor(loops []int) Index {
	var x Index
	stride := 1
	for _, l := range slices.Backward(loops) {
		x.strides[l] = stride
		stride *= p.loops[l].length
	}
	return x
}

// dependence returns, for each node, the loops that it varies over.
func (p *Program) dependence() []loopSet {
	sets := make([]loopSet, len(p.nodes))
	for id := range p.nodes {
		n := &p.nodes[id]
		for _, arg := range n.args {
			if arg != none {
				sets[id] |= sets[arg]
			}
		}
		if n.at != nil {
			sets[id] |= n.at.uses()
		}
		switch {
		case n.kind == reduceNode:
			sets[id] = p.loopSetOf(Outer)
		case n.kind == dotNode && p.family == attentionFamily:
			sets[id] = p.loopSetOf(Outer, Row, Key)
		case n.kind == dotNode || n.kind == attendNode:
			sets[id] = p.loopSetOf(Outer, Row, Column)
		case n.kind == storeNode && n.function != nil:
			sets[id] = p.loopSetOf(allRoles...)
		}
	}
	return sets
}
