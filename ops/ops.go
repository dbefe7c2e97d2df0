// Package ops has the tensor operations that a model is made of. They run on every backend.
//
// Each takes the step's scope, and reports an error through it. Operands may be any view, and results are new,
// contiguous tensors that the scope owns. A negative dimension counts from the end. Operands must be of one type unless
// an operation says otherwise; [Cast] converts.
//
// Arithmetic on f16 and bf16 works in float32, and rounds once. Sums are in float32 or wider, and give the same bits on
// every run. Integers never pass through a float, and wrap around on overflow.
//
// On a GPU most operations are compiled at their first use, by NVRTC or hipRTC. These also run on f32, f16 and bf16
// with NVIDIA's driver alone: [Add], [Sub], [Mul], [Div], [ScaleAdd], [ReLU], [Tanh], [Sigmoid], [SiLU], [GELU], [Sum],
// [Max], [ArgMax], [Softmax], [Uniform], [Normal], and [MatMul] of two matrices. So do [Fill], [Full], [Copy], [Cast],
// [Reshape] and [Gather], on any type.
package ops

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// An operation is one call of a function of this package. It checks the call's arguments.
type operation struct {
	s    *platform.Scope
	name string
	// refused says that the arguments are wrong. The scope may have failed for other reasons, and the operation then
	// still works out its result's shape, for the step to go on with.
	refused bool
}

func begin(s *platform.Scope, name string) *operation { return &operation{s: s, name: name} }

// refuse fails the scope, naming the operation and the user's line. The scope keeps only its first error.
func (o *operation) refuse(format string, args ...any) {
	o.refused = true
	reason := fmt.Sprintf(format, args...)
	o.s.Fail(fmt.Errorf("ops.%s at %v: %w: %s", o.name, kernel.Here(), platform.ErrInvalid, reason))
}

// A typeClass is the element types that an operation takes.
type typeClass struct {
	types kernel.DTypeSet
	name  string
}

var (
	basicFloats = typeClass{kernel.NewDTypeSet(kernel.Float32, kernel.Float16, kernel.BFloat16), "f32, f16 or bf16"}
	floats      = typeClass{basicFloats.types | kernel.NewDTypeSet(kernel.Float64), "f32, f16, bf16 or f64"}
	integers    = typeClass{kernel.NewDTypeSet(
		kernel.Int8, kernel.Int16, kernel.Int32, kernel.Int64,
		kernel.Uint8, kernel.Uint16, kernel.Uint32, kernel.Uint64,
	), "integers"}
	bools      = typeClass{kernel.NewDTypeSet(kernel.Bool), "bool"}
	numbers    = typeClass{floats.types | integers.types, "f32, f16, bf16, f64 or integers"}
	logical    = typeClass{bools.types | integers.types, "bool or integers"}
	ordered    = typeClass{numbers.types | bools.types, "f32, f16, bf16, f64, integers or bool"}
	indexTypes = typeClass{kernel.NewDTypeSet(kernel.Int32, kernel.Int64), "i32 or i64"}
	everyType  = typeClass{kernel.NewDTypeSet(kernel.DTypes()...), "any type"}
)

// take refuses an operand that is nil, or is not of the class.
func (o *operation) take(name string, t *platform.Tensor, class typeClass) {
	switch {
	case t.DType() == kernel.AnyDType:
		o.refuse("%s is nil", name)
	case !class.types.Has(t.DType()):
		o.refuse("for %s it takes %s, not %v", name, class.name, t)
	}
}

// takeLike refuses an operand that is nil, or is not of the model's type.
func (o *operation) takeLike(name string, t, model *platform.Tensor) {
	o.take(name, t, everyType)
	if t.DType() != model.DType() {
		o.refuse("%v and %v differ in type; use ops.Cast", model, t)
	}
}

// takeShaped is takeLike for an operand that has to have one shape. It may be nil.
func (o *operation) takeShaped(name string, t, model *platform.Tensor, shape ...int) {
	if t == nil {
		return
	}
	o.takeLike(name, t, model)
	if !slices.Equal(t.Shape(), shape) {
		o.refuse("%s is %v, and with %v it must have the shape %v", name, t, model, shape)
	}
}

func (o *operation) takeIndices(indices *platform.Tensor) {
	o.take("indices", indices, everyType)
	if !indexTypes.types.Has(indices.DType()) {
		o.refuse("the indices must be %s, not %v", indexTypes.name, indices)
	}
}

// axis returns a dimension of t, counted from the start.
func (o *operation) axis(t *platform.Tensor, dim int) int {
	rank := rankOf(t)
	if dim < -rank || dim >= rank {
		o.refuse("%v has no dimension %d", t, dim)
		return 0
	}
	return (dim + rank) % rank
}

// axes is axis for a list, which must have no dimension twice. An empty list means them all.
func (o *operation) axes(t *platform.Tensor, dims []int) []int {
	var axes []int
	for d := 0; len(dims) == 0 && d < rankOf(t); d++ {
		axes = append(axes, d)
	}
	for _, dim := range dims {
		axis := o.axis(t, dim)
		if slices.Contains(axes, axis) {
			o.refuse("%v has a dimension of %v twice", slices.Clone(dims), t)
		}
		axes = append(axes, axis)
	}
	return axes
}

func rankOf(t *platform.Tensor) int { return t.Layout().Rank() }

// broadcast returns the shape that the operands broadcast to.
func (o *operation) broadcast(operands ...*platform.Tensor) []int {
	var shape []int
	for i, t := range operands {
		wider, ok := broadcastShapes(shape, t.Shape())
		if !ok {
			o.refuse("the shapes of %v do not broadcast", slices.Clone(operands[:i+1]))
			return shape
		}
		shape = wider
	}
	return shape
}

func broadcastShapes(a, b []int) (_ []int, ok bool) {
	if len(b) > len(a) {
		a, b = b, a
	}
	shape := slices.Clone(a)
	for i, n := range b {
		d := len(shape) - len(b) + i
		if shape[d] == 1 {
			shape[d] = n
		} else if n != 1 && n != shape[d] {
			return nil, false
		}
	}
	return shape, true
}

func broadcastsTo(t *platform.Tensor, shape []int) bool {
	wider, ok := broadcastShapes(t.Shape(), shape)
	return ok && slices.Equal(wider, shape)
}

// empty returns the result, or fails in the operation's own name if no tensor can have that shape.
func (o *operation) empty(dtype platform.DType, shape ...int) *platform.Tensor {
	if _, err := kernel.NewLayout(dtype, shape...); err != nil {
		o.refused = true
		o.s.Fail(fmt.Errorf("ops.%s at %v: %w", o.name, kernel.Here(), err))
		return nil
	}
	return o.s.Empty(dtype, shape...)
}

// product returns the number of elements in a shape.
func product(shape []int) int {
	n := 1
	for _, length := range shape {
		n *= length
	}
	return n
}

// with returns a copy of list that has one element replaced.
func with[T int | index](list []T, at int, value T) []T {
	list = slices.Clone(list)
	list[at] = value
	return list
}
