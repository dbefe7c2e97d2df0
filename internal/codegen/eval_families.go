package codegen

import (
	"math"
	"slices"

	"github.com/reprise/reprise/platform/kernel"
)

func (e *evaluator) evaluateReduce() {
	for _, id := range e.find(reduceNode) {
		e.tables[id] = table{e.reduce(&e.nodes[id]), e.rowMajor(e.loopsOf(Outer))}
	}
	dependence := e.dependence()
	var perElement, perRow []nodeID
	for _, id := range e.find(checkNode, storeNode) {
		if dependence[id]&e.loopSetOf(Inner) != 0 {
			perElement = append(perElement, id)
		} else {
			perRow = append(perRow, id)
		}
	}
	e.carryOut(perElement, e.everyPoint(Outer, Inner))
	e.carryOut(perRow, e.everyPoint(Outer))
}

// reduce returns a reduction's result for each row. It takes a row in order, and sums float32 in float64.
func (e *evaluator) reduce(n *node) []uint64 {
	wide := n.function == Add && n.dtype == kernel.Float32
	combine := e.combiner(n)
	results := slices.Repeat([]uint64{identity(n)}, e.count(Outer))
	length := e.count(Inner)
	e.sweep(n.args, e.everyPoint(Outer, Inner), func(block span) {
		values := e.values(n.args[0])
		for point := block.first; point < block.end; {
			row := point / length
			run := values[point-block.first : min((row+1)*length, block.end)-block.first]
			if wide {
				results[row] = addWide(results[row], run)
			} else {
				results[row] = fold(results[row], run, combine)
			}
			point += len(run)
		}
	})
	for row := 0; wide && row < len(results); row++ {
		results[row] = toFloat32(math.Float64frombits(results[row]))
	}
	return results
}

func addWide(start uint64, terms []uint64) uint64 {
	sum := math.Float64frombits(start)
	for _, term := range terms {
		sum += fromFloat32(term)
	}
	return math.Float64bits(sum)
}

func fold(result uint64, values []uint64, combine func(x, y uint64) uint64) uint64 {
	for _, v := range values {
		result = combine(result, v)
	}
	return result
}

// matrix returns one batch of a node's values over two roles, as float32.
func (e *evaluator) matrix(id nodeID, outer int, down, across Role) []float32 {
	points := e.batch(outer, down, across)
	// A vectorized sum may start at the first aligned element, so its bits depend on where the matrix lies. Go aligns
	// anything of 32 bytes or more to 16.
	matrix := make([]float32, 0, max(points.end-points.first, 8))
	dtype := e.nodes[id].dtype
	widen := convert(dtype, kernel.Float32)
	e.sweep([]nodeID{id}, points, func(span) {
		for _, bits := range e.values(id) {
			if dtype != kernel.Float32 {
				bits = widen(bits)
			}
			matrix = append(matrix, math.Float32frombits(uint32(bits)))
		}
	})
	return matrix
}

// setProduct makes a × bᵀ the value of a node, for the current batch.
func (e *evaluator) setProduct(id nodeID, a, b []float32, down, across, summed Role) {
	product := make([]float32, e.count(down, across))
	if len(product) > 0 && e.count(summed) > 0 {
		e.multiply(product, a, b, e.count(down), e.count(across), e.count(summed))
	}
	values := make([]uint64, len(product))
	for i, v := range product {
		values[i] = uint64(math.Float32bits(v))
	}
	e.tables[id] = table{values, e.rowMajor(e.loopsOf(down, across))}
}

func (e *evaluator) setDot(dot nodeID, outer int, across Role) {
	args := e.nodes[dot].args
	a := e.matrix(args[0], outer, Row, Inner)
	b := e.matrix(args[1], outer, across, Inner)
	e.setProduct(dot, a, b, Row, across, Inner)
}

func (e *evaluator) evaluateProduct() {
	dot := e.find(dotNode)[0]
	for outer := range e.count(Outer) {
		e.setDot(dot, outer, Column)
		e.carryOut(e.find(storeNode), e.batch(outer, Row, Column))
	}
}

func (e *evaluator) evaluateAttention() {
	dot, attend := e.find(dotNode)[0], e.find(attendNode)[0]
	args := e.nodes[attend].args
	keys := e.count(Key)
	for outer := range e.count(Outer) {
		e.setDot(dot, outer, Key)
		weights := e.matrix(args[0], outer, Row, Key)
		for query := range e.count(Row) {
			row := weights[query*keys:][:keys]
			visible := min(max(query+e.horizon(), 0), keys)
			softmax(row[:visible])
			clear(row[visible:])
		}
		e.setProduct(attend, weights, e.matrix(args[1], outer, Column, Key), Row, Column, Key)
		e.carryOut(e.find(storeNode), e.batch(outer, Row, Column))
	}
}

// softmax turns scores into weights, which are all zero if every score is −∞.
func softmax(scores []float32) {
	if len(scores) == 0 {
		return
	}
	peak := float64(slices.Max(scores))
	if math.IsInf(peak, -1) {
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
