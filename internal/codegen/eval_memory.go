package codegen

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/reprise/reprise/platform/kernel"
)

// skipped stands for the element of a load or a store whose guard is false.
const skipped = math.MinInt

// elements returns the element that a load or a store touches at each point of the current block.
func (e *evaluator) elements(n *node) []int {
	elements := e.indexValues(n.at)
	if offset := n.args[offsetArg]; offset != none {
		for i, distance := range e.values(offset)[:len(elements)] {
			elements[i] += int(distance)
		}
	}
	if guard := n.args[guardArg]; guard != none {
		for i, holds := range e.values(guard)[:len(elements)] {
			element := elements[i] // in this form the loop has no branch to mispredict
			if holds == 0 {
				element = skipped
			}
			elements[i] = element
		}
	}
	return elements
}

func (e *evaluator) load(n *node, out []uint64) {
	data, size := e.data[n.tensor], n.dtype.Size()
	if n.plain() {
		var c cursor
		c.start(&e.pointBlock, n.at)
		for _, r := range e.runs {
			readRun(out[r.first:r.end], data, c.value, c.stride, size)
			c.pass(r)
		}
	} else {
		readEach(out, data, e.elements(n), size)
	}
	if n.dtype.IsSigned() {
		extendAll(n.dtype, out)
	}
}

// readRun reads elements that are a stride apart.
func readRun(out []uint64, data []byte, element, stride, size int) {
	switch {
	case stride == 0:
		setAll(out, read(data, element, size))
	case size == 4:
		words := wordsOf[uint32](data)
		for i := range out {
			out[i] = uint64(words[element])
			element += stride
		}
	case size == 8:
		words := wordsOf[uint64](data)
		for i := range out {
			out[i] = words[element]
			element += stride
		}
	default:
		for i := range out {
			out[i] = read(data, element, size)
			element += stride
		}
	}
}

// readEach reads the listed elements, and gives zero for those that are skipped.
func readEach(out []uint64, data []byte, elements []int, size int) {
	var words []uint32
	if size == 4 {
		words = wordsOf[uint32](data)
	}
	for i, element := range elements {
		switch {
		case element == skipped:
			out[i] = 0
		case size == 4:
			out[i] = uint64(words[element])
		default:
			out[i] = read(data, element, size)
		}
	}
}

// writeRun writes elements that are a stride apart.
func writeRun(values []uint64, data []byte, element, stride, size int) {
	if size == 4 {
		words := wordsOf[uint32](data)
		for _, bits := range values {
			words[element] = uint32(bits)
			element += stride
		}
		return
	}
	for _, bits := range values {
		write(data, element, size, bits)
		element += stride
	}
}

// wordsOf returns a tensor's bytes as elements, in place. Like [kernel.Bytes], it needs a little-endian host.
func wordsOf[T uint32 | uint64](data []byte) []T {
	var word T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(word)))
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

// carryOut does the program's stores and checks, for one batch.
func (e *evaluator) carryOut(batch int) {
	for _, s := range e.effects {
		e.sweep(s, batch, func() {
			for _, id := range s.effects {
				n := &e.nodes[id]
				if n.kind == storeNode {
					e.store(n)
				} else {
					e.check(n)
				}
			}
		})
	}
}

func (e *evaluator) store(n *node) {
	data, size, values := e.data[n.tensor], n.dtype.Size(), e.values(n.args[storedArg])
	if n.plain() {
		var c cursor
		c.start(&e.pointBlock, n.at)
		for _, r := range e.runs {
			writeRun(values[r.first:r.end], data, c.value, c.stride, size)
			c.pass(r)
		}
		return
	}
	var combine func(x, y uint64) uint64
	if n.function != nil {
		combine = e.combiner(n)
	}
	for i, element := range e.elements(n) {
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
func (e *evaluator) check(n *node) {
	threads, blocks := e.call.Grid.Threads.Count(), e.call.Grid.Blocks.Count()
	for i, holds := range e.values(n.args[0]) {
		if holds != 0 {
			continue
		}
		point := e.first + i
		failure := *n.assertion
		failure.Thread = kernel.Dim3{X: point % threads}
		failure.Block = kernel.Dim3{X: point / threads % blocks}
		e.call.Report(failure)
	}
}
