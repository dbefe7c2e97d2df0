package onnx

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
)

type (
	tensor = platform.Tensor
	scope  = platform.Scope
)

// An operator is a row of the table. It is written once, over tensors. A node whose value the host needs runs the same
// code on the cpu backend.
type operator struct {
	// inputs are required, and optional ones may follow. moreOutputs may follow the first output.
	inputs, optional, moreOutputs int
	// onHost lists the inputs whose values decide an output's shape, and layoutOnly those whose values do not matter.
	onHost, layoutOnly []int
	precision          precision
	// keptWide lists the inputs that a narrowing operator takes as they are.
	keptWide []int
	ordering ordering
	// weights says what its second input is, if that is summed over.
	weights weightKind
	// grows says that a small input may give a large output.
	grows bool
	// changedAtOldest says that it meant something else before the oldest opset that is known.
	changedAtOldest bool
	// build reads a node's attributes, at Load.
	build func(a *attributes) compute
}

// variadic is any number of inputs or outputs.
const variadic = -1

// A compute returns a node's first output, and gives any others to [call.also].
type compute func(c *call) *tensor

// operators is by name. Each family has a file.
var operators = lo.Assign(
	elementwiseOperators(), shapeOperators(), movingOperators(), indexingOperators(), reducingOperators(),
	normOperators(), productOperators(), windowOperators(), recurrentOperators(), attentionOperators(),
	map[string]*operator{
		"Resize": resizeOperator(),
		"Einsum": einsumOperator(),
		"Gather": viewingRegularIndices(*indexingOperators()["Gather"]),
		"If":     {inputs: 1, moreOutputs: variadic, onHost: []int{0}},
	},
)

// Operators lists the operators that are supported, in order.
func Operators() []string {
	names := append(lo.Keys(operators), "Constant")
	slices.Sort(names)
	return names
}

// always builds an operator that has no attributes.
func always(f compute) func(*attributes) compute { return func(*attributes) compute { return f } }

// A call is one run of a node.
type call struct {
	s *scope
	// in has the inputs as tensors. One is nil if it is absent, or if the operator takes it on the host.
	in     []*tensor
	values []value
	// outputs is how many the node has, and more has those after the first.
	outputs int
	more    []*tensor
	// array is set instead of a tensor by an operator that works its output out in Go.
	array *Array
	// dtype is set by an operator that chooses the model's type for its output.
	dtype platform.DType
	// staysWide is set by an operator whose result may not fit a 16-bit float, though its inputs do.
	staysWide bool
	// channelsLast says that dimension 1 of the inputs has been moved to the end, and that of the result must be there.
	channelsLast bool
}

// optional returns an input, or nil.
func (c *call) optional(i int) *tensor { return lo.NthOrEmpty(c.in, i) }

func (c *call) also(outputs ...*tensor) { c.more = append(c.more, outputs...) }

// fail gives the scope an error, and returns no tensor.
func (c *call) fail(format string, args ...any) *tensor {
	c.s.Fail(fmt.Errorf("%w: %s", platform.ErrInvalid, fmt.Sprintf(format, args...)))
	return nil
}

func (c *call) failed() bool { return c.s.Err() != nil }

// known returns an input's value if the host knows it, and otherwise nil.
func (c *call) known(i int) *Array { return lo.NthOrEmpty(c.values, i).array }

// ints returns an input that the operator takes on the host, or nil if it is absent. So does floats.
func (c *call) ints(i int) []int {
	if a := c.known(i); a != nil {
		return a.ints()
	}
	return nil
}

func (c *call) floats(i int) []float64 {
	if a := c.known(i); a != nil {
		return a.Float64s()
	}
	return nil
}

// int returns such an input that has one element.
func (c *call) int(i, otherwise int) int {
	ints := c.ints(i)
	if c.known(i) != nil && len(ints) != 1 {
		c.fail("input %d must have one element", i)
	}
	return lo.FirstOr(ints, otherwise)
}

// axis returns a dimension of a tensor of that rank, counted from the start.
func (c *call) axis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		c.fail("the axis is %d, and must be from %d to %d", axis, -rank, rank-1)
		return 0
	}
	return (axis + rank) % rank
}

// axes is axis for a list, which must have none twice.
func (c *call) axes(axes []int, rank int) []int {
	positive := lo.Map(axes, func(axis, _ int) int { return c.axis(axis, rank) })
	if len(lo.Uniq(positive)) < len(positive) {
		c.fail("an axis is in %v twice", positive[:min(len(positive), 16)])
	}
	return positive
}

func rankOf(t *tensor) int { return t.Layout().Rank() }

func product(shape []int) int {
	return lo.Reduce(shape, func(n, length, _ int) int { return n * length }, 1)
}

// like returns a scalar of the type of x.
func (c *call) like(x *tensor, number float64) *tensor { return ops.Full(c.s, x.DType(), number) }

// as returns x in a type, and makes no copy if it has that already. x may be nil.
func (c *call) as(x *tensor, dtype platform.DType) *tensor {
	if x == nil || x.DType() == dtype {
		return x
	}
	if hasChannelsLast(x) && (is16Bit(dtype) || is16Bit(x.DType())) {
		return moveDim(c.s, ops.Cast(c.s, moveDim(c.s, x, 1, -1), dtype), -1, 1)
	}
	return ops.Cast(c.s, x, dtype)
}

// widened returns a 16-bit float as float32.
func (c *call) widened(x *tensor) *tensor {
	if x.DType().IsBasicFloat() {
		return c.as(x, platform.Float32)
	}
	return x
}

func (c *call) constant(a Array) *tensor { return transfersOf(a.layout.DType()).constant(c.s, a) }
