package conformance

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// This file makes the values that go into a row of a table of operations, and says what may come out.

// The element types, as the tables spell them.
const (
	f16, bf16, f32, f64 = platform.Float16, platform.BFloat16, platform.Float32, platform.Float64
	i8, i16, i32, i64   = platform.Int8, platform.Int16, platform.Int32, platform.Int64
	u8, u16, u32, u64   = platform.Uint8, platform.Uint16, platform.Uint32, platform.Uint64
	boolean             = platform.Bool
)

// encoded returns the values as elements of a type. A float is rounded, and an integer keeps its low bits.
func (a grid[T]) encoded(dtype platform.DType) *kernel.Arg {
	layout := lo.Must(kernel.NewLayout(dtype, a.shape...))
	elements := &kernel.Arg{Layout: layout, Data: make([]byte, layout.Span())}
	for i, v := range a.values {
		if dtype.IsFloat() {
			elements.StoreFloat64(i, float64(v))
		} else {
			elements.StoreInt(i, int64(v))
		}
	}
	return elements
}

// heldIn returns what a tensor of that type would hold of the values.
func (a grid[T]) heldIn(dtype platform.DType) grid[T] {
	elements := a.encoded(dtype)
	return grid[T]{a.shape, lo.Times(len(a.values), func(i int) T {
		if dtype.IsFloat() {
			return T(elements.LoadFloat64(i))
		}
		return T(elements.LoadInt(i))
	})}
}

// randomGrid returns values that use every bit of their type. Floats lie from -4 to 4, and integers anywhere.
func randomGrid[T number](dtype platform.DType, seed uint64, shape ...int) grid[T] {
	random := rand.New(rand.NewPCG(seed, uint64(size(shape))))
	values := lo.Times(size(shape), func(int) T {
		switch {
		case dtype.IsFloat():
			return T(8*random.Float64() - 4)
		case dtype == boolean:
			return T(random.IntN(2))
		default:
			return T(random.Uint64())
		}
	})
	return grid[T]{shape, values}.heldIn(dtype)
}

// randomFloats returns floats from -limit to limit.
func randomFloats(dtype platform.DType, seed uint64, limit float64, shape ...int) array {
	scale := func(v float64) float64 { return v * limit / 4 }
	return randomGrid[float64](f64, seed, shape...).apply(scale).heldIn(dtype)
}

// withSpecials returns a copy of some floats that has one NaN and each infinity once. Most rows of it stay finite.
// Integers stay as they are.
func (a grid[T]) withSpecials() grid[T] {
	a = a.clone()
	isFloat := T(1)/2 != 0
	if isFloat && len(a.values) > 0 {
		for i, special := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
			a.values[len(a.values)*(2*i+1)/7] = T(special)
		}
	}
	return a
}

// edgeFloats returns the values at which functions most often go wrong, followed by some random ones.
func edgeFloats(dtype platform.DType, randoms int) array {
	values := []float64{math.NaN()}
	for _, v := range []float64{0, 1e-20, 1e-4, 0.5, 1, 1.5, 2, 2.5, 3, 20, 96, 1e4, math.Inf(1)} {
		values = append(values, v, -v)
	}
	values = append(values, randomFloats(dtype, 1, 4, randoms).values...)
	return array{[]int{len(values)}, values}.heldIn(dtype)
}

// edgeIntegers is edgeFloats for integers. It has each type's extremes, and the shift counts around each width.
func edgeIntegers[T number](dtype platform.DType) grid[T] {
	edges := []int64{0, 1, -1, 2, -2, 3, 7, -7, 1<<53 + 1, -(1<<53 + 1)}
	for _, width := range []int64{8, 16, 32, 64} {
		top := int64(1) << (width - 1)
		edges = append(edges, width-1, width, width+1, top-1, top, top+1)
	}
	values := lo.Map(edges, func(v int64, _ int) T { return T(v) })
	values = append(values, randomGrid[T](dtype, 1, 7).values...)
	return grid[T]{[]int{len(values)}, values}.heldIn(dtype)
}

// An operand is the elements of a tensor, and the way to lay them out. The zero operand is a nil tensor.
type operand struct {
	elements *kernel.Arg
	how      placement
}

func (a grid[T]) as(dtype platform.DType, how placement) operand {
	if a.isAbsent() {
		return operand{}
	}
	return operand{a.encoded(dtype), how}
}

// A tolerance is how far a float may be from its reference, before it is rounded to the result's type. The zero
// tolerance asks for the correctly rounded value.
type tolerance struct {
	// ulps counts units in the last place of the type that the arithmetic is done in.
	ulps float64
	// roundings counts the times that something on the way is rounded to a 16-bit type, if the result has one.
	roundings float64
	// floor is the least magnitude that those two are relative to. It is for results in which larger terms cancel.
	floor float64
}

// slack returns the error that is allowed in a value of a type.
func (tol tolerance) slack(want float64, dtype platform.DType) float64 {
	if tol == (tolerance{}) || math.IsInf(want, 0) {
		return 0
	}
	relative := tol.ulps * 0x1p-23
	smallestNormal := 0x1p-126
	switch dtype {
	case f64:
		relative = tol.ulps * 0x1p-46 // this leaves room for the reference's own error
		smallestNormal = 0x1p-1022
	case f16:
		relative += tol.roundings * 0x1p-11
	case bf16:
		relative += tol.roundings * 0x1p-8
	}
	return relative*max(math.Abs(want), tol.floor) + smallestNormal
}

// sumTolerance is for a sum, in any order, of terms of a typical magnitude.
func sumTolerance(terms int, magnitude float64) tolerance {
	return tolerance{ulps: 2, floor: float64(terms) * magnitude}
}

// An outcome has the least and the most that each element of a result may be.
type outcome struct{ least, most *kernel.Arg }

func (a grid[T]) exactly(dtype platform.DType) outcome {
	elements := a.encoded(dtype)
	return outcome{elements, elements}
}

// within gives floats a tolerance. Integers get none.
func (a grid[T]) within(tol tolerance, dtype platform.DType) outcome {
	if !dtype.IsFloat() {
		return a.exactly(dtype)
	}
	least := a.apply(func(v T) T { return v - T(tol.slack(float64(v), dtype)) })
	most := a.apply(func(v T) T { return v + T(tol.slack(float64(v), dtype)) })
	return outcome{least.encoded(dtype), most.encoded(dtype)}
}

// check returns the first way in which a result is not the outcome. Both zeros are equal, and so are all NaNs.
func (want outcome) check(got *kernel.Arg) error {
	layout := want.least.Layout
	if got.Layout.DType() != layout.DType() || !slices.Equal(got.Layout.Shape(), layout.Shape()) {
		return fmt.Errorf("got %v, want %v", got.Layout, layout)
	}
	for i := range layout.Len() {
		if !want.allows(got, i) {
			bounds := slices.Compact([]string{want.least.Text(i), want.most.Text(i)})
			return fmt.Errorf("element %d of %v is %s, want %v", i, layout, got.Text(i), bounds)
		}
	}
	return nil
}

func (want outcome) allows(got *kernel.Arg, i int) bool {
	dtype := got.Layout.DType()
	if !dtype.IsFloat() {
		width := dtype.Size()
		return bytes.Equal(got.Data[i*width:][:width], want.least.Data[i*width:][:width])
	}
	v := got.LoadFloat64(i)
	least := want.least.LoadFloat64(i)
	return least <= v && v <= want.most.LoadFloat64(i) || math.IsNaN(v) && math.IsNaN(least)
}
