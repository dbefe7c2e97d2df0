package ops

import (
	"math"
	"math/bits"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// Seed returns the state of a series of random draws: two i64, the seed and the draws so far. Each
// draw advances it on the device, so a step that closes over it draws anew on every replay. To start
// again, copy a new state over it.
func Seed(s *platform.Scope, seed int64) *platform.Tensor {
	return platform.Const(s, []int64{seed, 0})
}

// Uniform returns floats that are evenly spread from 0 up to, but not including, 1. A state and a
// shape give the same bits on every backend.
func Uniform(s *platform.Scope, state *platform.Tensor, dtype platform.DType, shape ...int) *platform.Tensor {
	return draw(s, "Uniform", uniformKernel, state, dtype, shape)
}

// Normal returns floats from the standard normal distribution.
func Normal(s *platform.Scope, state *platform.Tensor, dtype platform.DType, shape ...int) *platform.Tensor {
	return draw(s, "Normal", normalKernel, state, dtype, shape)
}

func draw(
	s *platform.Scope, op string, k *kernel.Kernel, state *platform.Tensor, dtype platform.DType, shape []int,
) *platform.Tensor {
	o := begin(s, op)
	out := o.empty(dtype, shape...)
	o.take("state", state, everyType)
	o.take("the result", out, basicFloats)
	if state.DType() != platform.Int64 || state.Len() != 2 {
		o.refuse("%v is not a state from ops.Seed", state)
	}
	s.Launch(k, cover((out.Len()+3)/4), out, state, out.Len())
	s.Launch(advanceKernel, cover(1), state)
	return out
}

var (
	uniformKernel = drawKernel("uniform", uniform)
	normalKernel  = drawKernel("normal", normal)
	advanceKernel = withBody(prebuilt("advance", kernel.InOut("state", kernel.Int64)), advanceBody)
)

// A distribution turns four random words into four values, for a tensor of the given type.
type distribution func(words [4]uint32, dtype platform.DType) [4]float32

func uniform(words [4]uint32, dtype platform.DType) (values [4]float32) {
	// Taking only as many bits as the type has keeps it from rounding up to 1.
	precision := [...]int{platform.Float32: 24, platform.Float16: 11, platform.BFloat16: 8}[dtype]
	for i, w := range words {
		values[i] = float32(w>>(32-precision)) / float32(int(1)<<precision)
	}
	return values
}

// normal is the Box-Muller transform.
func normal(words [4]uint32, _ platform.DType) (values [4]float32) {
	for i := 0; i < 4; i += 2 {
		radius := math.Sqrt(-2 * math.Log(float64(words[i]>>8+1)/(1<<24)))
		sin, cos := math.Sincos(math.Pi * float64(words[i+1]>>8) / (1 << 23))
		values[i] = float32(radius * sin)
		values[i+1] = float32(radius * cos)
	}
	return values
}

// advanceBody counts one more draw in the state.
func advanceBody(c *kernel.Call) { kernel.Tensor[int64](c, 0)[1]++ }

func drawKernel(name string, sample distribution) *kernel.Kernel {
	k := prebuilt(name, result(), kernel.In("state", kernel.Int64), count("n"))
	return withBody(k, func(c *kernel.Call) {
		out := &c.Args[0]
		state := kernel.Tensor[int64](c, 1)
		n := c.Int(2)
		for first := 0; first < n; first += 4 {
			words := philox(uint64(state[0]), uint64(state[1]), uint64(first/4))
			values := sample(words, out.Layout.DType())
			for i, v := range values[:min(n-first, 4)] {
				out.Store(out.Layout.Offset(first+i), v)
			}
		}
	})
}

func withBody(k *kernel.Kernel, body func(*kernel.Call)) *kernel.Kernel {
	k.Body = body
	return k
}

// philox is the Philox4x32-10 generator, with the seed as its key and the other two as its counter.
func philox(seed, draw, group uint64) [4]uint32 {
	c := [4]uint32{uint32(group), uint32(group >> 32), uint32(draw), uint32(draw >> 32)}
	k0, k1 := uint32(seed), uint32(seed>>32)
	for range 10 {
		high0, low0 := bits.Mul32(0xd2511f53, c[0])
		high1, low1 := bits.Mul32(0xcd9e8d57, c[2])
		c = [4]uint32{high1 ^ c[1] ^ k0, low1, high0 ^ c[3] ^ k1, low0}
		k0 += 0x9e3779b9
		k1 += 0xbb67ae85
	}
	return c
}
