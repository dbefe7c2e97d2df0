package codegen

import "slices"

// A plan is all that Go can work out about a program ahead of a launch. Launches share it, and do not change it.
type plan struct {
	*Program
	// tensorArgs has, for each tensor, its place among the launch's arguments.
	tensorArgs []int
	// steps is by node.
	steps      []step
	reductions []rowReduction
	// dot and attend are set if the program has those nodes.
	dot, attend matrixProduct
	// effects do the stores and the checks.
	effects []*sweep
}

// A sweep computes some nodes at every point of some loops.
type sweep struct {
	// loops lists them, the outermost first, and lengths has the length of each.
	loops, lengths []int
	// points counts those of one batch. Only products and attention have more than one batch.
	points int
	// The uniform nodes have one value at all points, so they are computed once. The rest are varying.
	uniform, varying []nodeID
	// effects lists the stores and the checks that are then carried out.
	effects []nodeID
}

// A rowReduction is a reduce node, with the sweep that computes its terms.
type rowReduction struct {
	id       nodeID
	terms    *sweep
	identity uint64
	// row is the index of the result that a term belongs to.
	row Index
}

// A matrixProduct is a dot or an attend node, with the sweeps that compute its two matrices.
type matrixProduct struct {
	id   nodeID
	a, b *sweep
}

func newPlan(p *Program) *plan {
	pl := &plan{Program: p}
	for id := range p.nodes {
		pl.steps = append(pl.steps, p.step(nodeID(id)))
	}
	switch p.family {
	case mapFamily:
		pl.addEffects(p.find(checkNode, storeNode), Outer)
	case reduceFamily:
		pl.planReduce()
	case productFamily:
		pl.dot = p.planProduct(dotNode, Column, Inner)
	case attentionFamily:
		pl.dot = p.planProduct(dotNode, Key, Inner)
		pl.attend = p.planProduct(attendNode, Column, Key)
	}
	if p.family == productFamily || p.family == attentionFamily {
		stores := p.find(storeNode)
		s := p.batchSweep(p.argsOf(stores), Row, Column)
		s.effects = stores
		pl.effects = append(pl.effects, s)
	}
	return pl
}

func (pl *plan) planReduce() {
	for _, id := range pl.find(reduceNode) {
		n := &pl.nodes[id]
		terms := pl.newSweep(n.args, pl.withLongRuns(pl.loopsOf(Outer, Inner)), pl.count(Outer, Inner))
		pl.reductions = append(pl.reductions, rowReduction{id, terms, identity(n), pl.tableIndex(n)})
	}
	dependence := pl.dependence()
	perElement, perRow := partition(pl.find(checkNode, storeNode), func(id nodeID) bool {
		return dependence[id]&pl.loopSetOf(Inner) != 0
	})
	pl.addEffects(perElement, Outer, Inner)
	pl.addEffects(perRow, Outer)
}

// addEffects adds a sweep that carries out some stores and checks at every point of those roles.
func (pl *plan) addEffects(effects []nodeID, roles ...Role) {
	if len(effects) == 0 {
		return
	}
	loops := pl.loopsOf(roles...)
	// A check reports its point's number, and any store but a plain one may land on an element twice.
	needsOrder := func(id nodeID) bool { return pl.nodes[id].kind != storeNode || !pl.nodes[id].plain() }
	if !slices.ContainsFunc(effects, needsOrder) {
		loops = pl.withLongRuns(loops)
	}
	s := pl.newSweep(pl.argsOf(effects), loops, pl.count(roles...))
	s.effects = effects
	pl.effects = append(pl.effects, s)
}

// withLongRuns moves the longest Outer loop innermost, if the runs would otherwise be short. Each row of a reduction
// still takes its terms in the same order.
func (p *Program) withLongRuns(loops []int) []int {
	const longEnough = 16
	outer := p.loopsOf(Outer)
	if len(outer) == 0 {
		return loops
	}
	longest := slices.MaxFunc(outer, func(a, b int) int { return p.loops[a].length - p.loops[b].length })
	current := p.loops[loops[len(loops)-1]].length
	if current >= longEnough || current >= p.loops[longest].length {
		return loops
	}
	others := slices.DeleteFunc(slices.Clone(loops), func(l int) bool { return l == longest })
	return append(others, longest)
}

// planProduct plans the only node of a kind. Its first matrix is Row × summed, and its second across × summed.
func (p *Program) planProduct(kind nodeKind, across, summed Role) matrixProduct {
	id := p.find(kind)[0]
	args := p.nodes[id].args
	return matrixProduct{id, p.batchSweep(args[:1], Row, summed), p.batchSweep(args[1:], across, summed)}
}

// batchSweep returns a sweep over some roles, which has a batch for each point of the Outer loops.
func (p *Program) batchSweep(roots []nodeID, roles ...Role) *sweep {
	return p.newSweep(roots, slices.Concat(p.loopsOf(Outer), p.loopsOf(roles...)), p.count(roles...))
}

func (p *Program) newSweep(roots []nodeID, loops []int, points int) *sweep {
	s := &sweep{loops: loops, points: points}
	for _, l := range loops {
		s.lengths = append(s.lengths, p.loops[l].length)
	}
	computed := p.needs(roots, p.hasTable)
	tables, _ := partition(append(p.argsOf(computed), roots...), p.hasTable)
	slices.Sort(tables)
	dependence := p.dependence()
	isUniform := func(id nodeID) bool { return dependence[id] == 0 }
	s.uniform, s.varying = partition(append(slices.Compact(tables), computed...), isUniform)
	return s
}

// partition returns the nodes that pass a test, and then the others.
func partition(ids []nodeID, test func(nodeID) bool) (passed, others []nodeID) {
	for _, id := range ids {
		if test(id) {
			passed = append(passed, id)
		} else {
			others = append(others, id)
		}
	}
	return passed, others
}

// hasTable reports whether a node is worked out at all its points first, and is then looked up.
func (p *Program) hasTable(id nodeID) bool {
	kind := p.nodes[id].kind
	return kind == reduceNode || kind == dotNode || kind == attendNode
}

// tableIndex returns where such a node's table has the value for a point.
func (p *Program) tableIndex(n *node) Index {
	switch {
	case n.kind == reduceNode:
		return p.rowMajor(p.loopsOf(Outer))
	case n.kind == dotNode && p.family == attentionFamily:
		return p.rowMajor(p.loopsOf(Row, Key))
	default:
		return p.rowMajor(p.loopsOf(Row, Column))
	}
}
