package conformance

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
)

// matrixProduct is NumPy's matmul.
func matrixProduct[T number](a, b grid[T]) grid[T] {
	switch {
	case len(b.shape) == 1:
		product := matrixProduct(a, b.reshaped(b.shape[0], 1))
		return product.reshaped(lo.DropByIndex(product.shape, -1)...)
	case len(a.shape) == 1:
		product := matrixProduct(a.reshaped(1, a.shape[0]), b)
		return product.reshaped(lo.DropByIndex(product.shape, -2)...)
	}
	batches := commonShape(lo.DropRight(a.shape, 2), lo.DropRight(b.shape, 2))
	m, k, n := a.dim(-2), a.dim(-1), b.dim(-1)
	out := grid[T]{shape: slices.Concat(batches, []int{m, n})}
	for batch := range everyIndex(batches) {
		corner := slices.Concat(batch, []int{0, 0})
		left := a.values[a.offset(corner):]
		right := b.values[b.offset(corner):]
		for row := range m {
			for column := range n {
				var sum T
				for term := range k {
					sum += left[row*k+term] * right[term*n+column]
				}
				out.values = append(out.values, sum)
			}
		}
	}
	return out
}

// linear returns x × weightᵀ + bias. The bias may be absent.
func linear[T number](x, weight, bias grid[T]) grid[T] {
	flipped := tabulate(swapped(weight.shape, 0, 1), func(i []int) T { return weight.at(i[1], i[0]) })
	product := matrixProduct(x, flipped)
	return tabulate(product.shape, func(i []int) T { return product.at(i...) + bias.atOr(0, i...) })
}

// attended is PyTorch's scaled_dot_product_attention. The mask is added to the scores, and may be absent.
func attended(q, k, v, mask array, cfg ops.AttentionConfig) array {
	rank := len(q.shape)
	depth, keys, width := q.dim(-1), k.dim(-2), v.dim(-1)
	scale := cmp.Or(cfg.Scale, 1/math.Sqrt(float64(depth)))
	out := array{shape: replaced(q.shape, rank-1, width)}
	for start := range everyIndex(replaced(q.shape, rank-1, 1)) {
		head, position := start[rank-3], start[rank-2]
		group := head / (q.dim(-3) / k.dim(-3))
		corner := slices.Concat(start[:rank-3], []int{group, 0, 0})
		query := q.values[q.offset(start):]
		groupKeys := k.values[k.offset(corner):]
		groupValues := v.values[v.offset(corner):]

		scores := lo.Times(keys, func(key int) float64 {
			if cfg.Causal && key > position+cfg.Past {
				return math.Inf(-1)
			}
			dot := 0.0
			for i := range depth {
				dot += query[i] * groupKeys[key*depth+i]
			}
			return dot*scale + mask.atOr(0, replaced(start, rank-1, key)...)
		})
		out.values = append(out.values, weightedBySoftmax(scores, groupValues, width)...)
	}
	return out
}

// weightedBySoftmax sums rows of that width. If every score is -∞, it returns zeros.
func weightedBySoftmax(scores, rows []float64, width int) []float64 {
	sum := make([]float64, width)
	if lo.EveryBy(scores, func(score float64) bool { return math.IsInf(score, -1) }) {
		return sum
	}
	for row, weight := range softmax(scores) {
		for i := range sum {
			sum[i] += weight * rows[row*width+i]
		}
	}
	return sum
}

// A recurrentLayer is [ops.RecurrentConfig] on the host.
type recurrentLayer struct {
	inputWeight, hiddenWeight, inputBias, hiddenBias array
	reverse, resetFirst                              bool
}

// unrolled has step turn each input and the states into the next states. It returns the first state after every step,
// followed by the last states.
func (l recurrentLayer) unrolled(x array, states []array, step func(x array, states []array) []array) []array {
	steps := x.shape[0]
	y := filled(0.0, slices.Concat([]int{steps}, states[0].shape)...)
	for i := range steps {
		now := lo.Ternary(l.reverse, steps-1-i, i)
		input := tabulate(x.shape[1:], func(at []int) float64 { return x.at(now, at[0], at[1]) })
		states = step(input, states)
		copy(y.values[now*len(states[0].values):], states[0].values)
	}
	return slices.Concat([]array{y}, states)
}

// gatesOf cuts a batch × gates×hidden array into its gates.
func (l recurrentLayer) gatesOf(all array) []array {
	hidden := l.hiddenWeight.shape[1]
	return lo.Times(all.shape[1]/hidden, func(gate int) array {
		return tabulate([]int{all.shape[0], hidden}, func(i []int) float64 { return all.at(i[0], gate*hidden+i[1]) })
	})
}

func (l recurrentLayer) lstmStep(x array, states []array) []array {
	h, c := states[0], states[1]
	gates := l.gatesOf(combined(linear(x, l.inputWeight, l.inputBias), linear(h, l.hiddenWeight, l.hiddenBias), plus))
	input, forget, cell, output := gates[0], gates[1], gates[2], gates[3]
	nextC := tabulate(c.shape, func(i []int) float64 {
		return logistic(forget.at(i...))*c.at(i...) + logistic(input.at(i...))*math.Tanh(cell.at(i...))
	})
	nextH := combined(output.apply(logistic), nextC.apply(math.Tanh), times)
	return []array{nextH, nextC}
}

func (l recurrentLayer) gruStep(x array, states []array) []array {
	h := states[0]
	fromInput := l.gatesOf(linear(x, l.inputWeight, l.inputBias))
	fromHidden := l.gatesOf(linear(h, l.hiddenWeight, l.hiddenBias))
	reset := combined(fromInput[0], fromHidden[0], plus).apply(logistic)
	update := combined(fromInput[1], fromHidden[1], plus).apply(logistic)
	recalled := combined(reset, fromHidden[2], times)
	if l.resetFirst {
		recalled = l.gatesOf(linear(combined(reset, h, times), l.hiddenWeight, l.hiddenBias))[2]
	}
	fresh := combined(fromInput[2], recalled, plus).apply(math.Tanh)
	return []array{tabulate(h.shape, func(i []int) float64 {
		return (1-update.at(i...))*fresh.at(i...) + update.at(i...)*h.at(i...)
	})}
}
