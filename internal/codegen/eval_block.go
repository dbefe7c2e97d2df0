package codegen

import "slices"

// A pointBlock is the points that are computed together. It is cut into runs, within which only the innermost loop
// counts. An index therefore changes by one stride all along a run.
type pointBlock struct {
	// loops has the order in which the points are taken, the outermost loop first. It is empty for a single point.
	loops   []int
	lengths []int // of those loops
	// first is the number of the block's first point, and counters has the value of each loop there.
	first, length int
	counters      [maxLoops]int
	runs          []run
}

// A run is the points of a block from first up to end.
type run struct {
	first, end int
	// next is the place, in the block's loops, of the one that advances after the run. Those inside it start again.
	next int
}

// moveTo makes the block that many points of a sweep, from the first.
func (b *pointBlock) moveTo(s *sweep, first, length int) {
	b.loops = s.loops
	b.lengths = s.lengths
	b.first = first
	b.length = length
	b.runs = b.runs[:0]
	if len(b.loops) == 0 {
		b.runs = append(b.runs, run{end: 1})
		return
	}
	clear(b.counters[:])
	for i, rest := len(b.loops)-1, first; rest > 0; i-- {
		b.counters[i] = rest % b.lengths[i]
		rest /= b.lengths[i]
	}

	counters := b.counters
	inner := len(b.loops) - 1
	for done := 0; done < length; {
		end := min(length, done+b.lengths[inner]-counters[inner])
		counters[inner] = 0
		next := max(inner-1, 0)
		for next > 0 && counters[next] == b.lengths[next]-1 {
			counters[next] = 0
			next--
		}
		counters[next]++
		b.runs = append(b.runs, run{done, end, next})
		done = end
	}
}

// A cursor follows an index through the runs of a block.
type cursor struct {
	// value is the index at the start of the current run, and stride what each point of a run adds.
	value, stride int
	// jumps has, by [run.next], the distance from just past the end of a run to the start of the next.
	jumps [maxLoops]int
}

// start puts the cursor at the block's first point.
func (c *cursor) start(b *pointBlock, x *Index) {
	c.value = x.offset
	if len(b.loops) == 0 {
		return
	}
	inner := len(b.loops) - 1
	c.stride = x.strides[b.loops[inner]]
	covered := c.stride // how far the loops inside the current one have moved the index
	for i, l := range slices.Backward(b.loops) {
		stride := x.strides[l]
		c.value += b.counters[i] * stride
		c.jumps[i] = stride - covered
		covered += (b.lengths[i] - 1) * stride
	}
}

// pass moves the cursor to the run after r.
func (c *cursor) pass(r run) { c.value += (r.end-r.first)*c.stride + c.jumps[r.next] }

// writeIndex sets out to the value of x at each point of a block.
func writeIndex[T int | uint64](b *pointBlock, x *Index, out []T) {
	var c cursor
	c.start(b, x)
	for _, r := range b.runs {
		value, stride := c.value, c.stride
		part := out[r.first:r.end]
		for i := range part {
			part[i] = T(value)
			value += stride
		}
		c.pass(r)
	}
}

// indexValues returns the value of x at each point of the current block. The result lasts until the next call.
func (e *evaluator) indexValues(x *Index) []int {
	values := e.offsets[:e.length]
	writeIndex(&e.pointBlock, x, values)
	return values
}
