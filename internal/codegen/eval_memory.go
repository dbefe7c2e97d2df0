package codegen

import (
	"encoding/binary"
	"math"

	"github.com/reprise/reprise/platform/kernel"
)

// skipped stands for the element of a load or a store whose guard is false.
const skipped = math.MinInt

// elements returns the element that a load or a store touches at each point of a block.
func (e *evaluator) elements(n *node, block span) []int {
	elements := e.indexValues(n.at, block)
	if offset := n.args[offsetArg]; offset != none {
		for i, distance := range e.values(offset) {
			elements[i] += int(distance)
		}
	}
	if guard := n.args[guardArg]; guard != none {
		for i, holds := range e.values(guard) {
			if holds == 0 {
				elements[i] = skipped
			}
		}
	}
	return elements
}

func (e *evaluator) load(id nodeID, block span) {
	n := &e.nodes[id]
	data, size, out := e.data[n.tensor], n.dtype.Size(), e.values(id)
	for i, element := range e.elements(n, block) {
		if element == skipped {
			out[i] = 0
		} else {
			out[i] = read(data, element, size)
		}
	}
	if n.dtype.IsSigned() {
		extendAll(n.dtype, out)
	}
}

func read(data []byte, element, size int) uint64 {
	switch size {
	case 4:
		return uint64(binary.LittleEndian.Uint32(data[4*element:]))
	case 2:
		return uint64(binary.LittleEndian.Uint16(data[2*element:]))
	case 1:
		return uint64(data[element])
	default:
		return binary.LittleEndian.Uint64(data[8*element:])
	}
}

func write(data []byte, element, size int, bits uint64) {
	switch size {
	case 4:
		binary.LittleEndian.PutUint32(data[4*element:], uint32(bits))
	case 2:
		binary.LittleEndian.PutUint16(data[2*element:], uint16(bits))
	case 1:
		data[element] = byte(bits)
	default:
		binary.LittleEndian.PutUint64(data[8*element:], bits)
	}
}

// carryOut does some stores and checks at every point of a span.
func (e *evaluator) carryOut(effects []nodeID, points span) {
	if len(effects) == 0 {
		return
	}
	e.sweep(e.argsOf(effects), points, func(block span) {
		for _, id := range effects {
			if n := &e.nodes[id]; n.kind == storeNode {
				e.store(n, block)
			} else {
				e.check(n, block)
			}
		}
	})
}

func (e *evaluator) store(n *node, block span) {
	data, size, values := e.data[n.tensor], n.dtype.Size(), e.values(n.args[storedArg])
	var combine func(x, y uint64) uint64
	if n.function != nil {
		combine = e.combiner(n)
	}
	for i, element := range e.elements(n, block) {
		switch {
		case element == skipped:
		case combine != nil:
			write(data, element, size, combine(extend(n.dtype, read(data, element, size)), values[i]))
		default:
			write(data, element, size, values[i])
		}
	}
}

// combiner returns the function of a reduction or an accumulating store, for one pair of values at a time.
func (p *Program) combiner(n *node) func(x, y uint64) uint64 {
	eval := p.formOf(n).eval
	pair := make([]uint64, 2)
	args := [][]uint64{pair[:1], pair[1:]}
	return func(x, y uint64) uint64 {
		pair[0] = x
		pair[1] = y
		eval(pair[:1], args)
		return extend(n.dtype, pair[0])
	}
}

// check lays a failure to the thread that a loop over the launch's grid would give its point to.
func (e *evaluator) check(n *node, block span) {
	threads, blocks := e.call.Grid.Threads.Count(), e.call.Grid.Blocks.Count()
	for i, holds := range e.values(n.args[0]) {
		if holds != 0 {
			continue
		}
		point := block.first + i
		failure := *n.assertion
		failure.Thread = kernel.Dim3{X: point % threads}
		failure.Block = kernel.Dim3{X: point / threads % blocks}
		e.call.Report(failure)
	}
}
