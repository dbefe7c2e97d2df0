package codegen

import (
	"math"
	"slices"

	"github.com/reprise/reprise/platform/kernel"
)

// This file recognises attention in its parts. The one kernel rounds differently from them.

// Attention returns one program for three, or nil if they are not attention. softmax must load what the product scores
// stores, and may scale or mask that. The product mix must have softmax's result as its left operand. It changes none
// of them, and the new program stores only what mix does.
func Attention(scores, softmax, mix *Program) *Program {
	isSimple := func(p *Program, f family) bool {
		return p.family == f && !p.standsAlone() && len(p.find(storeNode)) == 1
	}
	if !isSimple(scores, productFamily) || !isSimple(softmax, reduceFamily) || !isSimple(mix, productFamily) {
		return nil
	}
	dtype := mix.OperandType()
	if scores.OperandType() != dtype || !AttentionFits(dtype, scores.count(Inner), mix.count(Column)) {
		return nil
	}
	p := mix.clone()
	if !p.attendBy(softmax) || !p.inlineScores(scores) {
		return nil
	}
	p.names = []string{"attention"}
	p.tiling = tiling{}
	return p.ifValid()
}

// OperandType returns the type that a product multiplies.
func (p *Program) OperandType() kernel.DType { return p.nodes[p.operands()[0]].dtype }

// attendBy turns a product into attention, if its left operand is the result of that softmax.
func (p *Program) attendBy(softmax *Program) bool {
	softmax = softmax.clone()
	softmax.SkipRoundings()
	store := softmax.nodes[softmax.find(storeNode)[0]]
	score, zeros, ok := softmax.matchSoftmax(store.args[storedArg])
	if !ok {
		return false
	}
	weights := p.operands()[0]
	load := p.nodes[weights]
	loads := p.loadsOf(softmax.tensors[store.tensor].Buffer)
	if !slices.Equal(loads, []nodeID{weights}) || !load.plain() || load.dtype != store.dtype {
		return false
	}
	counters, ok := p.solve(p.inBuffer(&load), softmax, softmax.inBuffer(&store))
	if !ok || !p.sumsOverRowsOf(softmax, counters) {
		return false
	}

	for _, l := range p.loopsOf(Inner) {
		p.loops[l].role = Key
	}
	softmax.reindex(p.loops, counters)
	dot := p.find(dotNode)[0]
	values := p.operands()[1]
	p.rebuild(p.live(), func(id nodeID, copies []nodeID) nodeID {
		if id != dot {
			return none
		}
		return p.Attend(Value{p, p.copyExpression(softmax, score, Value{})}, Value{p, copies[values]}).id
	})
	p.zeroRows = zeros
	p.prune()
	return true
}

// sumsOverRowsOf reports whether each sum of a product goes through one whole row of a reduction, in order. counters
// has those of the reduction in terms of the product's.
func (p *Program) sumsOverRowsOf(reduction *Program, counters []Index) bool {
	row := substitute(reduction.rowMajor(reduction.loopsOf(Outer)), counters)
	place := substitute(reduction.rowMajor(reduction.loopsOf(Inner)), counters)
	keepsToOneRow := row.uses()&p.loopSetOf(Inner, Column) == 0
	return keepsToOneRow && place == p.rowMajor(p.loopsOf(Inner)) && p.count(Inner) == reduction.count(Inner)
}

// inlineScores replaces attention's load of a product's result with the product.
func (p *Program) inlineScores(scores *Program) bool {
	store := &scores.nodes[scores.find(storeNode)[0]]
	loads := p.loadsOf(scores.tensors[store.tensor].Buffer)
	if len(loads) != 1 || !p.nodes[loads[0]].plain() || !p.inlineLoad(loads[0], scores, store) {
		return false
	}
	p.prune()

	// The dot product must serve only the score, and its operands must be those of a query and of a key.
	attend, dot := p.find(attendNode)[0], p.find(dotNode)[0]
	score, values := p.nodes[attend].args[0], p.nodes[attend].args[1]
	others := p.needs(append(p.find(storeNode), values), func(id nodeID) bool { return id == attend })
	dependence := p.dependence()
	query, key := dependence[p.operands()[0]], dependence[p.operands()[1]]
	return !slices.Contains(others, dot) && dependence[score]&p.loopSetOf(Column) == 0 &&
		query&p.loopSetOf(Key, Column) == 0 && key&p.loopSetOf(Row, Column) == 0
}

