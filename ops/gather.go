package ops

import (
	"slices"

	"github.com/reprise/reprise/internal/codegen"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/ir"
	"github.com/reprise/reprise/platform/kernel"
)

const outOfRange = "the index is out of range"

// Gather returns the rows of table, of any type, that indices name. Its shape is
// that of indices followed by that of a row. An index that is out of range fails an
// assertion, and gives a row of zeros.
func Gather(s *platform.Scope, table, indices *platform.Tensor) *platform.Tensor {
	o := begin(s, "Gather")
	o.take("table", table, everyType)
	o.takeIndices(indices)
	if rankOf(table) == 0 {
		o.refuse("%v has no rows", table)
		return nil
	}
	row := table.Shape()[1:]
	out := o.empty(table.DType(), slices.Concat(indices.Shape(), row)...)
	s.Launch(gatherKernel, cover(out.Len()), out, table, indices, product(row), out.Len())
	return out
}

var gatherKernel = newGatherKernel()

func newGatherKernel() *kernel.Kernel {
	k := prebuilt("gather",
		ofEveryType(result()), ofEveryType(operand("table")), operand("indices"), count("width"), count("n"))
	k.Asserts = true
	codegen.Define(k, gatherRows)
	return k
}

func gatherRows(p *codegen.Program, args []ir.Arg) {
	rank := args[2].Ref.Layout.Rank()
	shape := slices.Concat(args[2].Ref.Layout.Shape(), args[1].Ref.Layout.Shape()[1:])
	at := p.Loops(codegen.Outer, shape...)
	out := inRowMajorOrder(p, args[0].Ref, shape, at)
	table, indices := p.Tensor(args[1].Ref), p.Tensor(args[2].Ref)
	which, within := at[:rank], at[rank:]
	row := indices.At(which...).Load()
	ok := isBelow(p, row, table.Layout().Dim(0))
	p.Assert(onceOver(p, within, ok), "row >= 0 && row < table.shape[0]", outOfRange)
	out.Store(table.At(slices.Concat([]index{{}}, within)...).Along(0, row).If(ok).Load())
}

// isBelow returns whether 0 ≤ i < length.
func isBelow(p *codegen.Program, i value, length int) value {
	return lessEqual(i.Like(0), i).And(i.Less(p.Size(length)))
}

// onceOver returns ok at the first point of some loops, and true at the others. A bad index then fails one assertion,
// however many elements it stands for.
func onceOver(p *codegen.Program, counters []index, ok value) value {
	if len(counters) == 0 {
		return ok
	}
	var sum index
	for _, counter := range counters {
		sum = sum.Plus(counter)
	}
	position := p.Position(sum)
	return codegen.Or.Of(ok, notEqual(position, position.Like(0)))
}

// indexed returns the element of t that has those indices, but with the given values for some adjacent dimensions. A
// negative value counts from the end. One that is out of range fails an assertion, once over the loops of sharers.
func (p *program) indexed(t codegen.Tensor, at []index, first int, values []value, sharers []index) codegen.Element {
	at = slices.Clone(at)
	clear(at[first:][:len(values)])
	element := t.At(at...)
	var ok value
	for i, v := range values {
		length := t.Layout().Dim(first + i)
		v = v.Less(v.Like(0)).Choose(v.Add(p.Size(length)), v)
		ok = ok.And(isBelow(p.Program, v, length))
		element = element.Along(first+i, v)
	}
	p.Assert(onceOver(p.Program, sharers, ok), "index >= -length && index < length", outOfRange)
	return element.If(ok)
}

// Take is [Gather] along any dimension, which the shape of indices replaces. Here and in the other gathers and
// scatters, a negative index counts from the end.
func Take(s *platform.Scope, x *platform.Tensor, dim int, indices *platform.Tensor) *platform.Tensor {
	o := begin(s, "Take")
	o.take("x", x, everyType)
	o.takeIndices(indices)
	axis := o.axis(x, dim)
	if o.refused {
		return nil
	}
	shape := slices.Concat(x.Shape()[:axis], indices.Shape(), x.Shape()[axis+1:])
	return o.generate(x.DType(), shape, func(p *program, at []index) value {
		end := axis + rankOf(indices)
		i := p.read(indices, at[axis:end]...)
		others := slices.Concat(at[:axis], []index{{}}, at[end:])
		return p.indexed(p.tensor(x), others, axis, []value{i}, others).Load()
	})
}

// GatherElements returns a tensor of the shape of indices. Each element is x's at the same place, except along dim,
// where indices gives the place. It is PyTorch's gather.
func GatherElements(s *platform.Scope, x *platform.Tensor, dim int, indices *platform.Tensor) *platform.Tensor {
	o := begin(s, "GatherElements")
	axis := o.takeElementIndices(x, dim, indices)
	return o.generate(x.DType(), indices.Shape(), func(p *program, at []index) value {
		return p.indexed(p.tensor(x), at, axis, []value{p.read(indices, at...)}, nil).Load()
	})
}

func (o *operation) takeElementIndices(x *platform.Tensor, dim int, indices *platform.Tensor) (axis int) {
	o.take("x", x, everyType)
	o.takeIndices(indices)
	axis = o.axis(x, dim)
	for d := range max(rankOf(x), rankOf(indices)) {
		if rankOf(x) != rankOf(indices) || d != axis && indices.Dim(d) > x.Dim(d) {
			o.refuse("the indices %v must have the rank of %v, and be no longer except along %d", indices, x, dim)
		}
	}
	return axis
}

// GatherND treats the last dimension of indices as tuples, each of which indexes the leading dimensions of x and so
// picks a slice. The first batchDims dimensions are common to x and indices, and the tuples index those after them.
func GatherND(s *platform.Scope, x, indices *platform.Tensor, batchDims int) *platform.Tensor {
	o := begin(s, "GatherND")
	shape := o.takeTuples(x, indices, batchDims)
	return o.generate(x.DType(), shape, func(p *program, at []index) value {
		return p.sliceElement(p.tensor(x), indices, batchDims, at).Load()
	})
}

// takeTuples returns the shape of all the slices that the tuples pick.
func (o *operation) takeTuples(x, indices *platform.Tensor, batchDims int) []int {
	o.take("x", x, everyType)
	o.takeIndices(indices)
	last, depth := rankOf(indices)-1, indices.Dim(-1)
	fits := batchDims >= 0 && batchDims <= last && depth > 0 && batchDims+depth <= rankOf(x)
	if !fits || !slices.Equal(x.Shape()[:batchDims], indices.Shape()[:batchDims]) {
		o.refuse("%v are not tuples of indices into %v, with %d dimensions in common", indices, x, batchDims)
		return nil
	}
	return slices.Concat(indices.Shape()[:last], x.Shape()[batchDims+depth:])
}

// sliceElement returns the element of t for a place in the slices that the tuples pick.
func (p *program) sliceElement(t codegen.Tensor, indices *platform.Tensor, batchDims int, at []index) codegen.Element {
	which, within := at[:rankOf(indices)-1], at[rankOf(indices)-1:]
	tuple := make([]value, indices.Dim(-1))
	for i := range tuple {
		tuple[i] = p.read(indices, slices.Concat(which, []index{index{}.Shift(i)})...)
	}
	return p.indexed(t, slices.Concat(at[:batchDims], make([]index, len(tuple)), within), batchDims, tuple, within)
}
