package onnx

import (
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// A layer is a product of a value with a matrix of weights, with or without a vector that is then added. Each becomes
// one node, so that a library can add the bias. Several layers of one value, as attention's queries, keys and values
// are, become one wider product, and their results are views of its result.
type layer struct {
	// product is a MatMul or a Gemm, and add is the Add that follows it, if there is one.
	product, add *node
	// weight and bias are stored in the file. The bias may be absent.
	weight, bias valueID
	// summed is the weight's dimension that is summed over, and the next two are the lengths of that and of the other.
	summed, inputs, outputs int
	// shared says that some other node reads the weight too. Merging would put it on the device twice.
	shared bool
}

// Layers are merged up to these bounds, since Open joins their weights on the host.
const maxMergedLayers, maxMergedBytes = 16, 256 << 20

// A mergeKey is equal for layers that can be merged.
type mergeKey struct {
	x              valueID
	operator       string
	dtype          platform.DType
	summed, inputs int
}

func (r *rewriter) rewriteProducts(g *graph) {
	replacements := map[*node][]*node{}
	for _, group := range r.groupLayers(g) {
		first := group[0]
		if len(group) == 1 && first.add == nil && first.weight == first.product.inputs[1] {
			continue
		}
		for _, l := range group {
			replacements[l.product] = nil
			replacements[l.add] = nil
		}
		replacements[first.product] = r.nodesFor(group)
		r.changed = true
	}
	g.nodes = lo.FlatMap(g.nodes, func(n *node, _ int) []*node { return lo.ValueOr(replacements, n, []*node{n}) })
}

// groupLayers finds a graph's layers, and puts together those that are to be merged.
func (r *rewriter) groupLayers(g *graph) (groups [][]layer) {
	adds := map[valueID]*node{}
	for _, n := range g.nodes {
		if n.runsOnDevice("Add") {
			adds[n.inputs[0]] = n
			adds[n.inputs[1]] = n
		}
	}
	weightBytes := func(l layer) int { return r.values[l.weight].stored.layout.Span() }
	latest := map[mergeKey]int{}
	for _, n := range g.nodes {
		l, ok := r.layerAt(n, adds)
		if !ok {
			continue
		}
		key := mergeKey{n.inputs[0], n.operator, r.values[l.weight].stored.layout.DType(), l.summed, l.inputs}
		i, found := latest[key]
		if found && !l.shared && len(groups[i]) < maxMergedLayers &&
			lo.SumBy(groups[i], weightBytes)+weightBytes(l) <= maxMergedBytes {
			groups[i] = append(groups[i], l)
			continue
		}
		if !l.shared {
			latest[key] = len(groups)
		}
		groups = append(groups, []layer{l})
	}
	return groups
}

// layerAt returns the layer that starts at a node, if its weights' types and shapes fit each other. adds has an Add
// that reads each value.
func (r *rewriter) layerAt(n *node, adds map[valueID]*node) (l layer, ok bool) {
	isProduct := n.runsOnDevice("MatMul") || n.runsOnDevice("Gemm") && !n.scalesOrTurns
	if !isProduct || n.outputs[0] == absent {
		return l, false
	}
	weight := r.storedBehind(n.inputs[1])
	if weight.layout.Rank() != 2 || !weight.layout.DType().IsFloat() || weight.layout.Len() == 0 {
		return l, false
	}
	l = layer{product: n, weight: weight.id, bias: absent, summed: n.summed, shared: weight.shared}
	if weight.transposed {
		l.summed = 1 - l.summed
	}
	l.inputs = weight.layout.Dim(l.summed)
	l.outputs = weight.layout.Dim(1 - l.summed)

	addend := lo.NthOr(n.inputs, 2, absent)
	required := addend != absent
	add := adds[n.outputs[0]]
	if !required && add != nil && r.readers[n.outputs[0]] == 1 {
		addend = lo.Ternary(add.inputs[0] == n.outputs[0], add.inputs[1], add.inputs[0])
	}
	bias := r.storedBehind(addend)
	fits := bias.layout.DType() == weight.layout.DType() && slices.Equal(bias.layout.Shape(), []int{l.outputs})
	if fits {
		l.bias = bias.id
		l.add = lo.Ternary(required, nil, add)
	}
	// A product with one term is an outer product, which has a precision of its own.
	return l, l.inputs > 1 && (fits || !required)
}

// A storedValue is the weight that some value is a copy or a transpose of. Its layout is zero if there is none.
type storedValue struct {
	id                 valueID
	layout             kernel.Layout
	transposed, shared bool
}

func (r *rewriter) storedBehind(id valueID) (found storedValue) {
	const furthest = 4
	needsMatrix := false
	for step := 0; step < furthest && id != absent; step++ {
		found.shared = found.shared || r.readers[id] > 1
		if stored := r.values[id].stored; stored != nil {
			found.id = id
			found.layout = stored.layout
			return lo.Ternary(needsMatrix && stored.layout.Rank() != 2, storedValue{}, found)
		}
		switch n := r.producers[id]; {
		case n == nil || r.readers[id] > 1: // another reader would need the copy on the device too
			return storedValue{}
		case n.operator == "Transpose" && (n.permutation == nil || slices.Equal(n.permutation, []int{1, 0})):
			found.transposed = !found.transposed
			needsMatrix = true
		case n.operator != "Identity":
			return storedValue{}
		}
		id = r.producers[id].inputs[0]
	}
	return storedValue{}
}

// linearOperator takes x, the weights, and perhaps a bias.
var linearOperator = &operator{precision: narrowing, keptWide: []int{2}, weights: matrixWeights}

// nodesFor returns the node that computes some layers, after any that join their weights.
func (r *rewriter) nodesFor(group []layer) (nodes []*node) {
	first := group[0]
	widths := lo.Map(group, func(l layer, _ int) int { return l.outputs })
	join := func(ids []valueID, axis int) valueID {
		if len(ids) == 1 || lo.Count(ids, absent) == len(ids) {
			return ids[0]
		}
		joined := valueID(len(r.values))
		r.values = append(r.values, valueInfo{})
		nodes = append(nodes, &node{
			name: first.product.name, operator: first.product.operator, inputs: ids, outputs: []valueID{joined},
			spec: &operator{onHost: lo.Range(len(ids))}, compute: joinWeights(axis, widths),
		})
		return joined
	}
	weight := join(lo.Map(group, func(l layer, _ int) valueID { return l.weight }), 1-first.summed)
	bias := join(lo.Map(group, func(l layer, _ int) valueID { return l.bias }), 0)
	n := &node{
		name: first.product.name, operator: first.product.operator, spec: linearOperator, summed: first.summed,
		inputs: []valueID{first.product.inputs[0], weight, bias}, hiddenInputs: 2, compute: linear(first, widths),
	}
	for _, l := range group {
		n.outputs = append(n.outputs, lo.CoalesceOrEmpty(l.add, l.product).outputs[0])
	}
	return append(nodes, n)
}

// joinWeights concatenates vectors or matrices of those widths along an axis. An absent one is zeros.
func joinWeights(axis int, widths []int) compute {
	return func(c *call) *tensor {
		some, _ := lo.Find(c.values, func(v value) bool { return v.array != nil })
		shape := some.shape()
		shape[axis] = lo.Sum(widths)
		rows := product(shape[:axis])
		unit := product(shape[axis+1:]) * some.dtype.Size()
		data := make([]byte, rows*shape[axis]*unit)
		start := 0
		for i, width := range widths {
			for row := 0; row < rows && c.known(i) != nil; row++ {
				copy(data[(row*shape[axis]+start)*unit:], c.known(i).data[row*width*unit:][:width*unit])
			}
			start += width
		}
		c.array = new(newArray(some.dtype, shape, data))
		return nil
	}
}

// linear computes layers of those widths. Its errors are about the first.
func linear(first layer, widths []int) compute {
	summed, inputs, isGemm := first.summed, first.inputs, first.product.operator == "Gemm"
	return func(c *call) *tensor {
		x, weight, bias := c.in[0], moveDim(c.s, c.in[1], summed, -1), c.in[2]
		if isGemm && rankOf(x) != 2 {
			return c.fail("it takes two matrices")
		}
		if x.Dim(-1) != inputs || c.values[0].dtype != c.values[1].dtype {
			return c.fail("its weights are %v, with %d inputs and %d outputs", c.values[1].dtype, inputs, widths[0])
		}
		var y *tensor
		if bias == nil || bias.DType() == x.DType() {
			y = ops.Linear(c.s, x, weight, bias, nil)
		} else { // 16 bits cannot hold the bias
			y = ops.Add(c.s, c.as(ops.Linear(c.s, x, weight, nil, nil), bias.DType()), bias)
		}
		start := 0
		parts := lo.Map(widths, func(width, _ int) *tensor {
			start += width
			return c.s.View(y, platform.Slice(-1, start-width, start))
		})
		c.also(parts[1:]...)
		return parts[0]
	}
}