// matchSoftmax returns what a value is the softmax of. PyTorch's exporters write attention with a softmax whose NaNs
// are then made zero.
func (p *Program) matchSoftmax(id nodeID) (score nodeID, zeros zeroRows, ok bool) {
	id = p.beforeCasts(id)
	zeros = noRows
	if args := p.callOf(choose, id); args != nil && p.isNumber(args[1], 0) && p.testsForNaN(args[0], args[2]) {
		id = p.beforeCasts(args[2])
		zeros = undefinedRows
	}
	share, total := p.matchQuotient(id)
	exponent := p.callOf(Exp, share)
	if exponent == nil || !p.isReduction(total, Add, share) {
		return none, zeros, false
	}
	shifted := p.callOf(Sub, exponent[0])
	if shifted == nil || !p.isReduction(shifted[1], Max, shifted[0]) {
		return none, zeros, false
	}
	score = shifted[0]
	isReduction := func(id nodeID) bool { return p.nodes[id].kind == reduceNode }
	isPlain := !slices.ContainsFunc(p.needs([]nodeID{score}, nothingKnown), isReduction)
	return score, zeros, isPlain && p.nodes[score].dtype == kernel.Float32
}

// matchQuotient returns x and y of x ÷ y or of x × (1 ÷ y), and otherwise none.
func (p *Program) matchQuotient(id nodeID) (x, y nodeID) {
	if args := p.callOf(Div, id); args != nil {
		return args[0], args[1]
	}
	if args := p.callOf(Mul, id); args != nil {
		if reciprocal := p.callOf(Div, args[1]); reciprocal != nil && p.isNumber(reciprocal[0], 1) {
			return args[0], reciprocal[1]
		}
	}
	return none, none
}

// callOf returns a node's arguments if it is a call of f, and otherwise nil. The node may be none.
func (p *Program) callOf(f *Function, id nodeID) []nodeID {
	if id == none || p.nodes[id].kind != callNode || p.nodes[id].function != f {
		return nil
	}
	return p.nodes[id].args
}

func (p *Program) isReduction(id nodeID, combine *Function, of nodeID) bool {
	n := &p.nodes[id]
	return n.kind == reduceNode && n.function == combine && n.args[0] == of
}

// beforeCasts looks behind the casts between basic float types.
func (p *Program) beforeCasts(id nodeID) nodeID {
	for p.nodes[id].kind == castNode {
		from := p.nodes[id].args[0]
		if !p.nodes[id].dtype.IsBasicFloat() || !p.nodes[from].dtype.IsBasicFloat() {
			break
		}
		id = from
	}
	return id
}

func (p *Program) isNumber(id nodeID, number float64) bool {
	n := &p.nodes[p.beforeCasts(id)]
	if n.kind != constantNode && n.kind != scalarNode || !n.dtype.IsBasicFloat() {
		return false
	}
	return convert(n.dtype, kernel.Float32)(n.bits) == uint64(math.Float32bits(float32(number)))
}

// testsForNaN reports whether a condition is that a value differs from itself.
func (p *Program) testsForNaN(condition, value nodeID) bool {
	negated := p.callOf(Not, condition)
	if negated == nil {
		return false
	}
	compared := p.callOf(Equal, negated[0])
	return compared != nil && compared[0] == compared[1] && p.beforeCasts(compared[0]) == p.beforeCasts(value)
}

// A scaling multiplies or divides by a float32 that is the same at every point.
type scaling struct {
	by     *Function
	factor nodeID
}

// matchScaled returns what a value is a multiple of, which may be the value itself.
func (p *Program) matchScaled(id nodeID, dependence []loopSet) (x nodeID, scalings []scaling) {
	for {
		id = p.beforeCasts(id)
		n := &p.nodes[id]
		switch {
		case n.kind != callNode || n.dtype != kernel.Float32:
			return id, scalings
		case (n.function == Mul || n.function == Div) && dependence[n.args[1]] == 0:
			scalings = append(scalings, scaling{n.function, n.args[1]})
			id = n.args[0]
		case n.function == Mul && dependence[n.args[0]] == 0:
			scalings = append(scalings, scaling{Mul, n.args[0]})
			id = n.args[1]
		default:
			return id, scalings
		}
	}
}

// onlyScales reports whether a map's one result is a multiple of a load.
func (p *Program) onlyScales() bool {
	stored := p.nodes[p.find(storeNode)[0]].args[storedArg]
	x, _ := p.matchScaled(stored, p.dependence())
	return p.nodes[x].kind == loadNode
}

// scaleScoresInstead moves the factors of attention's queries and keys to their dot product, to leave plain loads.
func (p *Program) scaleScoresInstead() {
	old := *p
	dependence := p.dependence()
	p.rebuild(p.live(), func(id nodeID, copies []nodeID) nodeID {
		if old.nodes[id].kind != dotNode {
			return none
		}
		dot := p.translate(&old, old.nodes[id], copies)
		var moved []scaling
		for i, operand := range old.nodes[id].args {
			x, scalings := old.matchScaled(operand, dependence)
			if old.nodes[x].dtype == old.nodes[operand].dtype {
				dot.args[i] = copies[x]
				moved = append(moved, scalings...)
			}
		}
		if len(moved) == 0 {
			return none
		}
		factor := p.Constant(kernel.Float32, 1)
		for _, s := range moved {
			factor = s.by.Of(factor, Value{p, copies[s.factor]})
		}
		return p.value(dot).Mul(factor).id
	})
}
