package codegen

import (
	"math"
	"slices"

	"github.com/reprise/reprise/platform/kernel"
)

// evaluateRows runs a map or a reduction.
func (e *evaluator) evaluateRows() {
	for i := range e.reductions {
		e.reduce(&e.reductions[i])
	}
	e.carryOut(0)
}

// reduce works out a reduction's table of rows. It takes a row in order, and sums float32 in float64.
func (e *evaluator) reduce(r *rowReduction) {
	n := &e.nodes[r.id]
	results := e.newTable(r.id, e.count(Outer))
	setAll(results, r.identity)
	if n.function != Add || n.dtype != kernel.Float32 {
		combine := e.combiner(n)
		e.sweep(r.terms, 0, func() {
			terms := e.values(n.args[0])
			for i, row := range e.indexValues(&r.row) {
				results[row] = combine(results[row], terms[i])
			}
		})
		return
	}
	e.sweep(r.terms, 0, func() { e.addToRows(results, &r.row, e.values(n.args[0])) })
	for row, sum := range results {
		results[row] = toFloat32(math.Float64frombits(sum))
	}
}

// newTable gives a node a table, which the caller must fill.
func (e *evaluator) newTable(id nodeID, length int) []uint64 {
	e.tables[id] = slices.Grow(e.tables[id][:0], length)[:length]
	return e.tables[id]
}

// addToRows adds each float32 term of a block to the float64 sum of its row.
func (e *evaluator) addToRows(sums []uint64, row *Index, terms []uint64) {
	var c cursor
	c.start(&e.pointBlock, row)
	for _, r := range e.runs {
		at := c.value
		if c.stride == 0 {
			sums[at] = addWide(sums[at], terms[r.first:r.end])
		} else {
			for _, term := range terms[r.first:r.end] {
				sums[at] = math.Float64bits(math.Float64frombits(sums[at]) + fromFloat32(term))
				at += c.stride
			}
		}
		c.pass(r)
	}
}

func addWide(start uint64, terms []uint64) uint64 {
	sum := math.Float64frombits(start)
	for _, term := range terms {
		sum += fromFloat32(term)
	}
	return math.Float64bits(sum)
}

// resized returns a matrix with that many elements, in the old one's memory if that is large enough.
func resized(old []float32, length int) []float32 {
	if length <= cap(old) {
		return old[:length]
	}
	// A vectorized sum may start at the first aligned element, so its bits depend on where the matrix lies. Go aligns
	// anything of 32 bytes or more to 16.
	return make([]float32, length, max(length, 8))
}

// matrix returns one batch of a node's values, as float32. It may overwrite old.
func (e *evaluator) matrix(old []float32, id nodeID, s *sweep, batch int) []float32 {
	matrix := resized(old, s.points)
	dtype := e.nodes[id].dtype
	widen := convert(dtype, kernel.Float32)
	e.sweep(s, batch, func() {
		out := matrix[e.first-batch*s.points:]
		for i, bits := range e.values(id) {
			if dtype != kernel.Float32 {
				bits = widen(bits)
			}
			out[i] = asFloat32(bits)
		}
	})
	return matrix
}

// operands returns one batch of a product's two matrices. They last until the next call.
func (e *evaluator) operands(m matrixProduct, batch int) (a, b []float32) {
	args := e.nodes[m.id].args
	e.a = e.matrix(e.a, args[0], m.a, batch)
	e.b = e.matrix(e.b, args[1], m.b, batch)
	return e.a, e.b
}

// setProduct makes a × bᵀ the value of a node, for the current batch.
func (e *evaluator) setProduct(id nodeID, a, b []float32, across, summed Role) {
	e.product = resized(e.product, e.count(Row, across))
	product := e.product
	clear(product)
	if len(product) > 0 && e.count(summed) > 0 {
		e.multiply(product, a, b, e.count(Row), e.count(across), e.count(summed))
	}
	values := e.newTable(id, len(product))
	for i, v := range product {
		values[i] = float32Bits(v)
	}
}

func (e *evaluator) evaluateProduct() {
	for batch := range e.count(Outer) {
		a, b := e.operands(e.dot, batch)
		e.setProduct(e.dot.id, a, b, Column, Inner)
		e.carryOut(batch)
	}
}

func (e *evaluator) evaluateAttention() {
	keyCount := e.count(Key)
	for batch := range e.count(Outer) {
		queries, keys := e.operands(e.dot, batch)
		e.setProduct(e.dot.id, queries, keys, Key, Inner)
		weights, values := e.operands(e.attend, batch)
		for query := range e.count(Row) {
			row := weights[query*keyCount:][:keyCount]
			visible := min(max(query+e.horizon(), 0), keyCount)
			softmax(row[:visible], e.zeroRows)
			clear(row[visible:])
		}
		e.setProduct(e.attend.id, weights, values, Column, Key)
		e.carryOut(batch)
	}
}

// softmax turns scores into weights.
func softmax(scores []float32, zeros zeroRows) {
	if len(scores) == 0 {
		return
	}
	peak := float64(slices.Max(scores))
	undefined := math.IsInf(peak, 0) || math.IsNaN(peak)
	if zeros == hiddenRows && math.IsInf(peak, -1) || zeros == undefinedRows && undefined {
		clear(scores)
		return
	}
	total := 0.0
	for i, score := range scores {
		weight := math.Exp(float64(score) - peak)
		scores[i] = float32(weight)
		total += weight
	}
	for i, weight := range scores {
		scores[i] = float32(float64(weight) / total)
	}
}
