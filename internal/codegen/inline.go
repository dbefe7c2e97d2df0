package codegen

import (
	"slices"

	"github.com/reprise/reprise/platform/ir"
)

// Inline returns consumer with its loads of producer's result replaced by the expression for it, or nil if that cannot
// be done or would not pay. It changes neither. Unlike [Join], it sees through slices and broadcasts, at the price of
// computing an element once for each use. What producer loads must not have changed by the time that consumer runs.
//
// shared says that other kernels read the result too.
func Inline(producer, consumer *Program, shared bool) *Program {
	stores := producer.find(storeNode)
	if !producer.IsMap() || len(stores) != 1 || !producer.canFuse(consumer) {
		return nil
	}
	store := &producer.nodes[stores[0]]
	buffer := producer.tensors[store.tensor].Buffer
	if !worthInlining(producer, consumer, len(consumer.loadsOf(buffer)), shared) {
		return nil
	}
	p := consumer.clone()
	for loads := p.loadsOf(buffer); len(loads) > 0; loads = p.loadsOf(buffer) {
		if !p.inlineLoad(loads[0], producer, store) {
			return nil
		}
	}
	p.names = slices.Concat(producer.names, consumer.names)
	p.prune()
	return p.ifValid()
}

func (p *Program) loadsOf(buffer ir.BufferID) []nodeID {
	return slices.DeleteFunc(p.find(loadNode), func(id nodeID) bool {
		return p.tensors[p.nodes[id].tensor].Buffer != buffer
	})
}

func worthInlining(producer, consumer *Program, loads int, shared bool) bool {
	// Each load gets its own copy of the expression, so without a bound a chain of maps would grow exponentially.
	const mostRepeatedNodes = 256
	if (loads-1)*len(producer.nodes) > mostRepeatedNodes {
		return false
	}
	// A small kernel's time is that of its launch, however often it repeats itself.
	const small, fewTimes = 1 << 16, 2
	onlyMoves := len(producer.find(callNode)) == 0 || producer.count(Outer) <= small && producer.onlyChooses()
	if consumer.family == attentionFamily && !shared && producer.onlyScales() {
		return true
	}
	if onlyMoves || shared || consumer.family > reduceFamily {
		return onlyMoves
	}
	return loads*consumer.count(Outer, Inner) <= max(small, fewTimes*producer.count(Outer))
}

// onlyChooses reports whether a map computes only which element to load, as padding and joining do.
func (p *Program) onlyChooses() bool {
	isLoad := func(id nodeID) bool { return p.nodes[id].kind == loadNode }
	return len(p.find(loadNode)) > 0 && !slices.ContainsFunc(p.find(callNode), func(id nodeID) bool {
		n := &p.nodes[id]
		computed := n.args
		if n.function == choose {
			computed = n.args[:1]
		}
		return slices.ContainsFunc(p.needs(computed, nothingKnown), isLoad)
	})
}

// inlineLoad replaces one load with the value that the producer's store would have left there.
func (p *Program) inlineLoad(load nodeID, producer *Program, store *node) bool {
	n := p.nodes[load]
	if n.args[offsetArg] != none || n.dtype != store.dtype {
		return false
	}
	var counters []Index
	var ok bool
	if n.args[guardArg] == none {
		counters, ok = p.solve(p.inBuffer(&n), producer, producer.inBuffer(store))
	} else {
		counters, ok = p.solveGuarded(&n, producer, store)
	}
	sums := producer.loopsOf(Inner)
	if !ok || len(p.loops)+len(sums) > maxLoops {
		return false
	}
	for _, l := range sums { // only attention takes a producer that has any
		counters[l] = p.Loop(Inner, producer.loops[l].length)
	}
	moved := producer.clone()
	moved.reindex(p.loops, counters)
	p.rebuild(p.live(), func(id nodeID, copies []nodeID) nodeID {
		if id != load {
			return none
		}
		var guard Value
		if n.args[guardArg] != none {
			guard = Value{p, copies[n.args[guardArg]]}
		}
		return p.copyExpression(moved, store.args[storedArg], guard)
	})
	return true
}

// copyExpression adds an expression of a program that has the same loops. Where the guard is false it loads nothing,
// and is zero.
func (p *Program) copyExpression(from *Program, root nodeID, guard Value) nodeID {
	copies := make([]nodeID, len(from.nodes))
	for _, id := range from.needs([]nodeID{root}, nothingKnown) {
		n := p.translate(from, from.nodes[id], copies)
		if n.kind == loadNode && guard.p != nil {
			both := guard
			if n.args[guardArg] != none {
				both = guard.And(Value{p, n.args[guardArg]})
			}
			n.args[guardArg] = both.id
		}
		copies[id] = p.add(n)
	}
	v := Value{p, copies[root]}
	return guard.Choose(v, v.Like(0)).id
}

// solveGuarded is solve for a load whose index goes out of range where its guard is false. All that is known of the
// other points is that they are within the tensor. That is enough if the producer has one loop, and fills the tensor.
func (p *Program) solveGuarded(load *node, producer *Program, store *node) (counters []Index, ok bool) {
	loaded, stored := p.tensors[load.tensor].Extent(), producer.tensors[store.tensor].Extent()
	filled := producer.count(Outer)*store.dtype.Size() == stored.Len() && stored.Hull(loaded) == stored
	if len(producer.loops) != 1 || store.at.strides[0] != 1 || !filled {
		return nil, false
	}
	return []Index{p.inBuffer(load).Shift(-producer.inBuffer(store).offset)}, true
}

// solve finds the point of the producer at which stored equals loaded, as an index for each of the producer's counters.
// It splits any of p's loops that runs across several of those.
func (p *Program) solve(loaded Index, producer *Program, stored Index) (counters []Index, ok bool) {
	theirs := producer.loopsByStride(stored)
	counters = make([]Index, len(producer.loops))
	// A step of the loop with the longest stride that fits goes furthest.
	fitting := func(distance int) (loop, steps int) {
		for _, l := range slices.Backward(theirs) {
			if stored.strides[l] <= distance {
				return l, distance / stored.strides[l]
			}
		}
		return -1, 0
	}

	for l := range p.loops {
		stride := loaded.strides[l]
		if stride == 0 {
			continue
		}
		their, steps := fitting(abs(stride))
		if their < 0 || steps*stored.strides[their] != abs(stride) {
			return nil, false
		}
		length := producer.loops[their].length
		if steps*(p.loops[l].length-1) >= length {
			if length%steps != 0 || !p.splitLoop(l, length/steps, &loaded) {
				return nil, false
			}
			return p.solve(loaded, producer, stored)
		}
		counters[their].strides[l] = stride / stored.strides[their]
	}

	for rest := loaded.offset - stored.offset; rest != 0; {
		their, steps := fitting(rest)
		if their < 0 {
			return nil, false
		}
		counters[their].offset = steps
		rest -= steps * stored.strides[their]
	}
	for their, x := range counters {
		least, greatest := p.bounds(x)
		if least < 0 || greatest >= producer.loops[their].length {
			return nil, false
		}
	}
	return counters, true
}
