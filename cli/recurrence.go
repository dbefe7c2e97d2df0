package cli

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"

	"github.com/samber/lo"

	"github.com/reprise/reprise/ops"
	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// The size of the demo's model, and of its stream of input.
const (
	width  = 32
	layers = 4
	chunks = 64

	// A small weight makes the recurrence forget, so rounding errors do not grow.
	cacheWeight = 0.25
)

// A recurrence is the demo's model. Each layer computes h = tanh(h·W + cache/4), and
// the cache then decays by half and takes in the last h.
type recurrence struct {
	weights, cache *platform.Tensor
	inputs         []*platform.Tensor

	// The host's copies, for the reference.
	hostWeights []float32
	hostInputs  [][]float32
	hostCache   []float64
}

func newRecurrence(ctx context.Context, s *platform.Stream) (*recurrence, error) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(n int, scale float64) []float32 {
		return lo.Times(n, func(int) float32 { return float32(scale * random.NormFloat64()) })
	}
	var failure error
	upload := func(data []float32, shape ...int) *platform.Tensor {
		t, err := platform.FromSlice(ctx, s, data, shape...)
		failure = cmp.Or(failure, err)
		return t
	}

	m := &recurrence{hostWeights: draw(width*width, 0.5/math.Sqrt(width)), hostCache: make([]float64, width)}
	m.weights = upload(m.hostWeights, width, width)
	m.cache = upload(make([]float32, width), 1, width)
	for i := range chunks {
		m.hostInputs = append(m.hostInputs, draw(width, 1))
		m.inputs = append(m.inputs, upload(m.hostInputs[i], 1, width))
	}
	if failure != nil {
		return nil, errors.Join(failure, m.free())
	}
	return m, nil
}

func (m *recurrence) free() error { return platform.Free(append(m.inputs, m.weights, m.cache)...) }

// call is the step for the i-th chunk of input.
func (m *recurrence) call(i int) runner.Call {
	return runner.Call{Op: "stream", Inputs: m.inputs[i : i+1], Resident: []*platform.Tensor{m.cache}, Func: m.step}
}

func (m *recurrence) step(s *platform.Scope, in []*platform.Tensor) ([]*platform.Tensor, error) {
	h, cache := in[0], in[1]
	for range layers {
		h = ops.Tanh(s, ops.ScaleAdd(s, cacheWeight, cache, ops.MatMul(s, h, m.weights)))
	}
	s.Copy(cache, ops.ScaleAdd(s, 0.5, cache, h))
	return []*platform.Tensor{h}, nil
}

// deviation takes the same step on the host, and returns how far got is from it.
func (m *recurrence) deviation(i int, got []float32) float64 {
	h := lo.Map(m.hostInputs[i], func(v float32, _ int) float64 { return float64(v) })
	for range layers {
		h = lo.Times(width, func(column int) float64 {
			sum := cacheWeight * m.hostCache[column]
			for row, v := range h {
				sum += v * float64(m.hostWeights[row*width+column])
			}
			return math.Tanh(sum)
		})
	}
	worst := 0.0
	for j, v := range h {
		m.hostCache[j] = m.hostCache[j]/2 + v
		worst = max(worst, math.Abs(v-float64(got[j])))
	}
	return worst
}
