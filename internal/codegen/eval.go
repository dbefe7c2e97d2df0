package codegen

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/reprise/reprise/platform/kernel"
)

// blockLength is how many points Go computes at a time.
const blockLength = 256

// An evaluator runs a program in Go. Each node is computed for a block of points at once, as 64 bits for each.
type evaluator struct {
	*Program
	call *kernel.Call
	// data has the bytes of each tensor.
	data [][]byte
	// tables has the results of the reductions and products that have been worked out.
	tables map[nodeID]table

	*scratch
	// length is the number of points in the current block.
	length int
}

// A table has a node's value at every point, at the given index.
type table struct {
	values []uint64
	at     Index
}

type scratch struct {
	blocks  [][blockLength]uint64 // by node
	offsets [blockLength]int
	args    [][]uint64
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// canEvaluate reports whether every user's kernel in the program has a Go function.
func (p *Program) canEvaluate() bool {
	return !slices.ContainsFunc(p.nodes, func(n node) bool { return n.kind == callNode && p.formOf(&n).eval == nil })
}

// evaluateLaunch is a generated kernel's Go body.
func (p *Program) evaluateLaunch(call *kernel.Call) {
	// The scalars come from the call, since a later pass may have changed them.
	current := p.withScalars(func(i int) uint64 { return bitsOf(&call.Args[i]) })
	data := make([][]byte, len(p.tensors))
	for i := range data {
		data[i] = call.Args[i].Data
	}
	current.evaluate(call, data)
}

func bitsOf(scalar *kernel.Arg) uint64 {
	var bytes [8]byte
	copy(bytes[:], scalar.Data)
	return binary.LittleEndian.Uint64(bytes[:])
}

// withScalars returns a compiled program with the scalars of one launch, given the bits of each of its arguments.
func (p *Program) withScalars(bits func(arg int) uint64) *Program {
	result := p
	for i, id := range p.find(scalarNode) {
		given := extend(p.nodes[id].dtype, bits(len(p.tensors)+i))
		if given == p.nodes[id].bits {
			continue
		}
		if result == p {
			result = p.clone()
		}
		result.nodes[id].bits = given
	}
	return result
}

func (p *Program) evaluate(call *kernel.Call, data [][]byte) {
	e := &evaluator{Program: p, call: call, data: data, tables: map[nodeID]table{}, scratch: scratches.Get().(*scratch)}
	defer scratches.Put(e.scratch)
	e.blocks = slices.Grow(e.blocks[:0], len(p.nodes))[:len(p.nodes)]
	switch p.family {
	case mapFamily:
		e.carryOut(e.find(checkNode, storeNode), e.everyPoint(Outer))
	case reduceFamily:
		e.evaluateReduce()
	case productFamily:
		e.evaluateProduct()
	case attentionFamily:
		e.evaluateAttention()
	}
}

// A span is the points from first up to end, counting through some loops in row-major order.
type span struct {
	loops      []int
	first, end int
}

func (p *Program) everyPoint(roles ...Role) span {
	return span{p.loopsOf(roles...), 0, p.count(roles...)}
}

// batch returns the points of some roles at one point of the Outer loops.
func (p *Program) batch(outer int, roles ...Role) span {
	count := p.count(roles...)
	return span{append(p.loopsOf(Outer), p.loopsOf(roles...)...), outer * count, (outer + 1) * count}
}

func (e *evaluator) values(id nodeID) []uint64 { return e.blocks[id][:e.length] }

// sweep computes the roots for each block of a span, and then calls visit with the block.
func (e *evaluator) sweep(roots []nodeID, points span, visit func(block span)) {
	var steps []func(span)
	for _, id := range e.needed(roots) {
		steps = append(steps, e.step(id))
	}
	for first := points.first; first < points.end; first += blockLength {
		e.length = min(blockLength, points.end-first)
		block := span{points.loops, first, first + e.length}
		for _, step := range steps {
			step(block)
		}
		visit(block)
	}
}

// needed lists what the roots are computed from. It ends at the nodes that have tables.
func (e *evaluator) needed(roots []nodeID) []nodeID {
	hasTable := func(id nodeID) bool {
		_, ok := e.tables[id]
		return ok
	}
	computed := e.needs(roots, hasTable)
	var list []nodeID
	for _, id := range append(e.argsOf(computed), roots...) {
		if hasTable(id) && !slices.Contains(list, id) {
			list = append(list, id)
		}
	}
	return append(list, computed...)
}

// step returns the function that computes one node for a block.
func (e *evaluator) step(id nodeID) func(span) {
	n := &e.nodes[id]
	if t, ok := e.tables[id]; ok {
		return func(block span) {
			for i, offset := range e.indexValues(&t.at, block) {
				e.blocks[id][i] = t.values[offset]
			}
		}
	}
	switch n.kind {
	case positionNode:
		return func(block span) {
			for i, position := range e.indexValues(n.at, block) {
				e.blocks[id][i] = uint64(position)
			}
		}
	case loadNode:
		return func(block span) { e.load(id, block) }
	case castNode:
		cast := convert(e.nodes[n.args[0]].dtype, n.dtype)
		return func(span) {
			for i, bits := range e.values(n.args[0]) {
				e.blocks[id][i] = cast(bits)
			}
		}
	case callNode:
		return func(span) { e.callFunction(id) }
	default:
		for i := range e.blocks[id] { // a constant or a scalar is the same in every block
			e.blocks[id][i] = n.bits
		}
		return func(span) {}
	}
}

func (e *evaluator) callFunction(id nodeID) {
	n := &e.nodes[id]
	e.args = e.args[:0]
	for _, arg := range n.args {
		e.args = append(e.args, e.values(arg))
	}
	e.formOf(n).eval(e.values(id), e.args)
	if !n.dtype.IsFloat() && n.dtype != kernel.Bool {
		extendAll(n.dtype, e.values(id))
	}
}

// extendAll is [extend] for a block.
func extendAll(dtype kernel.DType, values []uint64) {
	unused := 64 - 8*dtype.Size()
	signed := dtype.IsSigned()
	for i, bits := range values {
		if signed {
			values[i] = uint64(int64(bits<<unused) >> unused)
		} else {
			values[i] = bits << unused >> unused
		}
	}
}

// indexValues returns the value of x at each point of a block. The result lasts until the next call.
func (e *evaluator) indexValues(x *Index, block span) []int {
	values := e.offsets[:block.end-block.first]
	if len(block.loops) == 0 {
		values[0] = x.offset
		return values
	}
	var counters [maxLoops]int
	value := x.offset
	rest := block.first
	for _, l := range slices.Backward(block.loops) {
		counters[l] = rest % e.loops[l].length
		rest /= e.loops[l].length
		value += counters[l] * x.strides[l]
	}

	last := len(block.loops) - 1
	inner := block.loops[last]
	for left := values; len(left) > 0; {
		run := min(len(left), e.loops[inner].length-counters[inner])
		stride := x.strides[inner]
		for i := range left[:run] {
			left[i] = value
			value += stride
		}
		left = left[run:]
		counters[inner] += run
		// Carry into the outer loops.
		for i := last; i > 0 && counters[block.loops[i]] == e.loops[block.loops[i]].length; i-- {
			full, next := block.loops[i], block.loops[i-1]
			value += x.strides[next] - counters[full]*x.strides[full]
			counters[full] = 0
			counters[next]++
		}
	}
	return values
}
