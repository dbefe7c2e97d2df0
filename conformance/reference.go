package conformance

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// An array is a tensor's values on the host, in row-major order.
type array struct {
	shape  []int
	values []float64
}

func (a array) float32s() []float32 {
	return lo.Map(a.values, func(v float64, _ int) float32 { return float32(v) })
}

// apply returns the array of f's result for each value.
func (a array) apply(f func(float64) float64) array {
	return array{a.shape, lo.Map(a.values, func(v float64, _ int) float64 { return f(v) })}
}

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

// A placement is a way to lay an array out in memory.
type placement int

const (
	dense placement = iota
	// scattered transposes it, leaves a gap after each element, and misaligns it.
	scattered
	// aligned is dense, but starts where the widest load can.
	aligned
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
	margin := 33
	if how == aligned {
		margin = 32
	}
	n := len(a.values)
	reversed := slices.Clone(a.shape)
	views := []platform.View{platform.Slice(0, margin, margin+n), platform.Reshape(a.shape...)}
	if how == scattered && len(a.shape) > 0 {
		last := len(reversed) - 1
		reversed[0], reversed[last] = reversed[last], reversed[0]
		n *= 2
		views = []platform.View{
			platform.Slice(0, margin, margin+n),
			platform.Reshape(append(reversed, 2)...),
			platform.Index(-1, 0),
			platform.Transpose(0, -1),
		}
	}
	whole := t.ownOne(t.stream.Empty(t.ctx, dtype, n+2*margin))
	p := placed{t.view(whole, views...), whole, margin}

	host := &kernel.Arg{Layout: whole.Layout(), Data: slices.Repeat([]byte{guardByte}, whole.Layout().Span())}
	for i, v := range a.values {
		at := p.start + p.Layout().Offset(i)
		if dtype.IsFloat() {
			host.Store(at, float32(v))
		} else {
			host.StoreInt(at, int64(v))
		}
	}
	t.moveBytes(whole, host.Data, true)
	return p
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

// guarded runs an operation twice. The second time the driver is handed the middle of
// some guard bytes as the kernel's output, and those must come through unchanged.
func (t *caseEnv) guarded(op func(*scope) *tensor) *tensor {
	result := t.resultOf(op)
	shadow := t.place(array{result.Shape(), make([]float64, result.Len())}, result.DType(), dense)

	address := t.address(shadow.tensor)
	t.spy.rewrite = func(cmd driver.Command) driver.Command {
		if launch, ok := cmd.(*driver.Launch); ok {
			launch.Args[0].Bits = address
		}
		return cmd
	}
	t.resultOf(op)
	t.spy.rewrite = nil

	t.expectGuardsIntact(shadow)
	t.expect(bytes.Equal(t.fetch(shadow.tensor).Data, t.fetch(result).Data), "two runs gave different bytes")
	return result
}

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
