package onnx

import (
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

func einsumOperator() *operator {
	return &operator{inputs: 1, optional: variadic, precision: narrowing, build: einsum}
}

const ellipsis = "..."

var einsumTerm = regexp.MustCompile(`^[a-zA-Z]{0,8}(\.\.\.)?[a-zA-Z]{0,8}$`)

// A labelled tensor has a letter for each dimension. Those of an ellipsis get digits, counted from its end.
type labelled struct {
	*tensor
	labels []rune
}

func (x labelled) length(label rune) int { return x.Dim(slices.Index(x.labels, label)) }

func einsum(a *attributes) compute {
	a.require("equation")
	equation := strings.ReplaceAll(a.text("equation", ""), " ", "")
	left, result, explicit := strings.Cut(equation, "->")
	terms := strings.Split(left, ",")
	wellFormed := lo.EveryBy(terms, einsumTerm.MatchString) && einsumTerm.MatchString(result)
	if !wellFormed || len(terms) != len(a.node.inputs) {
		a.fail("the equation %s does not suit %d inputs", quoted(equation), len(a.node.inputs))
		return identity
	}
	if !explicit {
		// The result has the letters that occur once, in order.
		once := lo.FindUniques([]rune(strings.NewReplacer(",", "", ".", "").Replace(left)))
		slices.Sort(once)
		result = ellipsis + string(once)
	}
	return func(c *call) *tensor { return c.einsum(terms, result) }
}

func labelsOf(term string, spanned int) []rune {
	digits := "76543210"
	return []rune(strings.Replace(term, ellipsis, digits[len(digits)-spanned:], 1))
}

func (c *call) einsum(terms []string, resultTerm string) *tensor {
	var operands []labelled
	lengths := map[rune]int{}
	lastUse := map[rune]int{}
	widest := 0
	for i, term := range terms {
		x := c.in[i]
		spanned := max(rankOf(x)-len(strings.Replace(term, ellipsis, "", 1)), 0)
		labels := labelsOf(term, spanned)
		if len(labels) != rankOf(x) {
			return c.fail("the term %q does not suit input %d", term, i)
		}
		widest = max(widest, spanned)
		operands = append(operands, labelled{x, labels})
		for d, label := range labels {
			if lo.ValueOr(lengths, label, 1) == 1 {
				lengths[label] = x.Dim(d)
			}
			lastUse[label] = i
		}
	}
	wanted := labelsOf(resultTerm, widest)
	if len(lo.Uniq(wanted)) < len(wanted) || !lo.Every(lo.Keys(lengths), wanted) {
		return c.fail("the result %q has a letter twice, or one that no input has", resultTerm)
	}

	var total labelled
	for i, x := range operands {
		shape := lo.Map(x.labels, func(label rune, _ int) int { return lengths[label] })
		x = c.diagonals(labelled{c.s.View(x.tensor, platform.Broadcast(shape...)), x.labels})
		needed := func(label rune) bool { return lastUse[label] > i || slices.Contains(wanted, label) }
		x = c.summed(x, func(label rune) bool { return needed(label) || slices.Contains(total.labels, label) })
		if i > 0 {
			x = c.contracted(total, x, needed)
		}
		total = x
		if c.failed() {
			return nil
		}
	}
	return c.arranged(total, wanted)
}

// arranged puts the dimensions in the order of the labels.
func (c *call) arranged(x labelled, labels []rune) *tensor {
	order := lo.Map(labels, func(label rune, _ int) int { return slices.Index(x.labels, label) })
	return c.s.View(x.tensor, platform.Permute(order...))
}

// diagonals takes the diagonal wherever two dimensions have one label.
func (c *call) diagonals(x labelled) labelled {
	for first, label := range x.labels {
		distance := slices.Index(x.labels[first+1:], label)
		if distance < 0 {
			continue
		}
		pair := []int{first, first + 1 + distance}
		n := x.Dim(first)
		moved := c.s.View(x.tensor, platform.Permute(append(lo.Without(lo.Range(len(x.labels)), pair...), pair...)...))
		joined := ops.Reshape(c.s, moved, append(lo.DropByIndex(x.Shape(), pair...), n*n)...)
		labels := append(lo.DropByIndex(x.labels, pair...), label)
		return c.diagonals(labelled{c.s.View(joined, platform.Every(-1, n+1)), labels})
	}
	return x
}

// summed sums over the labels that are not to be kept.
func (c *call) summed(x labelled, keep func(rune) bool) labelled {
	axes := lo.Reject(lo.Range(len(x.labels)), func(d, _ int) bool { return keep(x.labels[d]) })
	if len(axes) == 0 {
		return x
	}
	return labelled{ops.ReduceSum(c.s, x.tensor, axes...), lo.DropByIndex(x.labels, axes...)}
}

// contracted multiplies two operands as batches of matrices, and sums over the labels that are no longer needed.
func (c *call) contracted(a, b labelled, needed func(rune) bool) labelled {
	rows, columns := lo.Difference(a.labels, b.labels)
	common := lo.Without(a.labels, rows...)
	batches, terms := lo.FilterReject(common, func(label rune, _ int) bool { return needed(label) })
	lengthsIn := func(x labelled, labels []rune) []int {
		return lo.Map(labels, func(label rune, _ int) int { return x.length(label) })
	}
	matrices := func(x labelled, down, across []rune) *tensor {
		shape := append(lengthsIn(x, batches), product(lengthsIn(x, down)), product(lengthsIn(x, across)))
		return ops.Reshape(c.s, c.arranged(x, slices.Concat(batches, down, across)), shape...)
	}
	y := ops.MatMul(c.s, matrices(a, rows, terms), matrices(b, terms, columns))
	shape := slices.Concat(lengthsIn(a, batches), lengthsIn(a, rows), lengthsIn(b, columns))
	return labelled{ops.Reshape(c.s, y, shape...), slices.Concat(batches, rows, columns)}
}
