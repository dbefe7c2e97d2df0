package ops

import (
	"slices"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
)

// A ScatterMode says what an update does to the element that it lands on.
type ScatterMode int

// With ScatterReplace, any one of several updates to an element may win. The other modes take numbers, and apply the
// updates in order, so they give the same bits on every run. For that, one thread takes all that might collide.
const (
	ScatterReplace ScatterMode = iota
	ScatterAdd
	ScatterMul
	ScatterMax
	ScatterMin
)

var scatterFunctions = map[ScatterMode]*codegen.Function{
	ScatterReplace: nil,
	ScatterAdd:     codegen.Add,
	ScatterMul:     codegen.Mul,
	ScatterMax:     codegen.Max,
	ScatterMin:     codegen.Min,
}

// ScatterElements returns a copy of x in which each update has gone to where [GatherElements] would find it. updates
// has the shape of indices. An index that is out of range fails an assertion, and its update is left out.
func ScatterElements(
	s *platform.Scope, x *platform.Tensor, dim int, indices, updates *platform.Tensor, mode ScatterMode,
) *platform.Tensor {
	o := begin(s, "ScatterElements")
	axis := o.takeElementIndices(x, dim, indices)
	mayCollide := func(d int) bool { return d == axis }
	target := func(p *program, out codegen.Tensor, at []index) codegen.Element {
		return p.indexed(out, at, axis, []value{p.read(indices, at...)}, nil)
	}
	return o.scatter(x, updates, indices.Shape(), mode, mayCollide, target)
}

// ScatterND returns a copy of x in which each update has gone to where [GatherND] would find it, with no batch
// dimensions. An index that is out of range fails an assertion, and its slice is left out.
func ScatterND(s *platform.Scope, x, indices, updates *platform.Tensor, mode ScatterMode) *platform.Tensor {
	o := begin(s, "ScatterND")
	shape := o.takeTuples(x, indices, 0)
	mayCollide := func(d int) bool { return d < rankOf(indices)-1 }
	target := func(p *program, out codegen.Tensor, at []index) codegen.Element {
		return p.sliceElement(out, indices, 0, at)
	}
	return o.scatter(x, updates, shape, mode, mayCollide, target)
}

// scatter applies updates of the given shape. mayCollide says whether two that differ in a dimension can have one
// target.
func (o *operation) scatter(
	x, updates *platform.Tensor, shape []int, mode ScatterMode, mayCollide func(dim int) bool,
	target func(p *program, out codegen.Tensor, at []index) codegen.Element,
) *platform.Tensor {
	o.takeLike("updates", updates, x)
	if !slices.Equal(updates.Shape(), shape) {
		o.refuse("the updates are %v, and for %v and those indices they must have the shape %v", updates, x, shape)
	}
	combine, known := scatterFunctions[mode]
	if !known {
		o.refuse("there is no mode %d", mode)
	}
	dtype := x.DType()
	if combine != nil {
		o.take("x", x, numbers)
		dtype = arithmeticType(dtype)
	}
	if o.refused {
		return nil
	}

	result := Cast(o.s, x, dtype)
	if updates.Len() > 0 {
		o.enqueue(result, func(p *program, out codegen.Tensor) {
			at := p.loopsWith(shape, func(d int) bool { return combine != nil && mayCollide(d) })
			target(p, out, at).Accumulate(combine, p.tensor(updates).At(at...).Load())
		})
	}
	return packed(o.s, result, x.DType())
}
