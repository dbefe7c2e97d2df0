package codegen

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/reprise/reprise/platform/kernel"
)

// blockLength is how many points Go computes at a time.
const blockLength = 256

// An evaluator runs one launch of a plan. Each node is computed for a block of points at once, as 64 bits for each.
// Evaluators are pooled, so that a small launch need not allocate.
type evaluator struct {
	*plan
	call *kernel.Call
	// data has the bytes of each tensor.
	data [][]byte
	// tables has, by node, the results of the reductions and products that have been worked out.
	tables [][]uint64
	// a, b and product hold the matrices of the current product.
	a, b, product []float32

	pointBlock
	blocks  [][blockLength]uint64 // by node
	offsets [blockLength]int
	args    [][]uint64
}

var evaluators = sync.Pool{New: func() any { return new(evaluator) }}

// canEvaluate reports whether every user's kernel in the program has a Go function.
func (p *Program) canEvaluate() bool {
	return !slices.ContainsFunc(p.nodes, func(n node) bool { return n.kind == callNode && p.formOf(&n).eval == nil })
}

// body returns a generated kernel's Go body. It makes its plan at the first launch, which on a GPU never comes.
func (p *Program) body() func(*kernel.Call) {
	planned := sync.OnceValue(func() *plan {
		pl := newPlan(p)
		for i := range p.tensors {
			pl.tensorArgs = append(pl.tensorArgs, i)
		}
		// The scalars come from the call, since a later pass may have changed them.
		for i, id := range p.find(scalarNode) {
			pl.steps[id] = scalarStep(id, len(p.tensors)+i)
		}
		return pl
	})
	return func(call *kernel.Call) { planned().evaluate(call) }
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

func (pl *plan) evaluate(call *kernel.Call) {
	e := evaluators.Get().(*evaluator)
	defer e.release()
	e.plan = pl
	e.call = call
	e.data = e.data[:0]
	for _, arg := range pl.tensorArgs {
		e.data = append(e.data, call.Args[arg].Data)
	}
	e.blocks = slices.Grow(e.blocks[:0], len(pl.nodes))[:len(pl.nodes)]
	e.tables = slices.Grow(e.tables[:0], len(pl.nodes))[:len(pl.nodes)]
	switch pl.family {
	case mapFamily, reduceFamily:
		e.evaluateRows()
	case productFamily:
		e.evaluateProduct()
	case attentionFamily:
		e.evaluateAttention()
	}
}

// evaluateAlone returns the value of a node that depends on no loop and no tensor.
func (p *Program) evaluateAlone(id nodeID) uint64 {
	e := &evaluator{plan: newPlan(p), blocks: make([][blockLength]uint64, len(p.nodes))}
	e.sweep(p.newSweep([]nodeID{id}, nil, 1), 0, func() {})
	return e.blocks[id][0]
}

// release returns the evaluator to the pool, where it must keep no tensor's memory alive.
func (e *evaluator) release() {
	e.plan = nil
	e.call = nil
	clear(e.data)
	evaluators.Put(e)
}

func (e *evaluator) values(id nodeID) []uint64 { return e.blocks[id][:e.length] }

// sweep computes a sweep's nodes for each block of one batch, and calls visit after each block.
func (e *evaluator) sweep(s *sweep, batch int, visit func()) {
	start := batch * s.points
	end := start + s.points
	for first := start; first < end; first += blockLength {
		e.moveTo(s, first, min(blockLength, end-first))
		if first == start { // no later block is longer
			for _, id := range s.uniform {
				e.steps[id](e)
			}
		}
		for _, id := range s.varying {
			e.steps[id](e)
		}
		visit()
	}
}

// A step computes one node for the current block.
type step func(e *evaluator)

func (p *Program) step(id nodeID) step {
	n := &p.nodes[id]
	switch n.kind {
	case reduceNode, dotNode, attendNode:
		at := p.tableIndex(n)
		return func(e *evaluator) {
			table, out := e.tables[id], e.values(id)
			for i, offset := range e.indexValues(&at) {
				out[i] = table[offset]
			}
		}
	case positionNode:
		return func(e *evaluator) { writeIndex(&e.pointBlock, n.at, e.values(id)) }
	case loadNode:
		return func(e *evaluator) { e.load(n, e.values(id)) }
	case castNode:
		cast := blockCast(p.nodes[n.args[0]].dtype, n.dtype)
		return func(e *evaluator) { cast(e.values(id), e.values(n.args[0])) }
	case callNode:
		return p.callStep(id)
	default:
		return func(e *evaluator) { setAll(e.values(id), n.bits) }
	}
}

// scalarStep returns the step for a scalar that is one of the launch's arguments.
func scalarStep(id nodeID, arg int) step {
	return func(e *evaluator) { setAll(e.values(id), extend(e.nodes[id].dtype, bitsOf(&e.call.Args[arg]))) }
}

func (p *Program) callStep(id nodeID) step {
	n := &p.nodes[id]
	if n.function == choose {
		return func(e *evaluator) {
			chooseBlock(e.values(id), e.values(n.args[0]), e.values(n.args[1]), e.values(n.args[2]))
		}
	}
	direct := p.directLoopOf(n)
	if direct != nil {
		x, y := n.args[0], n.args[len(n.args)-1]
		return func(e *evaluator) { direct(e.values(id), e.values(x), e.values(y)) }
	}
	eval := p.formOf(n).eval
	isInteger := !n.dtype.IsFloat() && n.dtype != kernel.Bool
	return func(e *evaluator) {
		e.args = e.args[:0]
		for _, arg := range n.args {
			e.args = append(e.args, e.values(arg))
		}
		eval(e.values(id), e.args)
		if isInteger {
			extendAll(n.dtype, e.values(id))
		}
	}
}

func setAll(values []uint64, bits uint64) {
	for i := range values {
		values[i] = bits
	}
}

// extendAll is [extend] for a block.
func extendAll(dtype kernel.DType, values []uint64) {
	unused := unusedBits(dtype)
	switch {
	case unused == 0:
	case dtype.IsSigned():
		for i, bits := range values {
			values[i] = extendSign(bits, unused)
		}
	default:
		for i, bits := range values {
			values[i] = bits << unused >> unused
		}
	}
}

func unusedBits(dtype kernel.DType) uint { return uint(64 - 8*dtype.Size()) }

// extendSign masks the count, which spares each shift a test for 64 or more.
func extendSign(bits uint64, unused uint) uint64 {
	return uint64(int64(bits<<(unused&63)) >> (unused & 63))
}
