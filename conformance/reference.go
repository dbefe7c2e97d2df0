package conformance

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

func size(shape []int) int { return lo.Reduce(shape, func(n, d, _ int) int { return n * d }, 1) }

// specials are the values that arithmetic is most often wrong about.
var specials = []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), 96, -96}

// draw returns values that every floating-point type holds exactly. If specialEvery is set, about
// one in that many is special.
func draw(seed uint64, specialEvery int, shape ...int) array {
	random := rand.New(rand.NewPCG(seed, uint64(size(shape))))
	return array{shape, lo.Times(size(shape), func(int) float64 {
		if specialEvery > 0 && random.IntN(specialEvery) == 0 {
			return specials[random.IntN(len(specials))]
		}
		return float64(random.IntN(511)-255) / 64
	})}
}

// drawFor is draw, but with whole numbers that fit for an integer type.
func drawFor(dtype platform.DType, seed uint64, shape ...int) array {
	if dtype.IsFloat() {
		return draw(seed, 8, shape...)
	}
	// The odd factor puts the wide types beyond what a float32 holds exactly.
	factor := map[platform.DType]float64{platform.Int32: 1<<22 + 1, platform.Int64: 1<<40 + 1}[dtype]
	return array{shape, lo.Map(draw(seed, 0, shape...).values, func(v float64, _ int) float64 {
		return lo.Ternary(dtype == platform.Uint8, math.Abs(v*64), v*64*factor)
	})}
}

// A placement is a way to lay an array out in memory.
type placement int

const (
	dense placement = iota
	// scattered transposes it, leaves a gap after each element, and misaligns it.
	scattered
	// aligned is dense, but starts where the widest load can.
	aligned
	// columnMajor is aligned, with the last two dimensions swapped in memory.
	columnMajor
)

const guardByte = 0xa5

// raw moves bytes to or from a tensor of any type.
func raw[T kernel.Element](t *caseEnv, x *tensor, data []byte, up bool) {
	elements := make([]T, x.Len())
	if up {
		copy(kernel.Bytes(elements), data)
		t.noError(platform.Upload(t.ctx, t.stream, x, elements))
	} else {
		t.noError(platform.Download(t.ctx, t.stream, x, elements))
		copy(data, kernel.Bytes(elements))
	}
}

func (t *caseEnv) moveBytes(x *tensor, data []byte, up bool) {
	map[platform.DType]func(*caseEnv, *tensor, []byte, bool){
		platform.Float32: raw[float32], platform.Float16: raw[kernel.F16], platform.BFloat16: raw[kernel.BF16],
		platform.Int32: raw[int32], platform.Int64: raw[int64], platform.Uint8: raw[uint8],
		platform.Int8: raw[int8], platform.Int16: raw[int16], platform.Bool: raw[kernel.Bool8],
		platform.Uint16: raw[uint16], platform.Uint32: raw[uint32], platform.Uint64: raw[uint64],
		platform.Float64:    raw[float64],
		platform.Float8E4M3: raw[kernel.F8E4M3], platform.Float8E5M2: raw[kernel.F8E5M2],
	}[x.DType()](t, x, data, up)
}

// fetch returns a copy of x on the host.
func (t *caseEnv) fetch(x *tensor) *kernel.Arg {
	layout, err := kernel.NewLayout(x.DType(), x.Shape()...)
	t.noError(err)
	arg := &kernel.Arg{Layout: layout, Data: make([]byte, layout.Span())}
	t.moveBytes(x, arg.Data, false)
	return arg
}

// A placed array is a view in the middle of storage that is otherwise guard bytes.
type placed struct {
	*tensor
	whole *tensor
	start int // the view's first element in whole
}

func (t *caseEnv) place(a array, dtype platform.DType, how placement) placed {
	return t.placeAmid(guardByte, a.as(dtype, how))
}

// placeAmid uploads an operand into the middle of storage that is otherwise filled with one byte.
func (t *caseEnv) placeAmid(filler byte, x operand) placed {
	layout := x.elements.Layout
	p := t.allocatePlaced(layout.DType(), layout.Shape(), x.how)
	data := bytes.Repeat([]byte{filler}, p.whole.Layout().Span())
	width := p.DType().Size()
	for i := range p.Len() {
		copy(data[(p.start+p.Layout().Offset(i))*width:], x.elements.Data[i*width:][:width])
	}
	t.moveBytes(p.whole, data, true)
	return p
}

func (t *caseEnv) allocatePlaced(dtype platform.DType, shape []int, how placement) placed {
	margin := 33
	if how == aligned || how == columnMajor {
		margin = 32
	}
	n := size(shape)
	last := len(shape) - 1
	views := []platform.View{platform.Reshape(shape...)}
	switch {
	case how == scattered && last >= 0:
		n *= 2
		pairs := append(swapped(shape, 0, last), 2)
		views = []platform.View{platform.Reshape(pairs...), platform.Index(-1, 0), platform.Transpose(0, -1)}
	case how == columnMajor && last >= 1:
		views = []platform.View{platform.Reshape(swapped(shape, last-1, last)...), platform.Transpose(-2, -1)}
	}
	whole := t.ownOne(t.stream.Empty(t.ctx, dtype, n+2*margin))
	middle := t.view(whole, platform.Slice(0, margin, margin+n))
	return placed{t.view(middle, views...), whole, margin}
}

func swapped(shape []int, a, b int) []int {
	return replaced(replaced(shape, a, shape[b]), b, shape[a])
}

// expectGuardsIntact expects every byte outside the view to be a guard byte still.
func (t *caseEnv) expectGuardsIntact(p placed) {
	data := t.fetch(p.whole).Data
	width := p.DType().Size()
	for i := range p.Len() {
		copy(data[(p.start+p.Layout().Offset(i))*width:], slices.Repeat([]byte{guardByte}, width))
	}
	at := slices.IndexFunc(data, func(b byte) bool { return b != guardByte })
	t.expect(at < 0, "byte %d of the guard around %v was overwritten", at-p.start*width, p.tensor)
}

// sumSlack is the error that float32 arithmetic may make in a long sum.
const sumSlack = 0x1p-18

// expectNear expects x to be want, as nearly as its type allows. slack is the error that
// float32 arithmetic may add to each element, beyond that.
func (t *caseEnv) expectNear(x *tensor, dtype platform.DType, want array, slack float64) {
	t.expect(x.DType() == dtype && slices.Equal(x.Shape(), want.shape), "got %v, want %v%v", x, dtype, want.shape)
	// A unit in the last place, the least subnormal number, and the greatest finite one.
	limits := map[platform.DType][3]float64{
		platform.Float32:  {0x1p-23, 0x1p-126, math.MaxFloat32},
		platform.Float16:  {0x1p-10, 0x1p-24, 65519},
		platform.BFloat16: {0x1p-7, 0x1p-126, math.MaxFloat32},
	}[dtype]
	got := t.fetch(x)
	for i, w := range want.values {
		g := float64(got.LoadInt(i))
		if dtype.IsFloat() {
			g = float64(got.Load(i))
			if math.Abs(w) > limits[2] {
				w *= math.Inf(1)
			}
		}
		within := !math.IsInf(w, 0) && math.Abs(g-w) <= math.Abs(w)*limits[0]*0.51+limits[1]+slack*max(math.Abs(w), 1)
		t.expect(g == w || within || math.IsNaN(g) && math.IsNaN(w), "element %d of %v is %v, want %v", i, x, g, w)
	}
}
